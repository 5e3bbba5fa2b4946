import { formatNumber, formatPercent } from '../format.js';
import type { DRIFTS } from '../layout.js';

/** Errors that are too steady or too widespread for rounding, although each is within its value's bound. */
export interface Drift {
  kind: Exclude<(typeof DRIFTS)[number], 'none'>;
  /**
   * For `scale`, the median of `(a - b) / b`, and for `offset` that of `a - b`. For `noise`, the relative error that half
   * of the values reach, and for `scatter` the one that a tenth reach. All are estimated from a sample.
   */
  amount: number;
}

const percent = (share: number): string => formatPercent(Math.abs(share));

const WORDS: Record<Drift['kind'], (amount: number) => string> = {
  scale: (amount) => `the values are steadily about ${percent(amount)} too ${amount > 0 ? 'large' : 'small'}`,
  offset: (amount) =>
    `the values are steadily about ${formatNumber(Math.abs(amount), 2)} too ${amount > 0 ? 'high' : 'low'}`,
  noise: (amount) => `half of the values are off by about ${percent(amount)} or more`,
  scatter: (amount) => `a tenth of the values are off by about ${percent(amount)} or more`,
};

/** Why a pair differs although no single value does, as every report words it. */
export function describeDrift({ kind, amount }: Drift): string {
  return `${WORDS[kind](amount)}, although each is within its own bound`;
}
