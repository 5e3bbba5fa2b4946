import { hasKind, messageOf, TensorDumpError } from '../errors.js';
import { toJson } from '../json.js';
import { FollowedDump } from './followed-dump.js';
import type { Overview } from './protocol.js';
import { DumpSnapshot, type Subject } from './snapshot.js';

/** Following takes at most one part in this many of the time, which leaves the rest to a running program. */
const REST_FACTOR = 4;

/** Equal for two snapshots between which nothing changed. */
const fingerprint = ({ overview }: DumpSnapshot): string => toJson(overview);

/** The latest snapshot of dumps that may grow, be replaced or go. */
export class Follower {
  readonly #a: FollowedDump;
  readonly #b: FollowedDump | undefined;
  #latest: DumpSnapshot | undefined;
  /** Why the dumps cannot be read now. */
  #lost: string | undefined;
  #version = 0;
  #opening = 0;
  #dueAt = 0;

  /** `paths` are those that the user gave. */
  constructor(
    private readonly subject: Subject,
    paths: readonly [a: string, b?: string],
    private readonly readFirst: () => DumpSnapshot,
  ) {
    const { a, b, comparison = {} } = subject;
    this.#a = new FollowedDump(a, paths[0], comparison);
    this.#b = b === a ? this.#a : b && new FollowedDump(b, paths[1] ?? paths[0], comparison);
  }

  /** The first call reads the dumps. */
  latest(): DumpSnapshot {
    this.#latest ??= this.readFirst();
    return this.#latest;
  }

  /** Looks at the disk again. */
  overview(): Overview {
    const { a, b } = this.latest().overview;
    this.#update(a.status === 'running' || b?.status === 'running');
    return { ...this.latest().overview, version: this.#version, lost: this.#lost };
  }

  /** For any other question. A run's values never change, but a file's must not be read under an old verdict. */
  current(): DumpSnapshot {
    const { a, b } = this.latest().overview;
    if (a.kind === 'file' || b?.kind === 'file') this.#update(false);
    if (this.#lost) throw new TensorDumpError('NOT_FOUND', this.#lost);
    return this.latest();
  }

  #update(isGrowing: boolean): void {
    const start = performance.now();
    if (start < this.#dueAt) return;
    const [before, wasLost] = [this.latest(), this.#lost];
    try {
      for (const dump of new Set([this.#a, this.#b])) if (dump?.reopen()) this.#opening++;
      const isStale = this.#opening !== before.overview.opening;
      const dumps = { a: this.#a.dump, b: this.#b?.dump };
      const next =
        (isGrowing || isStale) && new DumpSnapshot({ ...this.subject, ...dumps }, { opening: this.#opening });
      if (next && fingerprint(next) !== fingerprint(before)) this.#latest = next;
      this.#lost = undefined;
    } catch (error) {
      // A comparison fails if a dump loses its start between two passes, and any pass does if the dump is being deleted.
      const mayPass = isGrowing && hasKind(error, 'DAMAGED');
      if (!mayPass && (error as NodeJS.ErrnoException).code !== 'ENOENT') this.#lost = messageOf(error);
    }
    if (this.#latest !== before || this.#lost !== wasLost) this.#version++;
    this.#dueAt = start + REST_FACTOR * (performance.now() - start);
  }
}
