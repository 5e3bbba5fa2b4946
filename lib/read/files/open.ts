import { statSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';
import { TensorDumpError, unexpected } from '../../errors.js';
import { DTYPES, isDtype } from '../../tensor/dtypes.js';
import type { Dump, OpenOptions } from '../dump.js';
import { filterTensors } from '../filter.js';
import { fileReader } from './batches.js';
import { tensorFiles } from './folder.js';
import { adviceFor, type FileFormat, formatOf } from './formats.js';
import { bytesAt, FileInput, type Input, refusal } from './source.js';
import { FileTensor, type ReadOptions, type TensorHeader } from './tensor.js';
import { Workspace } from './workspace.js';

const LFS_POINTER = 'version https://git-lfs';

function readHeaders(format: FileFormat, file: Input, options: ReadOptions): TensorHeader[] {
  try {
    return [...format.read(file, options)];
  } catch (error) {
    const isPointer = () => bytesAt(file, 0, Math.min(file.size, LFS_POINTER.length)).toString() === LFS_POINTER;
    if (!(error instanceof TensorDumpError && isPointer())) throw error;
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
  const files: { file: Input; format: FileFormat; headers: TensorHeader[]; stem: string }[] = [];
  try {
    for (const { relative, provenance } of isFolder ? tensorFiles(path) : [{ relative: basename(path) }]) {
      const file = new FileInput(workspace, join(isFolder ? path : dirname(path), relative));
      const format = formatOf(relative) as FileFormat;
      const headers = readHeaders(format, file, { dtype: options.dtype, provenance });
      files.push({ file, format, headers, stem: relative.slice(0, -extname(relative).length) });
    }
  } catch (error) {
    close();
    throw error;
  }
  if (files.length === 0) return undefined;

  const series = new Map<string, number>();
  function* tensors(): Generator<FileTensor> {
    for (const { file, format, headers, stem } of files)
      for (const header of headers) {
        const name = header.provenance?.name ?? header.name ?? stem;
        yield new FileTensor(header, name, () => format.valuesOf(file, header), series);
      }
  }
  return {
    path,
    kind: 'file',
    runId: null,
    streams: [],
    events: tensors,
    tensors: (filter) => filterTensors(tensors(), filter),
    reader: () => fileReader([...tensors()]),
    summary: () => ({
      status: 'complete',
      reason: null,
      recorded: files.reduce((count, { headers }) => count + headers.length, 0),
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
