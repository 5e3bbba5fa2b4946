import type { DumpTensor, Hole, StreamInfo } from '../../../read/dump.js';
import { lastAtMost } from '../../../sorted.js';
import type { PairError } from '../error.js';

/** The kinds of hole that may have taken an earlier occurrence of a name. These are bits. */
export const HOLE = { lost: 1, skipped: 2 } as const;

const MOST_SHARED_NAMES = 2 ** 16;

/** The tensors of one model in one stream. */
export interface ModelScope {
  readonly rank: number;
  readonly model: string | null;
  readonly track: Track;
}

/** What `diff` keeps of each tensor. The tensor itself is let go, since it holds on to its part of the dump's index. */
export interface Entry extends Pick<DumpTensor, 'name' | 'role' | 'replayed' | 'taskId' | 'sequence'> {
  /** Its place among all tensors of the dump. */
  readonly position: number;
  /** -1 in a file without steps. */
  readonly step: number;
  readonly scope: ModelScope;
  /** How many tensors its stream was offered before it, dropped ones included. */
  readonly ordinal: number;
  /** The `HOLE` bits of all holes before it, and of those that may lie in its own step. */
  readonly holes: number;
  readonly holesInStep: number;
  partner: Entry | null;
  /**
   * Why it needs no partner: the filters leave it out; its partner was evicted; a hole hides which occurrence of its
   * name it is; another process was chosen on the other side; or only a converter's changes to the graph made it.
   * Under `align`, it may also have no known part in the other run.
   */
  excuse: 'unselected' | 'evicted' | 'uncertain' | 'notChosen' | 'converted' | 'unaligned' | null;
  /** Set once it is compared, if there is a graph to follow. */
  error: PairError | null;
}

/** Whether it should have a partner, and has none. */
export const isUnpaired = ({ partner, excuse }: Entry): boolean => !partner && !excuse;

export function link(one: Entry, other: Entry): void {
  [one.partner, one.excuse] = [other, null];
  [other.partner, other.excuse] = [one, null];
}

/** The tensors of one stream in order, and where some are missing. A file has one for each process that it came from. */
export class Track {
  readonly entries: Entry[] = [];
  readonly causes = new Set<Hole['cause']>();
  /** The position of the first tensor after the last eviction. */
  resumesAt = 0;
  /** The `HOLE` bits of all holes so far. */
  holes = 0;
  #dropped = 0;
  #nextSequence = -1;
  #isEvicting = false;
  readonly #names = new Map<string, string>();
  readonly #scopes = new Map<string | null, ModelScope>();
  /** For each model, the kinds of hole since its last tensor, and the last step that each kind may lie in. */
  readonly #reaches = new Map<string | null, { unseen: number; lost: number; skipped: number }>();

  constructor(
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

  add(tensor: DumpTensor, position: number): Entry {
    const { role, replayed, taskId, sequence, rank, model, step } = tensor;
    const jumps = sequence !== this.#nextSequence;
    this.#nextSequence = sequence + 1;
    // No hole is reported between the frames that outlive an eviction.
    if (jumps && this.holes & HOLE.lost) this.#noteHole(HOLE.lost);
    if (this.resumesAt === Infinity || (jumps && this.#isEvicting)) this.resumesAt = position;
    const scope = this.#scopes.get(model) ?? { rank, model, track: this };
    this.#scopes.set(model, scope);
    const entry: Entry = {
      name: this.#shared(tensor.name),
      role,
      replayed,
      taskId,
      sequence,
      position,
      step: step ?? -1,
      scope,
      ordinal: sequence + this.#dropped,
      holes: this.holes,
      holesInStep: this.holes && this.#holesInStep(model, step ?? 0),
      partner: null,
      excuse: null,
      error: null,
    };
    this.entries.push(entry);
    return entry;
  }

  /** The tensor with this number, if it is there. */
  find(key: 'sequence' | 'ordinal', number: number): Entry | undefined {
    const entry = this.entries[lastAtMost(this.entries.length, (at) => this.entries[at][key], number)];
    return entry?.[key] === number ? entry : undefined;
  }

  /** Each step repeats the names of the last, and each tensor decodes a string of its own. */
  #shared(name: string): string {
    const known = this.#names.get(name);
    if (known === undefined && this.#names.size < MOST_SHARED_NAMES) this.#names.set(name, name);
    return known ?? name;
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
