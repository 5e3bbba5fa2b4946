import { unexpected } from '../errors.js';
import type { Dtype } from '../tensor/dtypes.js';
import type { Rule } from './compare.js';

/**
 * A value differs if `|a - b| > atol + rtol * |b|`. If either number is given, the other is 0 unless it is given too.
 * Otherwise both follow the dtype and the size of the values.
 */
export interface Tolerance {
  atol?: number;
  rtol?: number;
  /** The dtype that the values were computed in, if that is coarser than the one they are stored in. */
  precision?: Dtype;
}

// docs/tolerance.md says where these numbers come from.

/** What cancellation leaves beside a tensor's large values: 32 roundings of float32, in which narrower floats add up too. */
const CANCELLATION = 2 ** -18;

const EXACT: Rule = {
  atol: 0,
  rtol: 0,
  atolPerScale: 0,
  reach: 16,
  leastScale: CANCELLATION,
  grain: 0,
  steady: 0,
  noise: 0,
  scatter: 0,
  fewest: 1,
};

/** For floats of 32 bits or more. In float64, what cancellation leaves is as much less as `rtol` is. */
function wide(rtol: number): Rule {
  const drift = { steady: rtol / 2, noise: 2.5 * rtol, scatter: 0.1 };
  return { ...EXACT, ...drift, rtol, atolPerScale: rtol, leastScale: CANCELLATION / 1e-4 };
}

function narrow(rtol: number, atolPerScale: number, grain: number): Rule {
  const drift = { steady: rtol / 2, noise: Math.max(0.05, 1.25 * rtol), scatter: Math.max(0.25, 10 * rtol) };
  return { ...EXACT, ...drift, rtol, atolPerScale, leastScale: CANCELLATION / atolPerScale, grain, fewest: 8 };
}

/** A dtype without a row is compared exactly. */
const RULES: Partial<Record<Dtype, Rule>> = {
  float64: wide(1e-9),
  complex128: wide(1e-9),
  float32: wide(1e-4),
  complex64: wide(1e-4),
  float16: narrow(2e-2, 2e-2, 2 ** -22),
  bfloat16: narrow(6e-2, 6e-2, 0),
  float8_e4m3fn: narrow(1 / 7, 1 / 64, 2 ** -9),
  float8_e4m3fnuz: narrow(1 / 7, 1 / 64, 2 ** -10),
  float8_e5m2: narrow(0.26, 1 / 64, 2 ** -16),
  float8_e5m2fnuz: narrow(0.26, 1 / 64, 2 ** -17),
  float4_e2m1fn: narrow(0.5, 1 / 8, 0.5),
  float8_e8m0fnu: { ...EXACT, rtol: 0.5 },
};

/** Throws for a tolerance that is not one. */
export function validateTolerance(tolerance: Tolerance): void {
  if (typeof tolerance !== 'object' || tolerance === null) {
    throw unexpected('ARGUMENT', 'tolerance', 'an object such as { atol: 1e-5, rtol: 1e-3 }', tolerance);
  }
  for (const key of ['atol', 'rtol'] as const) {
    const value = tolerance[key];
    if (value !== undefined && !(Number.isFinite(value) && value >= 0)) {
      throw unexpected('OPTION', key, 'a finite number, 0 or more', value);
    }
  }
  const { precision } = tolerance;
  if (precision === undefined) return;
  if (!Object.hasOwn(RULES, precision)) {
    throw unexpected('OPTION', 'precision', `one of ${Object.keys(RULES).join(', ')}`, precision);
  }
  if (tolerance.atol !== undefined || tolerance.rtol !== undefined) {
    throw unexpected('OPTION', 'precision', 'none together with atol or rtol, which replace it', precision);
  }
}

const coarser = (x: Rule, y: Rule = EXACT): Rule => (y.rtol > x.rtol ? y : x);

function defaultRule(a: Dtype, b: Dtype, precision?: Dtype): Rule {
  const [ofA, ofB] = [RULES[a], RULES[b]];
  // Integers are ids, counts and indexes, whatever the other side stores them in.
  if (!ofA || !ofB) return EXACT;
  return coarser(coarser(ofA, ofB), precision && RULES[precision]);
}

/** The tolerance for a pair of these dtypes. */
export function ruleFor(a: Dtype, b: Dtype, { atol, rtol, precision }: Tolerance): Rule {
  const rule = defaultRule(a, b, precision);
  if (atol === undefined && rtol === undefined) return rule;
  return { ...rule, atol: atol ?? 0, rtol: rtol ?? 0, atolPerScale: 0 };
}
