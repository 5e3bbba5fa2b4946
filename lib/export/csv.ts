import { stringify } from 'csv-stringify/sync';
import { COLUMNS, rowMaker } from './columns.js';
import type { Job } from './export.js';
import { type Work, writing } from './sink.js';

const BATCH_ROWS = 500;

// The brackets of a shape keep a spreadsheet from taking it for a number or a date.
const OPTIONS = { escape_formulas: true, cast: { boolean: String } } as const;

export function write({ dump, tensors, out, output }: Job): Work {
  return writing(output.stage(out), function* (write) {
    // Without the byte order mark, Excel misreads names that are not ASCII.
    write(stringify([COLUMNS.map(([name]) => name)], { bom: true }));
    const rowOf = rowMaker(dump);
    const batch: unknown[] = [];
    for (const tensor of tensors) {
      if (batch.push(rowOf(tensor)) === BATCH_ROWS) write(stringify(batch.splice(0), OPTIONS));
      yield tensor.byteLength;
    }
    write(stringify(batch, OPTIONS));
  });
}
