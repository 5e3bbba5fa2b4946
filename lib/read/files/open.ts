import { statSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';
import { TensorDumpError, unexpected } from '../../errors.js';
import { DTYPES, isDtype } from '../../tensor/dtypes.js';
import type { Dump, OpenOptions } from '../dump.js';
import { filterTensors } from '../filter.js';
import { type Listed, tensorFiles } from './folder.js';
import { adviceFor, formatOf } from './formats.js';
import { bytesAt, FileInput, refusal } from './source.js';
import { FileTensor } from './tensor.js';
import { Workspace } from './workspace.js';

const LFS_POINTER = 'version https://git-lfs';

/**
 * Opens a file of tensors, or a folder of them. Undefined if the path is neither. All headers are checked here, so a
 * file that cannot be read is refused before anything is listed.
 */
export function openFiles(path: string, options: OpenOptions = {}): Dump | undefined {
  if (options.dtype !== undefined && !isDtype(options.dtype))
    throw unexpected('OPTION', 'dtype', `one of ${Object.keys(DTYPES).join(', ')}`, options.dtype);
  const [folder, files] = locate(path);
  if (files.length === 0) return undefined;
  const workspace = new Workspace();
  const close = () => workspace.close();
  let tensors: FileTensor[];
  try {
    tensors = [...readAll(workspace, folder, files, options)];
  } catch (error) {
    close();
    throw error;
  }
  return {
    path,
    kind: 'file',
    runId: null,
    streams: [],
    events: () => tensors.values(),
    tensors: (filter) => filterTensors(tensors, filter),
    summary: () => ({
      status: 'complete',
      reason: null,
      recorded: tensors.length,
      dropped: 0,
      overwritten: 0,
      unfinished: [],
    }),
    close,
    [Symbol.dispose]: close,
  };
}

function locate(path: string): [folder: string, files: Listed[]] {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats?.isDirectory()) return [path, [...tensorFiles(path)]];
  const advice = stats && adviceFor(path);
  if (advice) throw refusal({ label: path }, 'FORMAT', advice);
  return [dirname(path), stats?.isFile() && formatOf(path) ? [{ relative: basename(path) }] : []];
}

function* readAll(workspace: Workspace, folder: string, files: Listed[], { dtype }: OpenOptions) {
  const series = new Map<string, number>();
  for (const { relative, origin } of files) {
    const file = new FileInput(workspace, join(folder, relative));
    const stem = relative.slice(0, -extname(relative).length);
    try {
      for (const found of formatOf(relative)?.().read(file, { dtype, origin }) ?? []) {
        const name = found.origin?.name ?? found.name ?? stem;
        const key = JSON.stringify([name, found.origin?.rank, found.origin?.model, found.origin?.task]);
        if (!series.has(key)) series.set(key, series.size);
        yield new FileTensor(found, name, series.get(key) as number);
      }
    } catch (error) {
      if (!(error instanceof TensorDumpError && isLfsPointer(file))) throw error;
      throw refusal(file, 'FORMAT', 'it is a Git LFS pointer and not the file itself. Fetch it with "git lfs pull".');
    }
  }
}

function isLfsPointer(file: FileInput): boolean {
  return bytesAt(file, 0, Math.min(file.size, LFS_POINTER.length)).toString() === LFS_POINTER;
}
