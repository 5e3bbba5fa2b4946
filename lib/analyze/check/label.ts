import type { Batch, Columns } from '../../read/dump.js';

/** The tensors of a batch that have this label. Its `highlights` and `entries` are still those of the whole. */
export function underLabel(batch: Batch, label: string): Batch {
  const rows = Array.from({ length: batch.count }, (_, row) => row).filter((row) => batch.tensor(row).label === label);
  const columns = Object.entries(batch.columns).map(([name, column]: [string, Columns[keyof Columns]]) => [
    name,
    column.slice(0, rows.length).map((_, at) => column[rows[at]]),
  ]);
  const { reload } = batch;
  return {
    ...batch,
    count: rows.length,
    columns: Object.fromEntries(columns),
    tensor: (row) => batch.tensor(rows[row]),
    entries: () => batch.entries(),
    reload: () => underLabel(reload(), label),
  };
}
