import { OUTCOME_FIELDS, RULE_FIELDS } from '../layout.js';
import type { DtypeInfo } from '../tensor/dtypes.js';
import { MASK_RANGES } from '../tensor/mask.js';
import { addon } from './addon.js';

/** A range of a file that holds part of a tensor's row-major, little-endian values. */
export interface Extent {
  readonly fd: number;
  readonly offset: number;
  readonly bytes: number;
  /** CRC-32C of the range, where the format has one. */
  readonly checksum?: number;
}

/** Gives at least `bytes` bytes from `offset` on. A batch that has one is compared on the calling thread alone. */
export type Fetch = (offset: number, bytes: number) => Uint8Array;

/** One side's row-major values: in memory, in files, or behind a function. */
export interface ComparedValues {
  readonly dtype: DtypeInfo;
  readonly values: ArrayBufferView | readonly Extent[] | Fetch;
}

/**
 * A value differs if `|a - b| > atol + atolPerScale * scale + rtol * |b|`, where the scale is the size of the values
 * around it. With an `atolPerScale` of 0 that is the whole rule: there is no drift, and a mask is a number like any other.
 */
export interface Rule {
  readonly atol: number;
  readonly rtol: number;
  readonly atolPerScale: number;
  /** A value of over so many times the typical one is an outlier, and does not count towards the scale of others. */
  readonly reach: number;
  /** No value's scale is under this share of the whole tensor's, since cancellation leaves errors of that size. */
  readonly leastScale: number;
  /** The error that the dtype's subnormal numbers leave in a tensor's small values. */
  readonly grain: number;
  /** The share by which most of a large tensor's values may be off in one direction. */
  readonly steady: number;
  /** The share by which half of them may be off in any direction, and that by which a tenth may be. */
  readonly noise: number;
  readonly scatter: number;
  /** How many small values it takes to show that they are not small by chance. */
  readonly fewest: number;
}

export interface Operands {
  readonly count: number;
  /** That of b. */
  readonly shape: readonly number[];
  readonly rule: Rule;
  readonly a: ComparedValues;
  readonly b: ComparedValues;
}

interface Comparer {
  comparePairs(
    count: number,
    plan: Float64Array,
    sources: ComparedValues['values'][],
    masks: Float64Array,
    outcomes: Float64Array,
  ): void;
}

/** As `MaskRange` in native/kernels/masks.h. */
const MASKS = Float64Array.from(MASK_RANGES.flat(), Number);

/** The outcomes of the pairs, one after another. A fault is an errno, or negative for damaged or missing values. */
export function comparePairs(pairs: readonly Operands[]): Float64Array {
  const numbers: number[] = [];
  const sources: ComparedValues['values'][] = [];
  const describe = ({ dtype, values }: ComparedValues) => {
    if (Array.isArray(values)) {
      numbers.push(dtype.code, values.length);
      for (const { fd, offset, bytes, checksum } of values as Extent[]) numbers.push(fd, offset, bytes, checksum ?? -1);
    } else {
      numbers.push(dtype.code, -1);
      sources.push(values);
    }
  };
  for (const { count, shape, rule, a, b } of pairs) {
    numbers.push(count, shape.length, ...shape);
    for (const field of RULE_FIELDS) numbers.push(rule[field]);
    describe(a);
    describe(b);
  }
  const outcomes = new Float64Array(pairs.length * OUTCOME_FIELDS);
  addon<Comparer>().comparePairs(pairs.length, new Float64Array(numbers), sources, MASKS, outcomes);
  return outcomes;
}
