import { setImmediate } from 'node:timers/promises';
import { countInParts, type Histogram } from '../analyze/histogram.js';
import type { DumpTensor } from '../read/dump.js';

const BINS = 48;

/** The histogram of all of a tensor, counted in parts, so that a huge one does not hold up other questions. */
export async function distributionOf(tensor: DumpTensor, signal?: AbortSignal): Promise<Histogram> {
  const counting = countInParts(tensor, BINS);
  for (;;) {
    const { done, value } = counting.next();
    if (done) return value;
    await setImmediate(undefined, { signal });
  }
}
