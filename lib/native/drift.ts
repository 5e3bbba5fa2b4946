import { formatNumber, formatPercent } from '../format.js';
import type { DRIFTS } from '../layout.js';

/** Errors that are too steady or too widespread for rounding, although each is within its value's bound. */
export interface Drift {
  kind: Exclude<(typeof DRIFTS)[number], 'none'>;
  /**
   * For `scale`, the median of `(a - b) / b`, and for `offset` that of `a - b`. For `noise`, the relative error that half
   * of the values reach, for `scatter` the one that a tenth reach, and for `part` the one that an eighth reach in one
   * direction. Those are estimated from a sample. For `slice`, the geometric mean of that slice's relative errors.
   */
  amount: number;
  /** For `slice`: it is all the values at this index of this axis. */
  slice?: { axis: number; index: number };
}

const percent = (share: number): string => formatPercent(Math.abs(share));
const tooLarge = (share: number): string => `${percent(share)} too ${share > 0 ? 'large' : 'small'}`;

const WORDS: Record<Drift['kind'], (drift: Drift) => string> = {
  scale: ({ amount }) => `the values are steadily about ${tooLarge(amount)}`,
  offset: ({ amount }) =>
    `the values are steadily about ${formatNumber(Math.abs(amount), 2)} too ${amount > 0 ? 'high' : 'low'}`,
  noise: ({ amount }) => `half of the values are off by about ${percent(amount)} or more`,
  scatter: ({ amount }) => `a tenth of the values are off by about ${percent(amount)} or more`,
  part: ({ amount }) => `an eighth of the values or more are steadily about ${tooLarge(amount)}`,
  slice: ({ amount, slice }) =>
    `the values at index ${slice?.index} of axis ${slice?.axis} are off by about ${percent(amount)}, far more than the rest`,
};

/** Why a pair differs although no single value does, as every report words it. */
export function describeDrift(drift: Drift): string {
  return `${WORDS[drift.kind](drift)}, although each is within its own bound`;
}
