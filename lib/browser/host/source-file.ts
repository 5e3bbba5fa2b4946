// Stands in for record/source-file.ts. A page's stack has the addresses of its scripts, whose maps are not fetched.
import { parse } from 'stacktrace-parser';
import type { SourceLine } from '../../native/format.js';

/** The listener's own module, and the runtimes as dev servers and CDNs serve them. */
const LIBRARY =
  /\/node_modules\/|\/tensordump[^/]*\.m?js|\/npm\/|\.min\.m?js|\/(@tensorflow|@huggingface|@jax-js|onnxruntime)/;

/** If that is the program's bundle, its lines cannot be told from those of the libraries, and none is named. */
const OWN_SCRIPT = parse(new Error().stack ?? '').at(0)?.file;

export function usersLine(file: string, line: number, _column: number): SourceLine | undefined {
  return /^https?:/.test(file) && file !== OWN_SCRIPT && !LIBRARY.test(file)
    ? { file: file.replace(/[?#].*/, ''), line }
    : undefined;
}

export const stackText = (holder: { readonly stack: unknown }): string => String(holder.stack);
