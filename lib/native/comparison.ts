import { unexpected } from '../errors.js';
import { DRIFTS, OUTCOME } from '../layout.js';
import { byteLengthOf, DTYPES, type Dtype, type DtypeInfo, sizeOf } from '../tensor/dtypes.js';
import { type ComparedValues, comparePairs, type Operands } from './compare.js';
import type { Drift } from './drift.js';
import { ruleFor, type Tolerance, validateTolerance } from './tolerance.js';

export type { Tolerance };

/** An element: a decimal string for an integer past 2^53, and `[real, imaginary]` for a complex. */
export type ElementValue = number | string | [number, number];

/**
 * How two tensors differ, with b as the reference. A figure is null where the two could not be laid side by side.
 * `Unbounded` is the type of those that may be infinite.
 */
export interface Comparison<Unbounded = number, Element = ElementValue> {
  /** The shapes are the same, no value is past the tolerance, and there is no drift. */
  equal: boolean;
  /** If not, but the sizes are, the figures are of the values in row-major order. */
  sameShape: boolean;
  /** How many values are past the tolerance. */
  differing: number | null;
  /** Why the values differ as a whole, if no single one does. Only the default tolerance looks for it. */
  drift: Drift | null;
  /** The largest `|a - b|`. It is infinite if a NaN or an infinity on one side is not matched on the other. */
  maxAbs: Unbounded | null;
  /** The largest `|a - b| / max(|a|, |b|)`. */
  maxRel: Unbounded | null;
  /** Over the places that are finite on both sides. */
  cosine: number | null;
  /** The power of b over that of the error, in decibels. Infinite without error. */
  snr: Unbounded | null;
  /** The largest error over the size of the values around it: a figure that compares between tensors. */
  error: Unbounded | null;
  /** The value furthest past the tolerance, or else the one with the largest error. Null without error. */
  worst: { index: number; a: Element; b: Element } | null;
  /** A value differs if `|a - b| > atol + rtol * |b|`. A default `atol` varies: this is that of the worst that differs. */
  tolerance: { atol: number; rtol: number } | null;
  /** Set if they differ only in values so small beside the largest that rounding alone may have left them. */
  mayBeCancellation?: true;
}

/** Values in row-major order, one element after another. */
export interface DenseTensor {
  readonly data: ArrayBufferView;
  readonly dtype: Dtype;
  readonly shape: readonly number[];
}

/** Compares two tensors in memory, of any dtypes. `b` is the expected one. */
export function compareTensors(a: DenseTensor, b: DenseTensor, tolerance: Tolerance = {}): Comparison {
  validateTolerance(tolerance);
  const count = sizeOf(a.shape);
  if (count !== sizeOf(b.shape)) return incomparable(false);
  const pair = { count, shape: b.shape, rule: ruleFor(a.dtype, b.dtype, tolerance), a: operandOf(a), b: operandOf(b) };
  return comparisonAt(comparePairs([pair]), 0, pair, sameShape(a.shape, b.shape));
}

function operandOf({ data, dtype, shape }: DenseTensor): ComparedValues {
  const bytes = byteLengthOf(dtype, shape);
  if (data.byteLength < bytes) throw unexpected('SHAPE', `${dtype} [${shape}]`, `${bytes} bytes`, data.byteLength);
  return { dtype: DTYPES[dtype], values: data };
}

export function sameShape(a: readonly number[], b: readonly number[]): boolean {
  return a === b || (a.length === b.length && a.every((extent, axis) => extent === b[axis]));
}

/** The result for tensors whose values cannot be set against each other. */
export function incomparable(sameShape: boolean): Comparison {
  return {
    equal: false,
    sameShape,
    differing: null,
    drift: null,
    maxAbs: null,
    maxRel: null,
    cosine: null,
    snr: null,
    error: null,
    worst: null,
    tolerance: null,
  };
}

/** The result whose outcome starts at `raw[at]`. */
export function comparisonAt(raw: Float64Array, at: number, pair: Operands, sameShape: boolean): Comparison {
  const differing = raw[at + OUTCOME.differing];
  const maxAbs = raw[at + OUTCOME.maxAbs];
  const drift = differing === 0 ? driftAt(raw, at) : null;
  return {
    equal: sameShape && differing === 0 && !drift,
    sameShape,
    differing,
    drift,
    maxAbs,
    maxRel: raw[at + OUTCOME.maxRel],
    cosine: raw[at + OUTCOME.cosine],
    snr: raw[at + OUTCOME.snr],
    error: raw[at + OUTCOME.error],
    worst:
      maxAbs === 0
        ? null
        : {
            index: raw[at + OUTCOME.worstIndex],
            a: elementAt(raw, at + OUTCOME.worstA, pair.a.dtype),
            b: elementAt(raw, at + OUTCOME.worstB, pair.b.dtype),
          },
    tolerance: { atol: raw[at + OUTCOME.atol], rtol: pair.rule.rtol },
    ...(raw[at + OUTCOME.mayBeCancellation] === 1 && { mayBeCancellation: true }),
  };
}

function driftAt(raw: Float64Array, at: number): Drift | null {
  const kind = DRIFTS[raw[at + OUTCOME.driftKind]];
  if (kind === 'none') return null;
  const slice = { axis: raw[at + OUTCOME.driftAxis], index: raw[at + OUTCOME.driftIndex] };
  return { kind, amount: raw[at + OUTCOME.driftAmount], ...(kind === 'slice' && { slice }) };
}

function elementAt(raw: Float64Array, at: number, { kind }: DtypeInfo): ElementValue {
  if (kind === 'complex') return [raw[at], raw[at + 1]];
  return kind === 'float' || Number.isSafeInteger(raw[at]) ? raw[at] : String(BigInt(raw[at]) + BigInt(raw[at + 1]));
}
