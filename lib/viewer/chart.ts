import type { AllTensors } from './all-tensors.js';
import type { Chart } from './protocol.js';
import { TensorTally } from './tally.js';

/** Picks that lie further apart than this in all go unnamed, as each would cost a read of its own. */
const MOST_NAMED_SPAN = 2 ** 15;
/** A longer name is left out too, which bounds the size of a chart. */
const LONGEST_NAME = 256;

interface ChartOptions {
  buckets: number;
  /** The number of the first tensor on the chart's axis. */
  from: number;
  /** Whether shape bookkeeping is drawn. If not, it leaves gaps. */
  shapes: boolean;
}

/** Draws any number of tensors into a bounded number of buckets. */
export function chartOf(all: AllTensors, indexes: Uint32Array, { buckets: most, from, shapes }: ChartOptions): Chart {
  const count = indexes.length;
  const width = Math.max(1, Math.ceil(count / most));
  const isNamed = count > 0 && indexes[count - 1] - indexes[0] < MOST_NAMED_SPAN;
  const buckets = Array.from({ length: Math.ceil(count / width) }, (_, i) => {
    const tally = new TensorTally(all, indexes[i * width]);
    for (const at of indexes.subarray(i * width, (i + 1) * width)) if (shapes || !all.isBookkeeping(at)) tally.add(at);
    const bucket = tally.summary();
    const tensor = isNamed ? all.get(bucket.pick.at) : undefined;
    if (!tensor || tensor.name.length > LONGEST_NAME) return bucket;
    return { ...bucket, pick: { ...bucket.pick, name: tensor.name, mean: tensor.stats.mean } };
  });
  return { from, count, width, buckets };
}
