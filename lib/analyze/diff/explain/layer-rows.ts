// A few rows of a layer's output, each with the inputs that it is computed from: tokens, or the places of an image.

import { positionOf } from '../../../format.js';
import type { DumpTensor } from '../../../read/dump.js';
import { sizeOf } from '../../../tensor/dtypes.js';
import type { Operation } from '../../dataflow.js';
import { readNumbers } from '../../values.js';
import { opOf } from '../ops.js';
import type { Sides } from '../sides.js';
import { dot, ownShare } from './own-error.js';
import { gridOf, MOST_VALUES } from './values.js';

const FEWEST_ROWS = 4;
const MOST_ROWS = 16;

type Floats = Float32Array | Float64Array;

/** Takes the same rows from the values of a layer's input, and from those of its output. */
type Sampler = Record<'input' | 'output', (values: Floats) => Floats[]>;

const range = (length: number): number[] => [...Array(length).keys()];

const spread = (count: number): number[] =>
  range(Math.min(count, MOST_ROWS)).map((i, _, all) => Math.floor((i * count) / all.length));

function matrixSampler(input: DumpTensor, output: DumpTensor): Sampler | undefined {
  const [inputs, outputs] = [input.shape.at(-1) ?? 1, output.shape.at(-1) ?? 1];
  if (input.size / inputs !== output.size / outputs) return undefined;
  const rows = spread(Math.min(input.size / inputs, Math.floor(MOST_VALUES / Math.max(inputs, outputs))));
  const take = (length: number) => (values: Floats) =>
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
  const take = (windows: number[][], count: number, stride: number) => (values: Floats) =>
    windows.map((window) =>
      new Float32Array(window.length * count).map((_, i) => {
        const at = window[Math.floor(i / count)];
        return Number.isNaN(at) ? 0 : values[(i % count) * stride + at];
      }),
    );
  const places = spread(outputArea);
  const windows = places.map((place) => windowAt(positionOf(place, grid)));
  const points = places.map((place) => [place]);
  return { input: take(windows, channels, area), output: take(points, filters, outputArea) };
}

const minus = (x: Floats[], y: Floats[]): Floats[] => x.map((row, at) => row.map((value, i) => value - y[at][i]));

const powerOf = (rows: Floats[]): number => rows.reduce((sum, row) => sum + dot(row, row), 0);

/**
 * The share of its output's squared error that a layer with weights made itself, with the dynamic `quantizer` of its
 * input if it has one. NaN if that cannot be told.
 */
export function ownShareOf(
  layer: Operation,
  input: Sides<DumpTensor>,
  output: Sides<DumpTensor>,
  quantizer?: Operation,
): number {
  const isConvolution = /^(Fused)?Conv(Integer)?$/.test(opOf(layer) ?? '');
  const sampler = isConvolution ? imageSampler(input.a, output.a, layer) : matrixSampler(input.a, output.a);
  if (!sampler) return Number.NaN;
  const rowsOf = (tensor: DumpTensor, take = sampler.input) =>
    take(readNumbers(tensor, 0, Math.min(tensor.size, MOST_VALUES)));
  const given = rowsOf(input.a);
  if (given.length < FEWEST_ROWS) return Number.NaN;
  const passed = minus(given, rowsOf(input.b));
  const error = minus(rowsOf(output.a, sampler.output), rowsOf(output.b, sampler.output));

  const [unrounded, scale] = [quantizer?.operands[0]?.tensor, quantizer && gridOf(quantizer)?.scale];
  if (!scale || !unrounded?.stored || unrounded.size !== input.a.size) return ownShare(given, passed, error);
  // What the quantizer loses goes through the same weights as the error that came in, so the two share in proportion.
  const lost = rowsOf(unrounded).map((row) => row.map((value) => value - Math.round(value / scale) * scale));
  const ofWeights = ownShare(given, minus(passed, lost), error);
  return ofWeights + ((1 - ofWeights) * powerOf(lost)) / (powerOf(lost) + powerOf(passed));
}
