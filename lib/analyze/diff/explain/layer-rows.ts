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

/** The flat indexes of each row's values. -1 stands for padding. */
interface Places {
  readonly input: number[][];
  readonly output: number[][];
}

const range = (length: number): number[] => [...Array(length).keys()];

const spread = (count: number): number[] =>
  range(Math.min(count, MOST_ROWS)).map((i, _, all) => Math.floor((i * count) / all.length));

function placesInMatrix(input: DumpTensor, output: DumpTensor): Places | undefined {
  const [inputs, outputs] = [input.shape.at(-1) ?? 1, output.shape.at(-1) ?? 1];
  if (input.size / inputs !== output.size / outputs) return undefined;
  const rows = spread(Math.min(input.size / inputs, Math.floor(MOST_VALUES / Math.max(inputs, outputs))));
  const placesOf = (length: number) => rows.map((row) => range(length).map((i) => row * length + i));
  return { input: placesOf(inputs), output: placesOf(outputs) };
}

/** In the first image of the batch. */
function placesInImage(input: DumpTensor, output: DumpTensor, { begin, operands }: Operation): Places | undefined {
  const { strides = [], pads = [], dilations = [] } = (begin.details.scalars ?? {}) as Record<string, number[]>;
  const kernel = (operands[1]?.constant ?? operands[1]?.tensor)?.shape.slice(2);
  const [[, channels, ...extents], [, filters, ...grid]] = [input.shape, output.shape];
  const [area, outputArea] = [sizeOf(extents), sizeOf(grid)];
  if (kernel?.length !== extents.length || Math.max(channels * area, filters * outputArea) > MOST_VALUES)
    return undefined;
  const windowAt = (place: number[]) =>
    range(sizeOf(kernel)).map((tap) =>
      positionOf(tap, kernel).reduce((index, offset, axis) => {
        const at = place[axis] * (strides[axis] ?? 1) - (pads[axis] ?? 0) + offset * (dilations[axis] ?? 1);
        return index < 0 || at < 0 || at >= extents[axis] ? -1 : index * extents[axis] + at;
      }, 0),
    );
  const rows = spread(outputArea);
  return {
    input: rows.map((row) =>
      windowAt(positionOf(row, grid)).flatMap((at) => range(channels).map((c) => (at < 0 ? -1 : c * area + at))),
    ),
    output: rows.map((row) => range(filters).map((filter) => filter * outputArea + row)),
  };
}

/** The share of its output's squared error that a layer with weights made itself. NaN if that cannot be told. */
export function ownShareOf(layer: Operation, input: Sides<DumpTensor>, output: Sides<DumpTensor>): number {
  const isConvolution = /^(Fused)?Conv(Integer)?$/.test(opOf(layer) ?? '');
  const places = isConvolution ? placesInImage(input.a, output.a, layer) : placesInMatrix(input.a, output.a);
  if (!places || places.input.length < FEWEST_ROWS) return Number.NaN;
  const rowsOf = ({ a, b }: Sides<DumpTensor>, rows: number[][]) => {
    const [x, y] = [a, b].map((tensor) => readNumbers(tensor, 0, Math.min(tensor.size, MOST_VALUES)));
    const values = rows.map((row) => row.map((at) => (at < 0 ? 0 : x[at])));
    return { values, errors: rows.map((row) => row.map((at) => (at < 0 ? 0 : x[at] - y[at]))) };
  };
  const given = rowsOf(input, places.input);
  return ownShare(given.values, given.errors, rowsOf(output, places.output).errors);
}
