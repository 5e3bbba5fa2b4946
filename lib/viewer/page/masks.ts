import { isMaskValue } from '../../tensor/mask.js';

/** No mask is nearer to 0. */
const LEAST_MASK = -9000;
/** A mask that is not this many times the other values flattens nothing, and may well be one of them. */
const LEAST_RATIO = 50;

/** The finite values below this are an attention mask's, and would flatten a scale. It is -Infinity if there are none. */
export function maskFloor(lists: readonly Iterable<number>[]): number {
  let [lowest, largest] = [Infinity, -1];
  for (const list of lists) {
    for (const value of list) {
      if (!Number.isFinite(value)) continue;
      lowest = Math.min(lowest, value);
      if (value > LEAST_MASK || !isMaskValue(value)) largest = Math.max(largest, -value, 0);
    }
  }
  const floor = Math.min(LEAST_MASK, -LEAST_RATIO * largest);
  return largest >= 0 && lowest < floor ? floor : -Infinity;
}
