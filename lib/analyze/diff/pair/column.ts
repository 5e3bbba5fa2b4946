const ARRAYS = [Int8Array, Int32Array, Float64Array];

/** Numbers by index, outside the heap. They take one byte each until one needs four, or eight. All are 0 until set. */
export class NumberColumn {
  #values: Int8Array | Int32Array | Float64Array = new Int8Array(0);
  #width = 0;

  get(at: number): number {
    return at < this.#values.length ? this.#values[at] : 0;
  }

  set(at: number, value: number): void {
    if (at >= this.#values.length) this.#copy(Math.max(1024, 2 * at));
    this.#values[at] = value;
    if (this.#values[at] === value || this.#values instanceof Float64Array) return;
    this.#width++;
    this.#copy(this.#values.length);
    this.set(at, value);
  }

  #copy(length: number): void {
    const values = new ARRAYS[this.#width](length);
    values.set(this.#values);
    this.#values = values;
  }
}
