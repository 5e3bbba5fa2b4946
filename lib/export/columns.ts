import { basename, resolve } from 'node:path';
import type { Dump, DumpTensor, StreamInfo } from '../read/dump.js';

export type Cell = string | number | boolean | readonly number[] | null;
export type ColumnType = 'text' | 'int' | 'long' | 'double' | 'boolean' | 'longs';

/** What a row says of its tensor's surroundings. */
interface Place {
  run: string;
  seq: number;
}

/** The columns of the CSV and Parquet tables. */
export const COLUMNS: readonly (readonly [name: string, ColumnType, (tensor: DumpTensor, place: Place) => Cell])[] = [
  ['run', 'text', (_, place) => place.run],
  ['host', 'text', (t) => t.stream?.host ?? null],
  ['rank', 'int', (t) => t.rank],
  ['stream', 'text', (t) => t.stream?.id ?? null],
  ['seq', 'long', (_, place) => place.seq],
  ['step', 'long', (t) => t.step],
  ['model', 'text', (t) => t.model],
  ['task', 'text', (t) => t.task],
  ['name', 'text', (t) => t.name],
  ['role', 'text', (t) => t.role],
  ['dtype', 'text', (t) => t.dtype],
  ['shape', 'longs', (t) => t.shape],
  ['size', 'long', (t) => t.size],
  ['stored', 'boolean', (t) => t.stored],
  ['partial', 'boolean', (t) => t.partial],
  ['nan', 'long', (t) => t.stats.nan],
  ['posInf', 'long', (t) => t.stats.posInf],
  ['negInf', 'long', (t) => t.stats.negInf],
  ['zeros', 'long', (t) => t.stats.zeros],
  ['min', 'double', (t) => t.stats.min],
  ['max', 'double', (t) => t.stats.max],
  ['mean', 'double', (t) => t.stats.mean],
  ['std', 'double', (t) => t.stats.std],
  ['firstNaN', 'long', (t) => t.stats.firstNaN],
  ['firstInf', 'long', (t) => t.stats.firstInf],
];

/** A file of tensors has no run id, and goes by its name. */
export const runOf = (dump: Dump): string => dump.runId ?? basename(resolve(dump.path));

/** Makes the row of each tensor in turn. `seq` counts within a stream, so it is the same however a run is split up. */
export function rowMaker(dump: Dump): (tensor: DumpTensor) => Cell[] {
  const places = new Map<StreamInfo | null, Place>();
  return (tensor) => {
    const place = places.get(tensor.stream) ?? { run: runOf(dump), seq: -1 };
    if (++place.seq === 0) places.set(tensor.stream, place);
    return COLUMNS.map((column) => column[2](tensor, place));
  };
}
