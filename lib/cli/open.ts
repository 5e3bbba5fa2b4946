import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { TensorDumpError } from '../errors.js';
import type { Dump, OpenOptions } from '../read/dump.js';
import { openDump } from '../read/open.js';
import { printable } from '../text.js';
import { tell } from './output.js';

export const PATH_HELP = 'a run, a folder of runs, or a file or folder of tensors';
export const OPTIONAL_PATH_HELP = `${PATH_HELP} (default: tensor-dumps, or $TENSORDUMP_DIR)`;

export const defaultDir = (): string => process.env.TENSORDUMP_DIR || 'tensor-dumps';

/** Opens a command's PATH. If that is a folder of runs, says which one was taken. */
export function openPath(path: string | undefined, { dtype }: OpenOptions = {}): Dump {
  const given = path ?? defaultDir();
  if (path === undefined && !existsSync(given)) {
    const advice = 'Give the path of one, or record one with "tensordump run -- COMMAND".';
    throw new TensorDumpError('NOT_FOUND', `there is no dump at ${given}. ${advice}`);
  }
  const dump = openDump(given, { dtype });
  tellWhichRun(given, dump);
  return dump;
}

export function tellWhichRun(given: string, dump: Dump, which = 'the newest run'): void {
  if (resolve(dump.path) !== resolve(given)) tell(`reading ${which}, ${printable(dump.path)}`);
}
