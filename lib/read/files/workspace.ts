import { closeSync, openSync } from 'node:fs';
import { TensorDumpError } from '../../errors.js';

/** Twice what `extents` promises to keep open, since an ONNX tensor may take two files. */
const OPEN_FILES = 64;
/** Each may hold an inflater, or a slab and a temporary file. */
const CURSORS = 4;

/** Keeps the values that were used last, and releases the others. */
class Recent<Key, Value> {
  readonly #values = new Map<Key, Value>();

  constructor(
    private readonly capacity: number,
    private readonly release: (value: Value) => void,
  ) {}

  get(key: Key, create: () => Value): Value {
    const value = this.#values.get(key) ?? create();
    this.#values.delete(key);
    this.#values.set(key, value);
    this.trim(this.capacity);
    return value;
  }

  trim(size: number): void {
    for (const [key, value] of this.#values) {
      if (this.#values.size <= size) return;
      this.#values.delete(key);
      this.release(value);
    }
  }
}

export interface Cursor {
  close(): void;
}

/** What a dump of files holds while it is read. It is bounded, however many files and tensors there are. */
export class Workspace {
  readonly #descriptors = new Recent<string, number>(OPEN_FILES, closeSync);
  readonly #cursors = new Recent<object, Cursor>(CURSORS, (cursor) => cursor.close());
  #closed = false;

  descriptor(path: string): number {
    this.#assertOpen();
    return this.#descriptors.get(path, () => openSync(path, 'r'));
  }

  /** The cursor that `create` made last time, or a new one if that has made room for others. */
  cursor<Kind extends Cursor>(create: () => Kind): Kind {
    this.#assertOpen();
    return this.#cursors.get(create, create) as Kind;
  }

  close(): void {
    this.#closed = true;
    this.#cursors.trim(0);
    this.#descriptors.trim(0);
  }

  #assertOpen(): void {
    if (this.#closed) throw new TensorDumpError('ARGUMENT', 'the dump is closed: read its tensors before close()');
  }
}
