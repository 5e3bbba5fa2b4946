import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { hasKind, TensorDumpError } from '../errors.js';
import type { Dump, OpenOptions } from '../read/dump.js';
import { tensorFiles } from '../read/files/folder.js';
import { openDump, openRunWithId } from '../read/open.js';

function stampOfFiles(path: string): string {
  const files = statSync(path).isDirectory() ? Array.from(tensorFiles(path), (it) => join(path, it.relative)) : [path];
  const stamps = files.map((file) => {
    const { ino, size, ctimeNs } = statSync(file, { bigint: true });
    return [file, ino, size, ctimeNs];
  });
  return stamps.join();
}

/** It changes when the dump is no longer the one that was opened. A run that only grows keeps it. */
const stampOf = ({ kind, path, streams }: Dump): string =>
  kind === 'file' ? stampOfFiles(path) : [path, ...streams.map(({ id }) => id)].join();

/** A dump whose files may be replaced or deleted, or be joined by those of another process. */
export class FollowedDump {
  #stamp: string;
  readonly #since = Date.now();

  /** `given` is the user's path, which may be that of a folder of runs. */
  constructor(
    public dump: Dump,
    private readonly given: string,
    private readonly options: OpenOptions,
  ) {
    this.#stamp = stampOf(dump);
  }

  /** Opens it again if it has changed, and tells whether it did. Throws if it is gone or cannot be read. */
  reopen(): boolean {
    const { dump, given } = this;
    if (!existsSync(given)) throw this.#gone();
    if (dump.kind === 'file' && stampOfFiles(given) === this.#stamp) return false;
    const next = (dump.runId !== null && openRunWithId(given, dump.runId)) || this.#successor();
    const stamp = stampOf(next);
    const isNew = stamp !== this.#stamp;
    (isNew ? dump : next).close();
    if (isNew) [this.dump, this.#stamp] = [next, stamp];
    return isNew;
  }

  /** What lies at the path now, unless that is an older run which lay beside this one all along. */
  #successor(): Dump {
    let next: Dump;
    try {
      next = openDump(this.given, this.options);
    } catch (error) {
      throw hasKind(error, 'NOT_A_DUMP') ? this.#gone() : error;
    }
    if (next.path === this.given || statSync(next.path).ctimeMs >= this.#since) return next;
    next.close();
    throw this.#gone();
  }

  #gone(): TensorDumpError {
    return new TensorDumpError('NOT_FOUND', `${this.dump.path} is gone: it was deleted or moved.`);
  }
}
