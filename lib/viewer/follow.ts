import { hasKind } from '../errors.js';
import { toJson } from '../json.js';
import { Snapshot, type Subject } from './snapshot.js';

/** Following a running dump takes at most one part in this many of the time, which leaves the rest to its program. */
const REST_FACTOR = 4;

/** Equal for two snapshots between which nothing changed. */
const fingerprint = ({ overview }: Snapshot): string => toJson({ ...overview, version: 0 });

/** The latest snapshot of dumps that may still be growing. */
export class Follower {
  #dueAt = 0;
  #latest: Snapshot | undefined;

  constructor(
    private readonly subject: Subject,
    private readonly readFirst: () => Snapshot,
  ) {}

  /** The first call reads the dumps. */
  latest(): Snapshot {
    this.#latest ??= this.readFirst();
    return this.#latest;
  }

  refresh(): Snapshot {
    const { a, b, version } = this.latest().overview;
    const start = performance.now();
    if ((a.status !== 'running' && b?.status !== 'running') || start < this.#dueAt) return this.latest();
    try {
      const next = new Snapshot(this.subject, version + 1);
      if (fingerprint(next) !== fingerprint(this.latest())) this.#latest = next;
    } catch (error) {
      // A comparison fails if a dump loses its start between two passes. The next one may get through.
      if (!hasKind(error, 'DAMAGED')) throw error;
    }
    this.#dueAt = start + REST_FACTOR * (performance.now() - start);
    return this.latest();
  }
}
