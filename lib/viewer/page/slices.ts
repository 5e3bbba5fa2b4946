// Slices as the page changes them. They travel as NumPy's indexing, which the server reads.
import type { AxisSlice, Slice } from '../../analyze/slice.js';
import type { Plane } from '../protocol.js';

export interface GridCell {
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
export function between({ slice, block }: Plane, a: GridCell, b: GridCell): Slice {
  const across = shownAxes(slice).at(-1);
  return slice.map((axis, i) => {
    if (!axis.kept) return axis;
    const [size, ends] = i === across ? [block[1], [a.column, b.column]] : [block[0], [a.row, b.row]];
    const first = Math.min(...ends) * size;
    const count = Math.min(axis.count, (Math.max(...ends) + 1) * size) - first;
    return { ...axis, start: axis.start + first * axis.step, count };
  });
}

/** The position in the tensor of the element that a cell shows. `pick` is that cell's of `Plane.picks`. */
export function positionIn({ slice, block: [down, across] }: Plane, { row, column }: GridCell, pick: number): number[] {
  const last = shownAxes(slice).at(-1);
  const offsets = [row * down + Math.floor(pick / across), column * across + (pick % across)];
  return slice.map(({ start, step, kept }, axis) => start + (kept ? step * offsets[axis === last ? 1 : 0] : 0));
}
