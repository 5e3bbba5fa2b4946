import { TensorDumpError } from '../../errors.js';
import { Descriptors } from '../descriptors.js';

/** Each may hold an inflater, or a slab and a temporary file. */
const MOST_CURSORS = 4;
/**
 * More than `extents` promises, and few enough for a process's first table of 64 descriptors. Each time that Linux
 * enlarges the table of a process with threads, it waits for some milliseconds.
 */
const MOST_OPEN = 40;

export interface Cursor {
  close(): void;
}

/** What a dump of files holds while it is read. It is bounded, however many files and tensors there are. */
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

  /** The cursor that `create` made last time, or a new one if that has made room for others. */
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
