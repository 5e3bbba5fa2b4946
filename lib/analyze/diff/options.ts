import { unexpected } from '../../errors.js';
import { type Tolerance, validateTolerance } from '../../native/tolerance.js';
import type { Dump, OpenOptions, TensorFilter } from '../../read/dump.js';
import type { PairReport, Share } from './report.js';
import { bothSides, otherSide, type Side, type Sides } from './sides.js';

/** The filters apply to both sides. Only `name` applies to a file that does not say where its tensors came from. */
export interface DiffOptions extends Tolerance, TensorFilter, Pick<OpenOptions, 'dtype'> {
  /** `name`, the default, also goes by model, rank, step and occurrence. `order` pairs the nth with the nth. */
  match?: 'name' | 'order';
  /** B's name for each name in A that it spells otherwise, or the path of a JSON or CSV file of such pairs. */
  names?: string | Readonly<Record<string, string>>;
  /** Compares runs of different shapes, each value of the smaller with its part of the larger's. */
  align?: boolean;
  /** Select on one side alone, to set one rank, step or process against another. */
  rankA?: number;
  rankB?: number;
  stepA?: number;
  stepB?: number;
  pidA?: number;
  pidB?: number;
  threadA?: number;
  threadB?: number;
  /** The most entries in `pairs`. The default is 10,000. */
  maxPairs?: number;
  /** @internal B is a snapshot of A's kind of run, and is meant to hold all of it. */
  snapshot?: boolean;
  /** Called with every pair, in execution order. */
  onPair?(pair: PairReport): void;
  /** @internal Called with what the report lists only in part. `unpaired` has the positions of those tensors. */
  onDetails?(details: { unpaired: Sides<number[]>; shares: Share[] }): void;
  /** Called with the work done and its total. */
  onProgress?(done: number, total: number): void;
}

export const DEFAULT_MAX_PAIRS = 10_000;

/** The filters that can be given for one side alone. */
export const ONE_SIDED = ['rank', 'step', 'pid', 'thread'] as const;

const WHOLE_NUMBERS = [...ONE_SIDED.flatMap((key) => [key, `${key}A`, `${key}B`] as const), 'maxPairs'] as const;

function hasLabels(dump: Dump): boolean {
  for (const { label } of dump.tensors()) if (label !== null) return true;
  return false;
}

/** A process id means something in one run only, so `pid` selects on the side that has it. */
export function filtersOf(options: DiffOptions, dumps: Sides<Dump>): Sides<TensorFilter> {
  const has = (side: Side) => dumps[side].streams.some(({ pid }) => pid === options.pid);
  const isLabelled = bothSides((side) => options.label !== undefined && hasLabels(dumps[side]));
  const filterOf = (side: Side, suffix: 'A' | 'B'): TensorFilter => {
    const { name, task, role, model } = options;
    const isOthers = !has(side) && (has('a') || has('b'));
    const [rank, step, pid, thread] = ONE_SIDED.map(
      (key) => options[`${key}${suffix}`] ?? (key === 'pid' && isOthers ? undefined : options[key]),
    );
    // A reference that was made without labels is compared as it is.
    const label = isLabelled[side] || !isLabelled[otherSide(side)] ? options.label : undefined;
    return { name, task, role, model, label, rank, step, ...(dumps[side].kind === 'run' && { pid, thread }) };
  };
  return { a: filterOf('a', 'A'), b: filterOf('b', 'B') };
}

export function validateOptions(options: DiffOptions): void {
  validateTolerance(options);
  const { match = 'name', names } = options;
  if (match !== 'name' && match !== 'order') throw unexpected('OPTION', 'match', '"name" or "order"', match);
  if (match === 'order' && names !== undefined) {
    throw unexpected('OPTION', 'names', 'none together with match "order", which ignores names', names);
  }
  if (typeof (options.align ?? false) !== 'boolean')
    throw unexpected('OPTION', 'align', 'true or false', options.align);
  for (const key of WHOLE_NUMBERS) {
    const value = options[key];
    if (value !== undefined && !(Number.isInteger(value) && value >= 0)) {
      throw unexpected('OPTION', key, 'a whole number, 0 or more', value);
    }
  }
}
