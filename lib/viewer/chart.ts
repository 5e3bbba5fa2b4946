import { jsonNumber } from '../json.js';
import { TRAIT } from '../layout.js';
import type { Bucket, Chart } from './protocol.js';
import type { TensorIndex } from './tensor-index.js';

/** Picks that lie further apart than this in all go unnamed, as each would cost a read of its own. */
const MOST_NAMED_SPAN = 2 ** 15;
/** A longer name is left out too, which bounds the size of a chart. */
const LONGEST_NAME = 256;

/**
 * Draws any number of tensors into at most `most` buckets. Nothing is averaged, so one NaN among millions shows. `from`
 * is the number of the first on the chart's axis.
 */
export function chartOf(tensors: TensorIndex, indexes: Uint32Array, most: number, from = 0): Chart {
  const count = indexes.length;
  const width = Math.max(1, Math.ceil(count / most));
  const isNamed = count > 0 && indexes[count - 1] - indexes[0] < MOST_NAMED_SPAN;
  const buckets = Array.from({ length: Math.ceil(count / width) }, (_, i) => {
    const bucket = bucketOf(tensors, indexes.subarray(i * width, (i + 1) * width));
    const tensor = isNamed ? tensors.get(bucket.pick.at) : undefined;
    if (!tensor || tensor.name.length > LONGEST_NAME) return bucket;
    return { ...bucket, pick: { ...bucket.pick, name: tensor.name, mean: tensor.stats.mean } };
  });
  return { from, count, width, buckets };
}

function bucketOf({ columns, matches }: TensorIndex, indexes: Uint32Array): Bucket {
  let [min, max, error] = [Infinity, -Infinity, -1];
  let [nan, inf, differing] = [0, 0, 0];
  // The pick is the first with the gravest fault, or without any the one of the greatest magnitude.
  let [pick, gravest, greatest] = [0, -1, 0];
  for (const at of indexes) {
    const low = columns.min[at];
    const high = columns.max[at];
    const traits = columns.traits[at];
    const match = matches.get(at);
    const differs = match?.equal === false;
    if (low < min) min = low;
    if (high > max) max = high;
    if (traits & TRAIT.nan) nan++;
    if (traits & TRAIT.inf) inf++;
    if (differs) differing++;
    if (match) error = Math.max(error, Number(match.error));

    const gravity = traits & TRAIT.nan ? 3 : differs ? 2 : traits & TRAIT.inf ? 1 : 0;
    const magnitude = Math.max(high, -low) || 0;
    if (gravity > gravest || (gravest === 0 && magnitude > greatest)) {
      pick = at;
      gravest = gravity;
      greatest = magnitude;
    }
  }
  const step = columns.steps[pick];
  return {
    ...(min <= max ? { min, max } : { min: null, max: null }),
    nan,
    inf,
    differing,
    error: error < 0 ? null : jsonNumber(error),
    pick: { at: pick, step: step < 0 ? null : step },
  };
}
