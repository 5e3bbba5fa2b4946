import { statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { unexpected } from '../../errors.js';
import { DTYPES, isDtype } from '../../tensor/dtypes.js';
import type { Dump, OpenOptions } from '../dump.js';
import { filterTensors } from '../filter.js';
import { tensorFiles } from './folder.js';
import { adviceFor, formatOf } from './formats.js';
import { Inventory } from './inventory.js';
import { refusal } from './source.js';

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

  const inventory = new Inventory(isFolder ? path : dirname(path), options.dtype);
  const close = () => inventory.close();
  try {
    for (const file of isFolder ? tensorFiles(path) : [{ relative: basename(path) }]) inventory.add(file);
  } catch (error) {
    close();
    throw error;
  }
  if (inventory.files === 0) return undefined;
  return {
    path,
    kind: 'file',
    runId: null,
    streams: [],
    events: () => inventory.tensors(),
    tensors: (filter) => filterTensors(inventory.tensors(), filter),
    summary: () => ({
      status: 'complete',
      reason: null,
      recorded: inventory.count,
      dropped: 0,
      overwritten: 0,
      unfinished: [],
    }),
    close,
    [Symbol.dispose]: close,
  };
}
