import { stringify } from 'csv-stringify/sync';
import { COLUMNS, type ColumnValue, rowMaker } from './columns.js';
import type { Job, Work } from './job.js';
import { writing } from './sink.js';

const spellText = (text: string): string =>
  stringify([[text]], { escape_formulas: true, eof: false, quoted_match: /[;\t\r]/ });

/** Text that needs neither quotes nor an escape. Most is like this, and the library takes microseconds for each cell. */
const PLAIN = /^[\w/][\w/.:-]*$/;

function spell(cell: ColumnValue): string {
  if (cell === null) return '';
  if (typeof cell === 'string') return PLAIN.test(cell) ? cell : spellText(cell);
  if (typeof cell !== 'object') return String(cell);
  // The brackets keep a spreadsheet from taking a shape for a number or a date.
  return cell.length > 1 ? `"[${cell.join()}]"` : `[${cell.join()}]`;
}

export function write({ dump, tensors, out, output }: Job): Work {
  return writing(output.stage(out), function* (write) {
    // Without the byte order mark, Excel misreads names that are not ASCII.
    write(stringify([COLUMNS.map(([name]) => name)], { bom: true }));
    const rowOf = rowMaker(dump);
    for (const tensor of tensors()) {
      write(`${rowOf(tensor).map(spell).join()}\n`);
      yield tensor.byteLength;
    }
  });
}
