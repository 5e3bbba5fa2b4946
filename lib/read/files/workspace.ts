import { TensorDumpError } from '../../errors.js';
import { Descriptors } from '../descriptors.js';

/** Each may hold an inflater, or a slab and a temporary file. */
const MOST_CURSORS = 4;
/** `DumpTensor.extents` promises that a descriptor outlasts 32 more tensors. */
const MOST_OPEN = 40;

interface Cursor {
  close(): void;
}

/** The descriptors and cursors that a dump of files has open. Both are bounded, however many tensors there are. */
export class Workspace {
  readonly #descriptors = new Descriptors(MOST_OPEN);
  /** The most recently used is last. */
  readonly #cursors = new Map<() => Cursor, Cursor>();
  #closed = false;

  descriptor(path: string): number {
    this.#assertOpen();
    const fd = this.#descriptors.get(path);
    if (fd === undefined) throw new TensorDumpError('NOT_FOUND', `${path} was removed while it was read`);
    return fd;
  }

  /** The cursor that `create` made last time, or a new one if that was closed to make room for others. */
  cursor<Kind extends Cursor>(create: () => Kind): Kind {
    this.#assertOpen();
    const cursor = this.#cursors.get(create) ?? create();
    this.#cursors.delete(create);
    this.#cursors.set(create, cursor);
    this.#keepCursors(MOST_CURSORS);
    return cursor as Kind;
  }

  close(): void {
    this.#closed = true;
    this.#keepCursors(0);
    this.#descriptors.close();
  }

  #keepCursors(count: number): void {
    for (const [create, cursor] of this.#cursors) {
      if (this.#cursors.size <= count) return;
      this.#cursors.delete(create);
      cursor.close();
    }
  }

  #assertOpen(): void {
    if (this.#closed) throw new TensorDumpError('ARGUMENT', 'the dump is closed: read its tensors before close()');
  }
}
