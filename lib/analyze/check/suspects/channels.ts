// A channel of an output that is constant, while the others vary.
import { formatNumber, plural } from '../../../format.js';
import type { DumpTensor } from '../../../read/dump.js';
import { DTYPES, sizeOf } from '../../../tensor/dtypes.js';
import { isMaskValue } from '../../../tensor/mask.js';
import { groupBy } from '../../group.js';
import { axisAfter, axisAt } from './axes.js';
import type { ModelCall } from './calls.js';
import {
  isConstant,
  isData,
  isFloat,
  originLabel,
  type RuleResult,
  type SuspectRule,
  traceBack,
  type ValueReader,
} from './suspect.js';

/** These give a constant channel only if a weight is wrong. Activations, padding and rounding do so all the time. */
const ARITHMETIC =
  /^(mul|multiply|matmul\w*|batchmatmul|gemm|einsum|conv\w*|depthwiseconv\w*|\w*norm(alization)?|sub|div|realdiv)$/i;
/** They may end in an activation, as may a program's own task. */
const FUSED = /^_?fused/i;

/** Above any vocabulary. A longer axis holds samples, and not channels. */
const MOST_CHANNELS = 2 ** 19;

interface TensorChannel {
  readonly tensor: DumpTensor;
  readonly axis: number;
  readonly index: number;
  readonly value: number;
  /** It was reached through an operation that may have moved or mixed the channels. */
  readonly isGuess?: boolean;
}

/** The last axis holds the features. An image's channels may be on axis 1 instead. */
const channelAxes = ({ shape }: DumpTensor): number[] =>
  shape.length >= 4 ? [1, shape.length - 1] : shape.length >= 2 ? [shape.length - 1] : [];

/** For each channel, its first value, and how many values in a row are equal to that. */
function runsOf(tensor: DumpTensor, axis: number, values: ValueReader) {
  const [extent, inner] = [tensor.shape[axis], sizeOf(tensor.shape.slice(axis + 1))];
  const [firsts, lengths] = [new Float64Array(extent), new Float64Array(extent)];
  return values.ask(tensor, (valueAt) => {
    for (let start = 0, seen = 0, unbroken = extent; start < tensor.size && unbroken > 0; start += extent * inner) {
      for (let index = 0; index < extent; index++) {
        if (lengths[index] < seen) continue;
        const first = start + index * inner;
        if (start === 0) firsts[index] = valueAt(first);
        let length = 0;
        while (length < inner && valueAt(first + length) === firsts[index]) length++;
        lengths[index] += length;
        if (length < inner) unbroken--;
      }
      seen += inner;
    }
    return { firsts, lengths };
  });
}

/** Undefined if the tensor does not show whether any channel is constant. */
function constantChannels(tensor: DumpTensor, axis: number, values: ValueReader): TensorChannel[] | undefined {
  const extent = tensor.shape[axis];
  const samples = tensor.size / extent;
  if (extent < 2 || extent > MOST_CHANNELS || !(samples >= (DTYPES[tensor.dtype].bytes < 4 ? 8 : 3))) return undefined;
  const runs = runsOf(tensor, axis, values);
  if (!runs) return undefined;
  const { firsts, lengths } = runs;
  if (!lengths.includes(samples)) return [];
  const broken = lengths.filter((length) => length < samples);
  const shortest = broken.reduce((a, b) => Math.min(a, b), samples);
  // Where values are coarse, a channel may be constant by chance. Others then come close to it.
  if (broken.length === 0 || broken.some((length) => length - shortest > (samples - shortest) / 2)) return undefined;
  return [...lengths.keys()]
    .filter((index) => lengths[index] === samples && Number.isFinite(firsts[index]) && !isMaskValue(firsts[index]))
    .map((index) => ({ tensor, axis, index, value: firsts[index] }));
}

/** The same channel in an operand, if it is constant there too. A transpose may have moved it to another axis. */
function parentChannel(
  { tensor, axis, index }: TensorChannel,
  call: ModelCall,
  values: ValueReader,
): TensorChannel | undefined {
  const { length, stride } = axisAt(tensor, axis);
  let guess: TensorChannel | undefined;
  for (const parent of call.parentsOf(tensor).filter((it) => it.size > length && isData(it, call))) {
    for (const at of [...parent.shape.keys()].filter((it) => parent.shape[it] === length)) {
      const after = axisAfter(axisAt(parent, at), parent, tensor, call);
      if (after === 'gone' || (after && after.stride !== stride)) continue;
      const runs = runsOf(parent, at, values);
      if (runs?.lengths[index] !== parent.size / length) continue;
      const channel = { tensor: parent, axis: at, index, value: runs.firsts[index] };
      if (after) return channel;
      guess ??= { ...channel, isGuess: true };
    }
  }
  return guess;
}

function isFault({ tensor, value }: TensorChannel, call: ModelCall): boolean {
  const op = call.opOf(tensor);
  const isBound = value === tensor.stats.min || value === tensor.stats.max;
  if (tensor.role !== 'output' || !isFloat(tensor)) return false;
  return ARITHMETIC.test(op) || ((FUSED.test(op) || tensor.model === null) && !isBound);
}

/** A channel must be constant in every call that shows it. */
function channelsOfOutput(
  outputs: readonly { tensor: DumpTensor; call: ModelCall }[],
  axis: number,
  values: ValueReader,
): RuleResult[] {
  let found: { channels: TensorChannel[]; call: ModelCall } | undefined;
  for (const { tensor, call } of outputs) {
    const channels = constantChannels(tensor, axis, values);
    if (!channels) continue;
    const isAlsoHere = ({ index }: TensorChannel) => channels.some((it) => it.index === index);
    found = found ? { ...found, channels: found.channels.filter(isAlsoHere) } : { channels, call };
    if (found.channels.length === 0) return [];
  }
  if (!found) return [];
  const { channels, call } = found;
  const [{ tensor, index, value }] = channels;
  const path = traceBack(channels[0], (it) => parentChannel(it, call, values));
  const origin = path[path.length - 1];
  if (!isFault(origin, call)) return [];
  const others =
    channels.length > 1
      ? `, and ${plural(channels.length - 1, 'other channel is', 'other channels are')} constant too,`
      : '';
  const what = `Channel ${index} on axis ${axis} of ${tensor.name} is all ${value === 0 ? 'zeros' : formatNumber(value)}${others}`;
  if (path.some(({ isGuess }) => isGuess))
    return [{ kind: 'constant-channel', tensor, origin: null, what, begins: 'The dump cannot tell where it begins' }];
  const begins = `It begins in ${originLabel(origin.tensor, call)}`;
  return [{ kind: 'constant-channel', tensor, origin: origin.tensor, what, begins }];
}

export const deadChannels: SuspectRule = (calls, values) => {
  const all = calls.flatMap((call) =>
    call.outputs.filter((it) => isFloat(it) && !isConstant(it)).map((tensor) => ({ tensor, call })),
  );
  return [...groupBy(all, ({ tensor }) => `${tensor.series} ${tensor.shape.length}`).values()].flatMap((outputs) =>
    channelAxes(outputs[0].tensor).flatMap((axis) => channelsOfOutput(outputs, axis, values)),
  );
};
