import { isMaskValue, MASK_CEILING } from '../../tensor/mask.js';

/** A mask that is not this many times the other values flattens nothing, and may well be one of them. */
const LEAST_RATIO = 50;

/** The finite values below this are an attention mask's, and would flatten a scale. It is -Infinity if there are none. */
export function maskFloor(lists: readonly Iterable<number>[]): number {
  let [lowest, largest] = [Infinity, -1];
  for (const list of lists) {
    for (const value of list) {
      if (!Number.isFinite(value)) continue;
      lowest = Math.min(lowest, value);
      if (value > MASK_CEILING || !isMaskValue(value)) largest = Math.max(largest, -value, 0);
    }
  }
  const floor = Math.min(MASK_CEILING, -LEAST_RATIO * largest);
  return largest >= 0 && lowest < floor ? floor : -Infinity;
}
