import { setImmediate } from 'node:timers/promises';
import { type Histogram, histogram } from '../analyze/histogram.js';
import type { DumpTensor } from '../read/dump.js';

const BINS = 48;
const PART_BYTES = 8 * 2 ** 20;

/** The histogram of all of a tensor, counted in parts, so that a huge one does not hold up other questions. */
export async function distributionOf(tensor: DumpTensor, signal?: AbortSignal): Promise<Histogram> {
  const { dtype, size, stats } = tensor;
  const countFrom = (start: number) => {
    // The bins follow from the statistics, so a part that claims those of the whole gets the same bins.
    const part: Partial<DumpTensor> = {
      dtype,
      size,
      stats,
      byteLength: Math.min(PART_BYTES, tensor.byteLength - start),
      readInto: (target, offset) => tensor.readInto(target, start + offset),
    };
    return histogram(part as DumpTensor, { bins: BINS });
  };
  const total = countFrom(0);
  // A single bin is filled from the statistics alone.
  for (let start = PART_BYTES; start < tensor.byteLength && total.counts.length > 1; start += PART_BYTES) {
    await setImmediate(undefined, { signal });
    for (const [bin, count] of countFrom(start).counts.entries()) total.counts[bin] += count;
  }
  return total;
}
