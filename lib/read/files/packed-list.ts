/** A list that is no longer than this is never packed. */
const SHORT_LIST = 2048;
/** Few enough that their text is not one of V8's large objects, which linger. */
const BATCH_ITEMS = 256;

const zlib = (): typeof import('node:zlib') => require('node:zlib');

/**
 * A list of plain data, kept as deflated JSON. The description of a tensor takes about 20 bytes so. As objects it takes
 * 500, and V8 lets its heap grow to four times what it holds.
 */
export class PackedList<Item> implements Iterable<Item> {
  length = 0;
  /** Strings, since a buffer from zlib holds on to all the room that it was given. */
  readonly #batches: string[] = [];
  readonly #rest: Item[] = [];

  push(item: Item): void {
    this.#rest.push(item);
    if (++this.length <= SHORT_LIST) return;
    while (this.#rest.length >= BATCH_ITEMS) {
      const json = JSON.stringify(this.#rest.splice(0, BATCH_ITEMS));
      this.#batches.push(zlib().deflateRawSync(json, { level: 1 }).toString('latin1'));
    }
  }

  *[Symbol.iterator](): Generator<Item> {
    for (const batch of this.#batches)
      yield* JSON.parse(zlib().inflateRawSync(Buffer.from(batch, 'latin1')).toString());
    yield* this.#rest;
  }
}
