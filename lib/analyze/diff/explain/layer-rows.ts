// A few rows of a layer's output, each with the inputs that it is computed from: tokens, or the places of an image.
import { positionOf } from '../../../format.js';
import type { DumpTensor } from '../../../read/dump.js';
import { sizeOf } from '../../../tensor/dtypes.js';
import type { Operation } from '../../dataflow.js';
import { opOf } from '../ops.js';
import type { Sides } from '../sides.js';
import { ownShare } from './own-error.js';
import { MOST_VALUES, readNumbers } from './values.js';

const FEWEST_ROWS = 4;
const MOST_ROWS = 16;

type Numbers = Float32Array | Float64Array;

/** Takes the same rows from the values of a layer's input, and from those of its output. */
type Sampler = Record<'input' | 'output', (values: Numbers) => Numbers[]>;

const range = (length: number): number[] => [...Array(length).keys()];

const spread = (count: number): number[] =>
  range(Math.min(count, MOST_ROWS)).map((i, _, all) => Math.floor((i * count) / all.length));

function matrixSampler(input: DumpTensor, output: DumpTensor): Sampler | undefined {
  const [inputs, outputs] = [input.shape.at(-1) ?? 1, output.shape.at(-1) ?? 1];
  if (input.size / inputs !== output.size / outputs) return undefined;
  const rows = spread(Math.min(input.size / inputs, Math.floor(MOST_VALUES / Math.max(inputs, outputs))));
  const take = (length: number) => (values: Numbers) =>
    rows.map((row) => values.subarray(row * length, (row + 1) * length));
  return { input: take(inputs), output: take(outputs) };
}

/** A row is a place in the first image of the batch: all channels there, and of the input, all under the kernel. */
function imageSampler(input: DumpTensor, output: DumpTensor, { begin, operands }: Operation): Sampler | undefined {
  const { strides = [], pads = [], dilations = [] } = (begin.details.scalars ?? {}) as Record<string, number[]>;
  const kernel = (operands[1]?.constant ?? operands[1]?.tensor)?.shape.slice(2);
  const [[, channels, ...extents], [, filters, ...grid]] = [input.shape, output.shape];
  const [area, outputArea] = [sizeOf(extents), sizeOf(grid)];
  if (kernel?.length !== extents.length || Math.max(channels * area, filters * outputArea) > MOST_VALUES)
    return undefined;
  /** NaN stands for padding. */
  const windowAt = (place: number[]) =>
    range(sizeOf(kernel)).map((tap) =>
      positionOf(tap, kernel).reduce((index, offset, axis) => {
        const at = place[axis] * (strides[axis] ?? 1) - (pads[axis] ?? 0) + offset * (dilations[axis] ?? 1);
        return at < 0 || at >= extents[axis] ? Number.NaN : index * extents[axis] + at;
      }, 0),
    );
  const take = (windows: number[][], count: number, stride: number) => (values: Numbers) =>
    windows.map((window) =>
      new Float32Array(window.length * count).map((_, i) => {
        const at = window[Math.floor(i / count)];
        return Number.isNaN(at) ? 0 : values[(i % count) * stride + at];
      }),
    );
  const places = spread(outputArea);
  return {
    input: take(
      places.map((place) => windowAt(positionOf(place, grid))),
      channels,
      area,
    ),
    output: take(
      places.map((place) => [place]),
      filters,
      outputArea,
    ),
  };
}

/** The share of its output's squared error that a layer with weights made itself. NaN if that cannot be told. */
export function ownShareOf(layer: Operation, input: Sides<DumpTensor>, output: Sides<DumpTensor>): number {
  const isConvolution = /^(Fused)?Conv(Integer)?$/.test(opOf(layer) ?? '');
  const sampler = isConvolution ? imageSampler(input.a, output.a, layer) : matrixSampler(input.a, output.a);
  if (!sampler) return Number.NaN;
  const rowsOf = ({ a, b }: Sides<DumpTensor>, take: Sampler['input']) => {
    const [x, y] = [a, b].map((tensor) => take(readNumbers(tensor, 0, Math.min(tensor.size, MOST_VALUES))));
    return { values: x, errors: x.map((row, at) => row.map((value, i) => value - y[at][i])) };
  };
  const given = rowsOf(input, sampler.input);
  if (given.values.length < FEWEST_ROWS) return Number.NaN;
  return ownShare(given.values, given.errors, rowsOf(output, sampler.output).errors);
}
