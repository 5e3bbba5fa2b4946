// The page runs this too, where several cells must share a pixel.

/**
 * Shrinks a grid of `columns` columns to `size` cells, where `cellOf` tells to which each element goes. A cell gets a
 * NaN if any of its elements is one, and otherwise the element of the greatest magnitude.
 */
export function pool(values: ArrayLike<number>, columns: number, size: number, cellOf: CellOf): Float64Array {
  const cells = new Float64Array(size);
  for (let i = 0; i < values.length; i++) {
    const cell = cellOf(Math.floor(i / columns), i % columns);
    if (Number.isNaN(values[i]) || Math.abs(values[i]) > Math.abs(cells[cell])) cells[cell] = values[i];
  }
  return cells;
}

type CellOf = (row: number, column: number) => number;
