// The page runs this too, where several cells must share a pixel.

type CellOf = (row: number, column: number) => number;

/** Whether `value` is more worth a look than `other`: a NaN, or else of a greater magnitude. */
export const outranks = (value: number, other: number): boolean =>
  !Number.isNaN(other) && (Number.isNaN(value) || Math.abs(value) > Math.abs(other));

/**
 * Shrinks a grid of `count` elements in rows of `columns` to `size` cells, where `cellOf` tells to which each element
 * goes. For each cell it gives the index of the first element that no other of that cell `beats`.
 */
export function pool(
  count: number,
  columns: number,
  size: number,
  cellOf: CellOf,
  beats: (index: number, other: number) => boolean,
): Int32Array {
  const picks = new Int32Array(size).fill(-1);
  for (let i = 0; i < count; i++) {
    const cell = cellOf(Math.floor(i / columns), i % columns);
    if (picks[cell] < 0 || beats(i, picks[cell])) picks[cell] = i;
  }
  return picks;
}
