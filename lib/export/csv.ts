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
    // The brackets of a shape keep a spreadsheet from taking it for a number or a date.
    const text = typeof cell === 'string' ? cell : `[${cell}]`;
    let spelled = known.get(text);
    if (spelled === undefined) {
      if (known.size === REMEMBERED_TEXTS) known.clear();
      spelled = stringify([[text]], { escape_formulas: true, eof: false, quoted_match: /[;\t\r]/ });
      known.set(text, spelled);
    }
    return spelled;
  };
}

export function write({ dump, tensors, out, output }: Job): Work {
  return writing(output.stage(out), function* (write) {
    // Without the byte order mark, Excel misreads names that are not ASCII.
    write(stringify([COLUMNS.map(([name]) => name)], { bom: true }));
    const rowOf = rowMaker(dump);
    const spell = speller();
    for (const tensor of tensors()) {
      write(`${rowOf(tensor).map(spell).join()}\n`);
      yield tensor.byteLength;
    }
  });
}
