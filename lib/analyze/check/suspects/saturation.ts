// An input so large that a bounded operation after it is at its limits, as when pixels run to 255 and not to 1.
import { formatNumber } from '../../../format.js';
import type { DumpTensor } from '../../../read/dump.js';
import { isMaskValue } from '../../../tensor/mask.js';
import type { ModelCall } from './calls.js';
import { isFloat, originLabel, type RuleResult, type SuspectRule } from './suspect.js';

/** Root mean squares. Models are trained to keep their values near 1, and a tanh is flat from about 3 on. */
const LARGE = 10;
/** The most that `unsaturated` may be. Values that are spread evenly between the limits give 0.67. */
const MOST_UNSATURATED = 0.1;

const BOUNDED = /^((hard)?sigmoid|tanh|clip|clipbyvalue|relu6|quantizelinear|softmax|lstm|gru)$/i;

function rms(tensor: DumpTensor): number {
  const { mean, std, min } = tensor.stats;
  return isMaskValue(min ?? 0) ? 0 : Math.hypot(mean ?? 0, std ?? 0);
}

const isLarge = (tensor: DumpTensor): boolean => tensor.maxAbs >= LARGE && rms(tensor) >= LARGE;

/** The mean of 4u(1 - u), where u is a value's place between the limits. It is 0 if all values are at the limits. */
function unsaturated({ stats }: DumpTensor, low: number, high: number): number {
  const [mean, std] = [((stats.mean ?? 0) - low) / (high - low), (stats.std ?? 0) / (high - low)];
  return 4 * (mean - mean * mean - std * std);
}

function isSaturated(output: DumpTensor, op: string, input: DumpTensor): boolean {
  const [min, max] = [output.stats.min ?? 0, output.stats.max ?? 0];
  if (/sigmoid/i.test(op)) return max > 0.5 && unsaturated(output, 0, 1) < MOST_UNSATURATED;
  if (/tanh/i.test(op)) return unsaturated(output, -1, 1) < MOST_UNSATURATED;
  // Its gates are not recorded. An input this large leaves each of them open or shut.
  if (/lstm|gru/i.test(op)) return rms(input) > 10 * LARGE && output.maxAbs >= Math.tanh(1) - 1e-3;
  // Most of a softmax is near 0 in any case, and a classifier may be sure of itself.
  if (/softmax/i.test(op))
    return rms(input) > 10 * LARGE && unsaturated(output, 0, 1) < MOST_UNSATURATED * (output.stats.mean ?? 0);
  // A clip's limits are those that it reaches. One that rounds to integers has the limits of their dtype.
  const isCut = isFloat(output) ? max < input.maxAbs / 4 : max - min === 255 || max - min === 15;
  return isCut && max > min && unsaturated(output, min, max) < MOST_UNSATURATED;
}

function saturation(call: ModelCall, feed: DumpTensor): RuleResult | undefined {
  // The tensors that are large because the feed is. A model that expects large values scales them down at once.
  const large = new Set([feed.sequence]);
  for (const tensor of call.computed) {
    const op = call.opOf(tensor);
    const input = (BOUNDED.test(op) || isLarge(tensor)) && call.parentsOf(tensor).find((it) => large.has(it.sequence));
    if (!input) continue;
    if (BOUNDED.test(op) && tensor.size > 1 && tensor.finite && isSaturated(tensor, op, input)) {
      const what = `The input ${feed.name} reaches ${formatNumber(feed.maxAbs)}`;
      const begins = `That is so large that it saturates ${originLabel(tensor, call)}`;
      return { kind: 'saturation', tensor: feed, origin: tensor, what, begins };
    }
    if (!BOUNDED.test(op)) large.add(tensor.sequence);
  }
  return undefined;
}

export const saturations: SuspectRule = (calls) => {
  for (const call of calls) {
    const [found] = call.feeds
      .filter((it) => isFloat(it) && isLarge(it))
      .flatMap((feed) => saturation(call, feed) ?? []);
    if (found) return [found];
  }
  return [];
};
