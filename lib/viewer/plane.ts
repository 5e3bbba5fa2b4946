import { parseSlice, type Slice } from '../analyze/slice.js';
import { unexpected } from '../errors.js';
import { positionOf } from '../format.js';
import type { DumpTensor } from '../read/dump.js';
import type { Focus } from './focus.js';
import { cellsOf, encode, type GridValues, readValues, subtract } from './grid-values.js';
import { outranks, pool } from './pool.js';
import type { Plane } from './protocol.js';

/** A plane of up to this many elements is read whole. Of a larger one, one element is read for each cell. */
const MOST_READ = 2 ** 22;
/** How many times longer than the side of a square a narrow plane may be drawn. */
const MOST_ELONGATION = 4;

interface PlaneRequest {
  /** NumPy's indexing, which leaves at most two axes. By default, the plane through `focus`. */
  slice?: string;
  /** An element that must not be passed over. */
  focus: Focus | null;
  /** The plane gets at most the square of this many cells. */
  side: number;
}

/** The last two axes that are longer than 1, or the height and width of what looks like images with channels last. */
function defaultSlice(shape: readonly number[], focus: readonly number[]): string {
  const channelsLast = shape.length === 4 && shape[1] > 1 && shape[2] > 1 && shape[2] !== shape[3];
  const shown =
    channelsLast && (shape[3] <= 4 || shape[1] === shape[2])
      ? [1, 2]
      : shape.flatMap((extent, axis) => (extent === 1 ? [] : axis)).slice(-2);
  return shape.map((extent, axis) => (shown.includes(axis) || extent === 0 ? ':' : focus[axis])).join();
}

/** Where an index comes along an axis of a slice, or -1. */
function offsetOf(index: number, { start, step, count }: Slice[number]): number {
  const offset = (index - start) / step;
  return Number.isInteger(offset) && offset >= 0 && offset < count ? Math.abs(offset) : -1;
}

/** Of a pair, a cell shows where the two differ most, but no finite difference hides a NaN or an Inf that they share. */
function rankingOf({ numbers }: GridValues, difference: GridValues | null): (index: number, other: number) => boolean {
  const byValue = (index: number, other: number) => outranks(numbers[index], numbers[other]);
  if (!difference) return byValue;
  const errors = difference.numbers;
  return (index, other) => {
    const isOfFault = !(Number.isFinite(numbers[index]) && Number.isFinite(numbers[other]));
    if (isOfFault && Number.isFinite(errors[index] + errors[other])) return byValue(index, other);
    return outranks(errors[index], errors[other]) || (errors[index] === errors[other] && byValue(index, other));
  };
}

/** A slice as a grid of bounded size. `b`, if given, has the shape of `a`. */
export function readPlane(a: DumpTensor, b: DumpTensor | null, { slice: text, focus, side }: PlaneRequest): Plane {
  const position = positionOf(focus?.index ?? 0, a.shape);
  const slice = parseSlice(text ?? defaultSlice(a.shape, position), a.shape);
  const kept = slice.flatMap(({ kept }, axis) => (kept ? axis : []));
  if (kept.length > 2) throw unexpected('ARGUMENT', 'slice', 'at most two ranges, as in 0,3,:,:', text);
  const axes = [kept.at(-2), kept.at(-1)];
  const counts = axes.map((axis) => (axis === undefined ? 1 : slice[axis].count));
  if (counts.includes(0)) throw unexpected('ARGUMENT', 'slice', 'one that is not empty', text);

  const most = Math.min(MOST_ELONGATION * side, Math.floor(side ** 2 / Math.min(side, ...counts)));
  const block = counts.map((count) => Math.ceil(count / most)) as Plane['block'];
  const [down, across] = block;
  const [rows, columns] = counts.map((count, i) => Math.ceil(count / block[i]));
  const hasFocus = focus !== null && slice.every((axis, i) => offsetOf(position[i], axis) >= 0);
  const focused = axes.map((axis) => (axis === undefined ? 0 : offsetOf(position[axis], slice[axis])));

  const isSampled = counts[0] * counts[1] > MOST_READ;
  const [rowOffsets, columnOffsets] = counts.map((count, i) => {
    const stride = isSampled ? block[i] : 1;
    const offsets = Array.from({ length: Math.ceil(count / stride) }, (_, n) => n * stride);
    return hasFocus ? offsets.with(Math.floor(focused[i] / stride), focused[i]) : offsets;
  });
  const indexes = slice.map(({ start, step }, axis) =>
    (axis === axes[0] ? rowOffsets : axis === axes[1] ? columnOffsets : [0]).map((offset) => start + offset * step),
  );
  const [inA, inB] = [readValues(a, indexes), b && readValues(b, indexes)];
  const difference = inB && subtract(inA, inB);

  // One element is chosen for each cell, so that A, B and their difference are all of that one.
  const width = columnOffsets.length;
  const cellAt = (row: number, column: number) => Math.floor(row / down) * columns + Math.floor(column / across);
  const cellOf = (row: number, column: number) => cellAt(rowOffsets[row], columnOffsets[column]);
  const picks =
    down * across > 1 ? pool(inA.numbers.length, width, rows * columns, cellOf, rankingOf(inA, difference)) : null;
  if (picks && hasFocus)
    picks[cellAt(focused[0], focused[1])] = rowOffsets.indexOf(focused[0]) * width + columnOffsets.indexOf(focused[1]);
  const inBlock = (i: number) =>
    (rowOffsets[Math.floor(i / width)] % down) * across + (columnOffsets[i % width] % across);
  const cell = hasFocus ? { row: Math.floor(focused[0] / down), column: Math.floor(focused[1] / across) } : null;
  return {
    shape: a.shape,
    slice,
    rows,
    columns,
    block,
    picks: picks && encode(new Float64Array(picks).map(inBlock)),
    isSampled,
    focus: focus && { position, reason: focus.reason, cell },
    a: cellsOf(inA, picks),
    b: inB && cellsOf(inB, picks),
    difference: difference && cellsOf(difference, picks),
  };
}
