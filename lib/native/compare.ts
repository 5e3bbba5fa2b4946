import type { DtypeInfo } from '../tensor/dtypes.js';
import { addon } from './addon.js';

interface FileStretch {
  readonly fd: number;
  readonly offset: number;
  readonly bytes: number;
  readonly checksum?: number;
}

/** Gives at least `bytes` bytes from `offset` on. A batch that has one is compared on the calling thread alone. */
export type Fetch = (offset: number, bytes: number) => Uint8Array;

/** One side's row-major values: in memory, in files, or behind a function. */
export interface Operand {
  readonly dtype: DtypeInfo;
  readonly values: ArrayBufferView | readonly FileStretch[] | Fetch;
}

/** The absolute tolerance is `atol`, plus `atolPerScale` times the power of two that is nearest to the pair's scale. */
export interface Rule {
  readonly atol: number;
  readonly atolPerScale: number;
  readonly rtol: number;
}

export interface Operands {
  readonly count: number;
  readonly rule: Rule;
  readonly a: Operand;
  readonly b: Operand;
}

/**
 * Where each field of `Outcome` in native/parallel/pairs.h lies. `worstA` and `worstB` take two places each. A fault is
 * an errno, or negative for values that are damaged or cut short.
 */
export const OUTCOME = {
  faultA: 0,
  faultB: 1,
  differing: 2,
  maxAbs: 3,
  maxRel: 4,
  cosine: 5,
  snr: 6,
  scale: 7,
  atol: 8,
  worstIndex: 9,
  worstA: 10,
  worstB: 12,
} as const;

export const OUTCOME_FIELDS = 14;

interface Comparer {
  comparePairs(count: number, plan: Float64Array, sources: Operand['values'][], outcomes: Float64Array): void;
}

// Both are reused, because a new typed array costs more than comparing a small pair does.
let plan = new Float64Array(0);
let outcomes = new Float64Array(0);

/** The outcomes of the pairs, one after another, valid until the next call. */
export function comparePairs(pairs: readonly Operands[]): Float64Array {
  const numbers: number[] = [];
  const sources: Operand['values'][] = [];
  const describe = ({ dtype, values }: Operand) => {
    if (Array.isArray(values)) {
      numbers.push(dtype.code, values.length);
      for (const { fd, offset, bytes, checksum } of values as FileStretch[])
        numbers.push(fd, offset, bytes, checksum ?? -1);
    } else {
      numbers.push(dtype.code, -1);
      sources.push(values);
    }
  };
  for (const { count, rule, a, b } of pairs) {
    numbers.push(count, rule.atol, rule.atolPerScale, rule.rtol);
    describe(a);
    describe(b);
  }
  if (plan.length < numbers.length) plan = new Float64Array(2 * numbers.length);
  if (outcomes.length < pairs.length * OUTCOME_FIELDS) outcomes = new Float64Array(pairs.length * OUTCOME_FIELDS);
  plan.set(numbers);
  addon<Comparer>().comparePairs(pairs.length, plan, sources, outcomes);
  return outcomes;
}
