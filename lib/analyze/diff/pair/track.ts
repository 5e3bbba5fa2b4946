import type { DumpTensor, Hole, StreamInfo } from '../../../read/dump.js';
import { lastAtMost } from '../../../sorted.js';
import { NumberColumn } from './column.js';
import type { DiffRow, Table } from './table.js';

/** The kinds of hole that may have taken an earlier occurrence of a name. These are bits. */
export const HOLE = { lost: 1, skipped: 2 } as const;

/** The tensors of one model in one stream. */
export interface ModelScope {
  /** Its place among its table's scopes. */
  readonly id: number;
  readonly rank: number;
  readonly model: string | null;
  readonly track: Track;
}

/** The tensors of one stream in order, and where some are missing. A file has one for each process that it came from. */
export class Track {
  readonly causes = new Set<Hole['cause']>();
  /** The position of the first tensor after the last eviction. */
  resumesAt = 0;
  /** The `HOLE` bits of all holes so far. */
  holes = 0;
  #dropped = 0;
  #nextSequence = -1;
  #isEvicting = false;
  #count = 0;
  readonly #positions = new NumberColumn();
  readonly #scopes = new Map<string | null, ModelScope>();
  /** For each model, the kinds of hole since its last tensor, and the last step that each kind may lie in. */
  readonly #reaches = new Map<string | null, { unseen: number; lost: number; skipped: number }>();

  constructor(
    private readonly table: Table,
    readonly stream: StreamInfo | null,
    /** Orders streams alike in every run, whichever of them was the faster. */
    readonly order: number,
  ) {}

  /** Whether nothing is missing after its first tensor. */
  get isWholeToEnd(): boolean {
    const isComplete = (this.stream?.status ?? 'complete') === 'complete';
    return isComplete && !this.causes.has('dropped') && !this.causes.has('damaged');
  }

  /** A count of dropped tensors may itself have been evicted or damaged. */
  get hasOrdinals(): boolean {
    const { causes } = this;
    return this.stream !== null && !(causes.has('dropped') && (causes.has('overwritten') || causes.has('damaged')));
  }

  /** How many tensors were offered, as far as the dump shows. */
  get offered(): number {
    return Math.max(0, this.#nextSequence) + this.#dropped;
  }

  addHole({ cause, count }: Hole): void {
    this.causes.add(cause);
    if (cause === 'filtered') return;
    this.#noteHole(cause === 'skipped' ? HOLE.skipped : HOLE.lost);
    if (cause === 'dropped') this.#dropped += count ?? 0;
    if (cause === 'overwritten') this.resumesAt = Infinity;
    if (cause !== 'skipped') this.#isEvicting = cause === 'overwritten';
  }

  add(tensor: DumpTensor): DiffRow {
    const { sequence, rank, model, step } = tensor;
    const { length: position, scopes, missing } = this.table;
    const jumps = sequence !== this.#nextSequence;
    this.#nextSequence = sequence + 1;
    // No hole is reported between the frames that outlive an eviction.
    if (jumps && this.holes & HOLE.lost) this.#noteHole(HOLE.lost);
    if (this.resumesAt === Infinity || (jumps && this.#isEvicting)) this.resumesAt = position;
    if (this.holes) {
      missing.dropped.set(position, this.#dropped);
      missing.holes.set(position, this.holes);
      missing.holesInStep.set(position, this.#holesInStep(model, step ?? 0));
    }
    this.#positions.set(this.#count++, position);
    const scope = this.#scopes.get(model) ?? { id: scopes.length, rank, model, track: this };
    if (scope.id === scopes.length) {
      scopes.push(scope);
      this.#scopes.set(model, scope);
    }
    return this.table.add(tensor, scope);
  }

  *rows(): Generator<DiffRow> {
    for (let at = 0; at < this.#count; at++) yield this.#rowAt(at);
  }

  /** The tensor with this number, if it is there. */
  find(key: 'sequence' | 'ordinal', number: number): DiffRow | undefined {
    const at = lastAtMost(this.#count, (i) => this.#rowAt(i)[key], number);
    return at >= 0 && this.#rowAt(at)[key] === number ? this.#rowAt(at) : undefined;
  }

  #rowAt(at: number): DiffRow {
    return this.table.row(this.#positions.get(at));
  }

  #noteHole(kind: number): void {
    this.holes |= kind;
    for (const reach of this.#reaches.values()) reach.unseen |= kind;
  }

  /** A hole may lie in the first step of each model that is seen after it, and in earlier steps that are still open. */
  #holesInStep(model: string | null, step: number): number {
    const reach = this.#reaches.get(model) ?? { unseen: this.holes, lost: -1, skipped: -1 };
    this.#reaches.set(model, reach);
    if (reach.unseen & HOLE.lost) reach.lost = Math.max(reach.lost, step);
    if (reach.unseen & HOLE.skipped) reach.skipped = Math.max(reach.skipped, step);
    reach.unseen = 0;
    return (step <= reach.lost ? HOLE.lost : 0) | (step <= reach.skipped ? HOLE.skipped : 0);
  }
}
