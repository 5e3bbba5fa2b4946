// An input so large that a bounded operation after it is at its limits, as when pixels run to 255 and not to 1.
import { formatNumber } from '../../../format.js';
import { EAGER_MODEL } from '../../../native/format.js';
import type { DumpTensor } from '../../../read/dump.js';
import { isMaskValue } from '../../../tensor/mask.js';
import type { ModelCall } from './calls.js';
import { isFloat, originLabel, type RuleResult, type SuspectRule, traceBack } from './suspect.js';

/** Root mean squares. Models are trained to keep their values near 1, and a tanh is flat from about 3 on. */
const LARGE = 10;
/** A model that is sure of itself has large logits too, but not this large. */
const LARGE_LOGITS = 30;
/** The most that `unsaturated` may be. Values that are spread evenly between the limits give 0.67. */
const MOST_UNSATURATED = 0.1;

const BOUNDED = /^((hard)?sigmoid|tanh|clip|clipbyvalue|relu6|minimum|quantizelinear|softmax|lstm|gru)$/i;
const LAYERS = /matmul|conv(\dd|$)|^dot$|einsum/i;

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
  // A detector that finds nothing is at the lower limit throughout.
  if (/sigmoid/i.test(op))
    return (max > 0.5 || rms(input) > LARGE_LOGITS) && unsaturated(output, 0, 1) < MOST_UNSATURATED;
  if (/tanh/i.test(op)) return unsaturated(output, -1, 1) < MOST_UNSATURATED;
  // A fused kernel does not show what its activation was given, and many zeros alone are healthy.
  if (/relu6/i.test(op)) return (output.stats.mean ?? 0) > 1 && unsaturated(output, 0, 6) < MOST_UNSATURATED;
  // Its gates are not recorded. An input this large leaves each of them open or shut.
  if (/lstm|gru/i.test(op)) return rms(input) > 10 * LARGE && output.maxAbs >= Math.tanh(1) - 1e-3;
  // Most of a softmax is near 0 in any case, so the measure is taken against its mean, as the chance of a second answer.
  if (/softmax/i.test(op))
    return rms(input) > LARGE_LOGITS && unsaturated(output, 0, 1) < 4 * MOST_UNSATURATED * (output.stats.mean ?? 0);
  // A ReLU6 may be written out. Any other minimum is meant to cut, as that of a Huber loss is.
  if (/minimum/i.test(op) && max !== 6) return false;
  // A clip's limits are those that it reaches. One that rounds to integers has the limits of their dtype.
  const isCut = isFloat(output) ? max < input.maxAbs / 4 : max - min === 255 || max - min === 15;
  return isCut && max > min && unsaturated(output, min, max) < MOST_UNSATURATED;
}

/** The op, or the activation that a fused kernel ends in, if it has limits. */
function boundedOp(tensor: DumpTensor, call: ModelCall): string | undefined {
  return [call.opOf(tensor), String(call.scalarsOf(tensor).activation)].find((op) => BOUNDED.test(op));
}

/** Outside a model, a program clips rewards and takes the softmax of large logits on purpose. A layer shows that it is a net. */
function isInNet(tensor: DumpTensor, call: ModelCall, large: ReadonlyMap<number, unknown>): boolean {
  if (tensor.model !== EAGER_MODEL) return true;
  const path = traceBack(tensor, (it) => call.parentsOf(it).find(({ sequence }) => large.has(sequence)));
  return path.some((it) => it.role === 'output' && LAYERS.test(call.opOf(it)));
}

function saturation(call: ModelCall): RuleResult[] {
  // The tensors that are large because a feed is, each with that feed. A model that expects large values scales them
  // down at once.
  const large = new Map(call.feeds.filter((it) => isFloat(it) && isLarge(it)).map((feed) => [feed.sequence, feed]));
  for (const tensor of large.size > 0 ? call.computed : []) {
    const op = boundedOp(tensor, call);
    const input = op || isLarge(tensor) ? call.parentsOf(tensor).find((it) => large.has(it.sequence)) : undefined;
    const feed = input && large.get(input.sequence);
    if (!feed) continue;
    if (!op) large.set(tensor.sequence, feed);
    else if (tensor.size > 1 && tensor.finite && isSaturated(tensor, op, input) && isInNet(tensor, call, large)) {
      const what = `The input ${feed.name} reaches ${formatNumber(feed.maxAbs)}`;
      const begins = `That is so large that it saturates ${originLabel(tensor, call)}`;
      return [{ kind: 'saturation', tensor: feed, origin: tensor, what, begins }];
    }
  }
  return [];
}

export const saturations: SuspectRule = (calls) => calls.flatMap(saturation).slice(0, 1);
