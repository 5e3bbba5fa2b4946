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

const PADDINGS = Array.from({ length: WIDEST_COLUMN + 1 }, (_, width) => ' '.repeat(width));
const BEYOND_ASCII = /[^ -~]/;

interface Measured {
  readonly cells: readonly Cell[];
  readonly lengths: readonly number[];
}

/** The terminal cells that text takes. The tables of wide characters are slow to load, and ASCII needs none. */
function widthOf(text: string): number {
  return BEYOND_ASCII.test(text) ? (require('string-width') as (text: string) => number)(text) : text.length;
}

/** Aligned lines. There is a heading if any column has a title, and no line at all without rows. */
export function* table(columns: readonly Column[], rows: Iterable<readonly Cell[]>, colors: Colors): Generator<string> {
  const widths = columns.map(() => 0);
  const measure = (cells: readonly Cell[]): Measured => {
    const lengths: number[] = [];
    for (let i = 0; i < cells.length; i++) {
      const cell = cells[i];
      lengths[i] = widthOf(typeof cell === 'string' ? cell : cell[0]);
      if (lengths[i] > widths[i] && lengths[i] <= WIDEST_COLUMN) widths[i] = lengths[i];
    }
    return { cells, lengths };
  };
  const line = ({ cells, lengths }: Measured): string => {
    let text = '';
    for (let i = 0; i < cells.length; i++) {
      const cell = cells[i];
      const padding = PADDINGS[widths[i] > lengths[i] ? widths[i] - lengths[i] : 0];
      const painted = typeof cell === 'string' ? cell : cell[0] && cell[1](cell[0]);
      if (i > 0) text += '  ';
      text += columns[i].align === 'right' ? padding + painted : painted + padding;
    }
    return text.trimEnd();
  };

  let heading = columns.some(({ title }) => title) ? columns.map(({ title }): Cell => [title, colors.dim]) : null;
  const batch: Measured[] = [];
  for (const row of rows) {
    if (heading) batch.push(measure(heading));
    heading = null;
    if (batch.push(measure(row)) >= MEASURED_ROWS) yield* batch.splice(0).map(line);
  }
  yield* batch.map(line);
}
