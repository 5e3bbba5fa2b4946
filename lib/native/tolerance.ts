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

const rule = (rtol: number, atolPerScale: number): Rule => ({ atol: 0, atolPerScale, rtol });

const EXACT = rule(0, 0);

// docs/diff.md says where these come from. A dtype without a row is compared exactly.
const RULES: Partial<Record<Dtype, Rule>> = {
  float64: rule(1e-9, 1e-9),
  complex128: rule(1e-9, 1e-9),
  float32: rule(1e-4, 1e-4),
  complex64: rule(1e-4, 1e-4),
  float16: rule(2e-2, 2e-2),
  bfloat16: rule(6e-2, 6e-2),
  float8_e4m3fn: rule(1 / 7, 1 / 64),
  float8_e4m3fnuz: rule(1 / 7, 1 / 64),
  float8_e5m2: rule(0.26, 1 / 64),
  float8_e5m2fnuz: rule(0.26, 1 / 64),
  float4_e2m1fn: rule(0.5, 1 / 8),
  float8_e8m0fnu: rule(0.5, 0),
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

/** The tolerance for a pair of these dtypes. */
export function ruleFor(a: Dtype, b: Dtype, { atol, rtol, precision }: Tolerance): Rule {
  if (atol !== undefined || rtol !== undefined) return { atol: atol ?? 0, atolPerScale: 0, rtol: rtol ?? 0 };
  const stored = coarser(RULES[a] ?? EXACT, RULES[b]);
  return precision === undefined || stored === EXACT ? stored : coarser(stored, RULES[precision]);
}
