import { stringify } from 'csv-stringify/sync';
import { type Cell, COLUMNS, rowMaker } from './columns.js';
import type { Job } from './export.js';
import { type Work, writing } from './sink.js';

const REMEMBERED_TEXTS = 10_000;

/** Spells cells. The library is slow for each, so it is spared the numbers, and the texts that come again and again. */
function speller(): (cell: Cell) => string {
  const known = new Map<string, string>();
  return (cell) => {
    if (cell === null) return '';
    if (typeof cell === 'number' || typeof cell === 'boolean') return `${cell}`;
    if (typeof cell === 'object') return spellShape(cell);
    let spelled = known.get(cell);
    if (spelled === undefined) {
      if (known.size === REMEMBERED_TEXTS) known.clear();
      spelled = stringify([[cell]], { escape_formulas: true, eof: false, quoted_match: /[;\t\r]/ });
      known.set(cell, spelled);
    }
    return spelled;
  };
}

/** The brackets keep a spreadsheet from taking a shape for a number or a date. */
const spellShape = (shape: readonly number[]): string =>
  shape.length > 1 ? `"[${shape.join()}]"` : `[${shape[0] ?? ''}]`;

export function write({ dump, tensors, out, output }: Job): Work {
  return writing(output.stage(out), function* (write) {
    // Without the byte order mark, Excel misreads names that are not ASCII.
    write(stringify([COLUMNS.map(([name]) => name)], { bom: true }));
    const rowOf = rowMaker(dump);
    const spell = speller();
    // Most cells are the same as the one above.
    let above: Cell[] = [];
    const texts: string[] = [];
    for (const tensor of tensors()) {
      const row = rowOf(tensor);
      let line = '';
      for (let i = 0; i < row.length; i++) {
        if (row[i] !== above[i]) texts[i] = spell(row[i]) + (i + 1 < row.length ? ',' : '\n');
        line += texts[i];
      }
      above = row;
      write(line);
      yield tensor.byteLength;
    }
  });
}
