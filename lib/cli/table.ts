import stringWidth from 'string-width';
import type { Colors, Paint } from './output.js';

export interface Column {
  readonly title: string;
  readonly align?: 'left' | 'right';
}

/** Plain text, or text and the colour to give it. Users' text must have been through `printable`. */
export type Cell = string | readonly [text: string, paint: Paint];

/** Widths are taken from this many rows, and then only grow, so a table of any length streams. */
const MEASURED_ROWS = 2000;
/** A longer cell pushes the rest of its own row aside, and not the whole column. */
const WIDEST_COLUMN = 64;

const textOf = (cell: Cell): string => (typeof cell === 'string' ? cell : cell[0]);

/** The terminal cells that text takes. Measuring is slow, and ASCII needs none. */
const widthOf = (text: string): number => (/[^ -~]/.test(text) ? stringWidth(text) : text.length);

/** Aligned lines. There is a heading if any column has a title, and no line at all without rows. */
export function* table(columns: readonly Column[], rows: Iterable<readonly Cell[]>, colors: Colors): Generator<string> {
  const widths = columns.map(() => 0);
  const pad = (cell: Cell, i: number): string => {
    const padding = ' '.repeat(Math.max(0, widths[i] - widthOf(textOf(cell))));
    const painted = typeof cell === 'string' ? cell : cell[0] && cell[1](cell[0]);
    return columns[i].align === 'right' ? padding + painted : painted + padding;
  };
  function lines(batch: readonly (readonly Cell[])[]): string[] {
    for (const cells of batch) {
      for (const [i, cell] of cells.entries()) {
        const width = widthOf(textOf(cell));
        if (width <= WIDEST_COLUMN) widths[i] = Math.max(widths[i], width);
      }
    }
    return batch.map((cells) => cells.map(pad).join('  ').trimEnd());
  }

  const heading = columns.some(({ title }) => title) ? [columns.map(({ title }): Cell => [title, colors.dim])] : [];
  const batch: (readonly Cell[])[] = [];
  for (const row of rows) if (batch.push(...heading.splice(0), row) >= MEASURED_ROWS) yield* lines(batch.splice(0));
  yield* lines(batch);
}
