// The figures for which the values of a few tensors are read again.
import type { DumpTensor } from '../../../read/dump.js';
import { sizeOf } from '../../../tensor/dtypes.js';
import type { Operation } from '../../dataflow.js';
import { readNumbers } from '../../values.js';
import type { Channels, Quantizer } from '../report.js';

/** Of a larger tensor, only the start is read. */
export const MOST_VALUES = 2 ** 22;
const MOST_CHANNELS = 5;
/** A channel is listed if it holds this share of the error, and this many times what the mean channel holds. */
const LEAST_SHARE = 0.05;
const LEAST_EXCESS = 4;

const RANGES: Partial<Record<string, readonly [number, number]>> = {
  uint4: [0, 15],
  int4: [-8, 7],
  uint8: [0, 255],
  int8: [-128, 127],
  uint16: [0, 65535],
  int16: [-32768, 32767],
};

/** Each channel's part of the squared error, in so many `values` from the start. All are NaN if there is no error. */
export function errorByChannel(a: DumpTensor, b: DumpTensor, axis: number): { shares: Float64Array; values: number } {
  const count = a.shape[axis];
  const stride = sizeOf(a.shape.slice(axis + 1));
  const values = Math.min(a.size, MOST_VALUES - (MOST_VALUES % (count * stride)));
  if (!(values > 0)) return { shares: new Float64Array(0), values: 0 };
  const [x, y] = [readNumbers(a, 0, values), readNumbers(b, 0, values)];
  const sums = new Float64Array(count);
  for (let i = 0; i < values; i++) {
    const error = x[i] - y[i];
    if (Number.isFinite(error)) sums[Math.floor(i / stride) % count] += error * error;
  }
  const total = sums.reduce((sum, own) => sum + own, 0);
  return { shares: sums.map((sum) => sum / total), values };
}

/** The channels that hold far more than their share of the squared error. Null if it is spread out. */
export function channelsOf(a: DumpTensor, b: DumpTensor, axis: number): Channels | null {
  const count = a.shape[axis];
  const worst = Array.from(errorByChannel(a, b, axis).shares, (share, index) => ({ index, share }))
    .filter(({ share }) => share >= Math.max(LEAST_SHARE, Math.min(LEAST_EXCESS / count, 0.9)))
    .sort((one, other) => other.share - one.share);
  return worst.length > 0 && count > 1 ? { axis, count, worst: worst.slice(0, MOST_CHANNELS) } : null;
}

/** Null unless the whole tensor has one scale and one zero point, and the dump has both. */
export function gridOf({ begin, operands, outputs }: Operation): { scale: number; zero: number } | null {
  const { op, scalars = {} } = begin.details;
  const single = (tensor?: DumpTensor | null) => (tensor?.size === 1 ? tensor.stats.min : null);
  const operand = (at: number) => (operands[at] ? (scalars[operands[at].name] ?? single(operands[at].tensor)) : 0);
  const [scale, zero] =
    op === 'DynamicQuantizeLinear' ? [single(outputs[1]), single(outputs[2])] : [operand(1), operand(2)];
  return typeof scale === 'number' && typeof zero === 'number' && scale > 0 ? { scale, zero } : null;
}

/**
 * What a QuantizeLinear or DynamicQuantizeLinear does to its input. `meant` is the range of an activation whose work it
 * took over: to clip there is no error.
 */
export function quantizerOf(operation: Operation, meant: readonly number[] = [-Infinity, Infinity]): Quantizer | null {
  const [input, grid] = [operation.operands[0]?.tensor, gridOf(operation)];
  const range = RANGES[operation.outputs[0]?.dtype];
  if (!input?.stored || !input.finite || !grid || !range) return null;
  const { scale, zero } = grid;
  const [low, high] = [range[0] - zero, range[1] - zero];
  const values = readNumbers(input, 0, Math.min(input.size, MOST_VALUES));
  let [clipped, erased, noise, signal] = [0, 0, 0, 0];
  for (let i = 0; i < values.length; i++) {
    const value = Math.min(meant[1], Math.max(meant[0], values[i]));
    const steps = Math.round(value / scale);
    const kept = Math.min(high, Math.max(low, steps));
    if (kept !== steps) clipped++;
    else if (kept === 0 && value !== 0) erased++;
    noise += (value - kept * scale) ** 2;
    signal += value ** 2;
  }
  return {
    task: operation.begin.name,
    input: input.name,
    range: [low * scale, high * scale],
    scale,
    values: values.length,
    clipped,
    erased,
    error: noise && Math.sqrt(noise / signal),
  };
}
