// Slices as the page changes them. They travel as NumPy's indexing, which the server reads.
import type { AxisSlice, Slice } from '../../analyze/slice.js';
import type { Plane } from '../protocol.js';

export interface Cell {
  row: number;
  column: number;
}

function axisText({ start, step, count, kept }: AxisSlice, extent: number): string {
  if (!kept) return String(start);
  const end = start + (count - 1) * step + Math.sign(step);
  const bounds = count === extent ? ':' : `${start}:${end < 0 ? '' : end}`;
  return step === 1 ? bounds : `${bounds}:${step}`;
}

export const sliceText = (slice: Slice, shape: readonly number[]): string =>
  slice.map((axis, i) => axisText(axis, shape[i])).join();

export const indexOn = (start: number): AxisSlice => ({ start, step: 1, count: 1, kept: false });
export const allOf = (extent: number): AxisSlice => ({ start: 0, step: 1, count: extent, kept: true });

export const shownAxes = (slice: Slice): number[] => slice.flatMap(({ kept }, axis) => (kept ? axis : []));

/** The part of a plane between two of its cells. */
export function between({ slice, block }: Plane, a: Cell, b: Cell): Slice {
  const across = shownAxes(slice).at(-1);
  return slice.map((axis, i) => {
    if (!axis.kept) return axis;
    const [size, ends] = i === across ? [block[1], [a.column, b.column]] : [block[0], [a.row, b.row]];
    const first = Math.min(...ends) * size;
    const count = Math.min(axis.count, (Math.max(...ends) + 1) * size) - first;
    return { ...axis, start: axis.start + first * axis.step, count };
  });
}

/** Which element a cell shows, or of which elements it shows the most extreme. */
export function positionText(plane: Plane, cell: Cell): string {
  const { slice, samples, shape } = plane;
  const across = shownAxes(slice).at(-1);
  const parts = between(plane, cell, cell).map((axis, i) => {
    if (!axis.kept || !samples) return axis.count === 1 ? axis.start : axisText(axis, shape[i]);
    return slice[i].start + (i === across ? samples[1][cell.column] : samples[0][cell.row]) * axis.step;
  });
  return `[${parts.join(', ')}]`;
}
