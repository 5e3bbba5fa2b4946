import { basename, resolve } from 'node:path';
import type { Dump, DumpTensor } from '../read/dump.js';
import type { Stats } from '../tensor/stats.js';

export type ColumnValue = string | number | boolean | readonly number[] | null;
export type ColumnType = 'text' | 'int' | 'long' | 'double' | 'boolean' | 'longs';

/** What is worked out once for a row. */
interface RowContext {
  run: string;
  stats: Stats;
  step: number | null;
  /** How many rows its rank has before it, and how many of those are of its step. Clocks play no part. */
  seq: number;
  place: number;
}

/** The columns of the CSV and Parquet tables. */
export const COLUMNS: readonly (readonly [
  name: string,
  ColumnType,
  (tensor: DumpTensor, at: RowContext) => ColumnValue,
])[] = [
  ['run', 'text', (_, at) => at.run],
  ['host', 'text', (t) => t.stream?.host ?? null],
  ['rank', 'int', (t) => t.rank],
  ['stream', 'text', (t) => t.stream?.id ?? null],
  ['seq', 'long', (_, at) => at.seq],
  ['step', 'long', (t) => t.step],
  ['place', 'long', (_, at) => at.place],
  ['model', 'text', (t) => t.model],
  ['task', 'text', (t) => t.task],
  ['name', 'text', (t) => t.name],
  ['role', 'text', (t) => t.role],
  ['dtype', 'text', (t) => t.dtype],
  ['shape', 'longs', (t) => t.shape],
  ['size', 'long', (t) => t.size],
  ['stored', 'boolean', (t) => t.stored],
  ['partial', 'boolean', (t) => t.partial],
  ['nan', 'long', (_, { stats }) => stats.nan],
  ['posInf', 'long', (_, { stats }) => stats.posInf],
  ['negInf', 'long', (_, { stats }) => stats.negInf],
  ['zeros', 'long', (_, { stats }) => stats.zeros],
  ['min', 'double', (_, { stats }) => stats.min],
  ['max', 'double', (_, { stats }) => stats.max],
  ['mean', 'double', (_, { stats }) => stats.mean],
  ['std', 'double', (_, { stats }) => stats.std],
  ['firstNaN', 'long', (_, { stats }) => stats.firstNaN],
  ['firstInf', 'long', (_, { stats }) => stats.firstInf],
  ['label', 'text', (t) => t.label],
];

/** A file of tensors has no run id, and goes by its name. */
export const runOf = (dump: Dump): string => dump.runId ?? basename(resolve(dump.path));

/** Makes the row of each tensor in turn. The counts are for each rank, so a run may be exported a machine at a time. */
export function rowMaker(dump: Dump): (tensor: DumpTensor) => ColumnValue[] {
  const run = runOf(dump);
  const lastOfRank = new Map<number, RowContext>();
  return (tensor) => {
    const { rank, step, stats } = tensor;
    const last = lastOfRank.get(rank);
    const at = { run, stats, step, seq: last ? last.seq + 1 : 0, place: last?.step === step ? last.place + 1 : 0 };
    lastOfRank.set(rank, at);
    return COLUMNS.map(([, , cellOf]) => cellOf(tensor, at));
  };
}
