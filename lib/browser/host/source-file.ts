// Stands in for record/source-file.ts. A page's stack has the addresses of its scripts, whose maps are not fetched.
import type { SourceLine } from '../../native/format.js';

/** The listener's own module, and the runtimes as dev servers and CDNs serve them. */
const LIBRARY =
  /\/node_modules\/|\/tensordump[^/]*\.m?js|\/npm\/|\.min\.m?js|\/(@tensorflow|@huggingface|@jax-js|onnxruntime)/;

export function usersLine(file: string, line: number, _column: number): SourceLine | undefined {
  return /^https?:/.test(file) && !LIBRARY.test(file) ? { file: file.replace(/[?#].*/, ''), line } : undefined;
}

export const stackText = (holder: { readonly stack: unknown }): string => String(holder.stack);
