import { statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { TensorDumpError, unexpected } from '../errors.js';
import type { Dump, OpenOptions } from './dump.js';
import { formatOf } from './files/formats.js';
import { openFiles } from './files/open.js';
import { entriesOf, findRun, type RunFilter } from './run/discover.js';
import { isReplay } from './run/replay-files.js';
import { RunDump } from './run/run.js';

/** A folder that holds tensor files itself is taken for those, and not for a run that lies deep below it. */
function openRuns(folder: string, options: OpenOptions, isWanted: RunFilter = () => true): Dump | undefined {
  const holdsFiles = () => entriesOf(folder).some(({ name }) => formatOf(name));
  const run = findRun(folder, isWanted, 1) ?? (holdsFiles() ? undefined : findRun(folder, isWanted));
  return run && new RunDump(run.folders.length === 1 ? run.folders[0] : folder, run, options);
}

/**
 * Opens a run, finalized or not; the newest in a folder of runs; or a `.npy`, `.npz`, `.safetensors` or ONNX `.pb` file,
 * or a folder of them. Values are read only when they are asked for.
 */
export function openDump(where: string | URL, options: OpenOptions = {}): Dump {
  const path = where instanceof URL ? fileURLToPath(where) : where;
  if (typeof path !== 'string' || path === '') throw unexpected('ARGUMENT', 'path', 'the path of a dump', path);
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found) throw new TensorDumpError('NOT_FOUND', `there is no dump at ${path}: no such file or folder`);

  const dump = (found.isDirectory() && openRuns(path, options)) || openFiles(path, options);
  if (dump) return dump;
  throw new TensorDumpError(
    'NOT_A_DUMP',
    `${path} is not a dump: expected a run's folder, a folder of runs, or .npy, .npz, .safetensors or ONNX .pb files`,
  );
}

/** The run of a folder that is next to its newest. */
export function openRunBefore(folder: string | URL, newest: Dump): Dump | undefined {
  return openRuns(folder instanceof URL ? fileURLToPath(folder) : folder, {}, ({ runId }) => runId !== newest.runId);
}

/** The newest run of a folder that `replay` did not make. */
export function openProgramRun(folder: string): Dump | undefined {
  return openRuns(folder, {}, ({ folders }) => !folders.some(isReplay));
}

/** A run of a folder as it is now, with the folders of processes that have joined it since. */
export function openRunWithId(folder: string, id: string): Dump | undefined {
  return openRuns(folder, {}, ({ runId }) => runId === id);
}

/** What the library's functions read. One that is given open stays the caller's to close. */
export type DumpSource = string | URL | Dump;

/** The dump itself if it is open already, and otherwise a new one. `caller` is for the error. */
export function dumpOf(source: DumpSource, caller: string, { dtype }: OpenOptions): Dump {
  if (typeof source === 'string' || source instanceof URL) return openDump(source, { dtype });
  if (typeof source?.events === 'function') return source;
  throw unexpected('ARGUMENT', caller, 'a path, or a dump from openDump', source);
}
