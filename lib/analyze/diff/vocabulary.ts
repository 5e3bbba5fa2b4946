/** The array, or a larger copy of it if it is shorter than `length`. */
export function withRoom<Numbers extends Int32Array | Uint16Array | Float32Array>(
  array: Numbers,
  length: number,
): Numbers {
  if (length <= array.length) return array;
  const larger = new (array.constructor as new (length: number) => Numbers)(Math.max(length, 2 * array.length));
  larger.set(array);
  return larger;
}

const EMPTY = -1;

/**
 * Numbers the names of both sides. They are kept in typed arrays, because V8 lets its heap grow to four times what it
 * holds, and a Map of a million names would take the process past 400 MB.
 */
export class Vocabulary {
  size = 0;
  #units = new Uint16Array(4096);
  /** Where each name's code units start, and where the last one's end. */
  #starts = new Int32Array(256);
  #hashes = new Int32Array(256);
  /** Ids by hash, with linear probing. At most half are taken. */
  #slots = new Int32Array(512).fill(EMPTY);

  idOf(name: string): number {
    let hash = 0;
    for (let i = 0; i < name.length; i++) {
      hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    const last = this.#slots.length - 1;
    for (let slot = hash & last; this.#slots[slot] !== EMPTY; slot = (slot + 1) & last) {
      const id = this.#slots[slot];
      if (this.#hashes[id] === hash && this.is(id, name)) return id;
    }
    return this.#add(name, hash);
  }

  is(id: number, name: string): boolean {
    const start = this.#starts[id];
    if (this.#starts[id + 1] - start !== name.length) return false;
    for (let i = 0; i < name.length; i++) if (this.#units[start + i] !== name.charCodeAt(i)) return false;
    return true;
  }

  nameOf(id: number): string {
    return Buffer.from(this.#units.buffer).toString('utf16le', 2 * this.#starts[id], 2 * this.#starts[id + 1]);
  }

  #add(name: string, hash: number): number {
    const id = this.size++;
    const start = this.#starts[id];
    this.#units = withRoom(this.#units, start + name.length);
    this.#starts = withRoom(this.#starts, id + 2);
    this.#hashes = withRoom(this.#hashes, id + 1);
    for (let i = 0; i < name.length; i++) this.#units[start + i] = name.charCodeAt(i);
    this.#starts[id + 1] = start + name.length;
    this.#hashes[id] = hash;
    const isFull = 2 * this.size > this.#slots.length;
    if (isFull) this.#slots = new Int32Array(2 * this.#slots.length).fill(EMPTY);
    const last = this.#slots.length - 1;
    for (let placed = isFull ? 0 : id; placed <= id; placed++) {
      let slot = this.#hashes[placed] & last;
      while (this.#slots[slot] !== EMPTY) slot = (slot + 1) & last;
      this.#slots[slot] = placed;
    }
    return id;
  }
}
