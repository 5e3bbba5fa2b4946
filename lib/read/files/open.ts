import { statSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';
import { TensorDumpError, unexpected } from '../../errors.js';
import { DTYPES, isDtype } from '../../tensor/dtypes.js';
import type { Dump, OpenOptions } from '../dump.js';
import { filterTensors } from '../filter.js';
import { fileReader } from './batches.js';
import { tensorFiles } from './folder.js';
import { adviceFor, formatOf } from './formats.js';
import { FileInput, type Input, refusal, startsWith } from './source.js';
import { FileTensor, type ReadOptions, type TensorHeader } from './tensor.js';
import { Workspace } from './workspace.js';

const LFS_POINTER = 'version https://git-lfs';

function* headersIn(file: Input, options: ReadOptions): Generator<TensorHeader> {
  try {
    yield* formatOf(file.label)?.(file, options) ?? [];
  } catch (error) {
    if (!(error instanceof TensorDumpError && startsWith(file, LFS_POINTER))) throw error;
    throw refusal(file, 'FORMAT', 'it is a Git LFS pointer and not the file itself. Fetch it with "git lfs pull".');
  }
}

/**
 * Opens a file of tensors, or a folder of them. Undefined if the path is neither. All headers are checked here, so a
 * file that cannot be read is refused before anything is listed.
 */
export function openFiles(path: string, options: OpenOptions = {}): Dump | undefined {
  if (options.dtype !== undefined && !isDtype(options.dtype))
    throw unexpected('OPTION', 'dtype', `one of ${Object.keys(DTYPES).join(', ')}`, options.dtype);
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  const isFolder = stats.isDirectory();
  const advice = !isFolder && adviceFor(path);
  if (advice) throw refusal({ label: path }, 'FORMAT', advice);
  if (!isFolder && !(stats.isFile() && formatOf(path))) return undefined;

  const workspace = new Workspace();
  const close = () => workspace.close();
  const files = isFolder ? [...tensorFiles(path)] : [{ relative: basename(path) }];
  if (files.length === 0) return undefined;
  const tensors: FileTensor[] = [];
  const series = new Map<string, number>();
  try {
    for (const { relative, provenance } of files) {
      const file = new FileInput(workspace, join(isFolder ? path : dirname(path), relative));
      const stem = relative.slice(0, -extname(relative).length);
      for (const header of headersIn(file, { dtype: options.dtype, provenance }))
        tensors.push(new FileTensor(header, header.provenance?.name ?? header.name ?? stem, series));
    }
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
    reader: () => fileReader(tensors),
    summary: () => ({
      status: 'complete',
      reason: null,
      recorded: tensors.length,
      dropped: 0,
      overwritten: 0,
      watched: 0,
      wentWrong: 0,
      keptSteps: 0,
      unfinished: [],
    }),
    close,
    [Symbol.dispose]: close,
  };
}
