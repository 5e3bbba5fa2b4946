import { closeSync, openSync, readSync } from 'node:fs';
import { processes } from '../native/processes.js';

/** Undefined if there is no such file. A running dump's files come and go. */
function openIfThere(path: string): number | undefined {
  try {
    return openSync(path, 'r');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

/** Opens a file for as long as `use` takes. Undefined if there is no such file. */
export function withFile<Result>(path: string, use: (fd: number) => Result): Result | undefined {
  const fd = openIfThere(path);
  try {
    return fd === undefined ? undefined : use(fd);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Reads until `target` is full or the file ends, and returns how much it read. */
export function readFully(fd: number, target: Uint8Array, offset: number): number {
  let done = 0;
  while (done < target.length) {
    const bytes = readSync(fd, target, done, Math.min(target.length - done, 2 ** 30), offset + done);
    if (bytes === 0) break;
    done += bytes;
  }
  return done;
}

let share: number | undefined;

/** How many files one run keeps open. `diff` reads two, and the program has its own. */
export function descriptorShare(): number {
  share ??= Math.min(256, Math.ceil(processes().descriptorLimit() / 4));
  return share;
}

/** Keeps the most recently used files open. A run may have more than a process can hold. */
export class Descriptors {
  readonly #open = new Map<string, number>();
  #newest = '';
  #isClosed = false;

  constructor(private readonly mostOpen = descriptorShare()) {}

  /** Undefined if the file has gone, or these descriptors are closed. */
  get(path: string): number | undefined {
    const fd = this.#isClosed ? undefined : (this.#open.get(path) ?? openIfThere(path));
    // Most reads are of the same file as the last, and to move a key makes garbage.
    if (fd === undefined || path === this.#newest) return fd;
    this.#newest = path;
    this.#open.delete(path);
    if (this.#open.set(path, fd).size > this.mostOpen) {
      const [[oldest, oldestFd]] = this.#open;
      this.#open.delete(oldest);
      closeSync(oldestFd);
    }
    return fd;
  }

  /** Returns how much it read: nothing from a file that has gone. It works after `close` too, and leaves nothing open. */
  read(path: string, target: Uint8Array, offset: number): number {
    if (this.#isClosed) return withFile(path, (fd) => readFully(fd, target, offset)) ?? 0;
    const fd = this.get(path);
    return fd === undefined ? 0 : readFully(fd, target, offset);
  }

  close(): void {
    this.#isClosed = true;
    for (const fd of this.#open.values()) closeSync(fd);
    this.#open.clear();
  }
}
