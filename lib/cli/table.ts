import type { Colors } from './colors.js';

export interface Column {
  readonly title: string;
  readonly align?: 'left' | 'right';
}

/** Plain text, or text and the colour to give it. Users' text must have been through `printable`. */
export type Cell = string | readonly [text: string, paint: (text: string) => string];

/** Widths are taken from this many rows, and then only grow, so a table of any length streams. */
const MEASURED_ROWS = 2000;
/** A longer cell pushes the rest of its own row aside, and not the whole column. */
const WIDEST_COLUMN = 64;

const textOf = (cell: Cell): string => (typeof cell === 'string' ? cell : cell[0]);

/** The terminal cells that text takes. The tables of wide characters are slow to load, and ASCII needs none. */
function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : (require('string-width') as (text: string) => number)(text);
}

/** Aligned lines. There is a heading if any column has a title, and no line at all without rows. */
export function* table(columns: readonly Column[], rows: Iterable<readonly Cell[]>, colors: Colors): Generator<string> {
  const widths = columns.map(() => 0);
  const measure = (row: readonly Cell[]) => {
    row.forEach((cell, i) => {
      const width = widthOf(textOf(cell));
      if (width > widths[i] && width <= WIDEST_COLUMN) widths[i] = width;
    });
    return row;
  };
  const line = (row: readonly Cell[]) => {
    let text = '';
    row.forEach((cell, i) => {
      const padding = ' '.repeat(Math.max(0, widths[i] - widthOf(textOf(cell))));
      const painted = typeof cell === 'string' ? cell : cell[0] && cell[1](cell[0]);
      text += `${i > 0 ? '  ' : ''}${columns[i].align === 'right' ? padding + painted : painted + padding}`;
    });
    return text.trimEnd();
  };

  let heading = columns.some(({ title }) => title) ? columns.map(({ title }): Cell => [title, colors.dim]) : null;
  const batch: (readonly Cell[])[] = [];
  for (const row of rows) {
    if (heading) batch.push(measure(heading));
    heading = null;
    if (batch.push(measure(row)) >= MEASURED_ROWS) yield* batch.splice(0).map(line);
  }
  yield* batch.map(line);
}
