// The numbers that the viewer keeps for each tensor of a dump. They are gathered in one pass, before the page is shown.
import type { Batch, Columns as BatchColumns, Dump, Reader, StreamInfo } from '../read/dump.js';

export type Columns = Omit<BatchColumns, 'sequences'>;

/** A batch without its tensors, which can be read again. */
export type Surveyed = Pick<Batch, 'stream' | 'position' | 'count' | 'columns'>;

export class Survey {
  readonly reader: Reader;
  readonly #batches = new Map<StreamInfo | null, Surveyed[]>();

  constructor(readonly dump: Dump) {
    this.reader = dump.reader();
  }

  add({ stream, position, count, columns, unreadable }: Batch): void {
    if (unreadable?.length) throw unreadable[0];
    if (!this.#batches.has(stream)) this.#batches.set(stream, []);
    if (count > 0) this.#batches.get(stream)?.push({ stream, position, count, columns });
  }

  /** Finishes the pass, and gives up the batches of each stream: by rank, and within one as the dump lists them. */
  take(): Surveyed[][] {
    for (const batch of this.reader.batches()) this.add(batch);
    const streams = [null, ...this.dump.streams].map((stream) => this.#batches.get(stream) ?? []);
    this.#batches.clear();
    return streams.filter((batches) => batches.length > 0);
  }
}

/** The columns of batches, one after another. */
export function joinColumns(batches: readonly Surveyed[], count: number): Columns {
  const doubles = () => new Float64Array(count);
  const joined = { min: doubles(), max: doubles(), series: doubles(), steps: doubles(), traits: new Uint8Array(count) };
  let at = 0;
  for (const batch of batches) {
    for (const name of Object.keys(joined) as (keyof Columns)[])
      joined[name].set(batch.columns[name].subarray(0, batch.count), at);
    at += batch.count;
  }
  return joined;
}
