import { unexpected } from '../../errors.js';
import { type Tolerance, validateTolerance } from '../../native/tolerance.js';
import type { OpenOptions, TensorFilter } from '../../read/dump.js';
import type { PairReport } from './report.js';

/** The filters apply to both sides. Only `name` applies to a file that does not say where its tensors came from. */
export interface DiffOptions extends Tolerance, TensorFilter, Pick<OpenOptions, 'dtype'> {
  /** `name`, the default, also goes by model, rank, step and occurrence. `order` pairs the nth with the nth. */
  match?: 'name' | 'order';
  /** B's name for each name in A that it spells otherwise, or the path of a JSON or CSV file of such pairs. */
  names?: string | Readonly<Record<string, string>>;
  /** Select on one side alone, to set one rank or step against another. */
  rankA?: number;
  rankB?: number;
  stepA?: number;
  stepB?: number;
  /** The most entries in `pairs`. The default is 10,000. */
  maxPairs?: number;
  /** @internal Leaves holes in `pairs` for the entries that are equal. */
  onlyDifferent?: boolean;
  /** Called with every pair, in execution order. */
  onPair?(pair: PairReport): void;
  /** Called with the work done and its total. */
  onProgress?(done: number, total: number): void;
}

export const DEFAULT_MAX_PAIRS = 10_000;

const WHOLE_NUMBERS = ['step', 'stepA', 'stepB', 'rank', 'rankA', 'rankB', 'maxPairs'] as const;

export function validateOptions(options: DiffOptions): void {
  validateTolerance(options);
  const { match = 'name', names } = options;
  if (match !== 'name' && match !== 'order') throw unexpected('OPTION', 'match', '"name" or "order"', match);
  if (match === 'order' && names !== undefined) {
    throw unexpected('OPTION', 'names', 'none together with match "order", which ignores names', names);
  }
  for (const key of WHOLE_NUMBERS) {
    const value = options[key];
    if (value !== undefined && !(Number.isInteger(value) && value >= 0)) {
      throw unexpected('OPTION', key, 'a whole number, 0 or more', value);
    }
  }
}
