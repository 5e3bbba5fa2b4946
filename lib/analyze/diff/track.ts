import type { DumpTensor, Hole, StreamInfo } from '../../read/dump.js';
import { lastAtMost } from '../dataflow/blocks.js';
import { withRoom } from './vocabulary.js';

/** Why an earlier tensor may be missing, so that counting occurrences goes wrong. These are bits. */
export const SHIFT = { lost: 1, skipped: 2 } as const;

/** From `index` on, the tensors follow each other with none missing. */
interface Stretch {
  readonly index: number;
  readonly sequence: number;
  /** How many were offered before it, dropped ones included. */
  readonly ordinal: number;
}

/** How far the holes of one kind reach into a model's steps. */
interface Reach {
  holes: number;
  step: number;
}

/** The tensors of one stream in order, and where some are missing. A file has one for each process that it came from. */
export class Track {
  count = 0;
  readonly causes = new Set<Hole['cause']>();
  /** The position of the first tensor after the last eviction. */
  resumesAt = 0;
  /** The `SHIFT` bits of all holes so far. */
  shifts = 0;
  /** Those after the first `#leading` tensors, which are the dump's first too. In most dumps that is all of them. */
  #positions = new Int32Array(16);
  #leading = 0;
  readonly #stretches: Stretch[] = [];
  #dropped = 0;
  #nextSequence = -1;
  #isEvicting = false;
  readonly #holes = { lost: 0, skipped: 0 };
  readonly #reaches = new Map<string | null, Record<keyof typeof SHIFT, Reach>>();

  constructor(
    readonly stream: StreamInfo | null,
    /** Orders streams alike in every run, whichever of them was the faster. */
    readonly order: number,
  ) {}

  /** Whether nothing is missing after its first tensor. */
  get isWholeToEnd(): boolean {
    return (
      (this.stream?.status ?? 'complete') === 'complete' && !this.causes.has('dropped') && !this.causes.has('damaged')
    );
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
    const kind = cause === 'skipped' ? 'skipped' : 'lost';
    this.#holes[kind]++;
    this.shifts |= SHIFT[kind];
    if (cause === 'dropped') this.#dropped += count ?? 0;
    if (cause === 'overwritten') this.resumesAt = Infinity;
    if (kind === 'lost') this.#isEvicting = cause === 'overwritten';
  }

  /** Returns the `SHIFT` bits of the holes that may lie in the tensor's own step. */
  add(position: number, tensor: DumpTensor): number {
    const index = this.count++;
    if (position === index) this.#leading++;
    else {
      this.#positions = withRoom(this.#positions, this.count - this.#leading);
      this.#positions[index - this.#leading] = position;
    }
    if (!this.stream) return 0;
    const { sequence } = tensor;
    const last = this.#stretches.at(-1);
    const jumps = sequence !== this.#nextSequence;
    if (!last || jumps || last.ordinal - last.sequence !== this.#dropped)
      this.#stretches.push({ index, sequence, ordinal: sequence + this.#dropped });
    this.#nextSequence = sequence + 1;
    if (this.shifts === 0) return 0;
    // No hole is reported between the frames that outlive an eviction.
    if (jumps) this.#holes.lost += this.shifts & SHIFT.lost;
    if (this.resumesAt === Infinity || (jumps && this.#isEvicting)) this.resumesAt = position;
    return this.#shiftsInStep(tensor);
  }

  positionAt(index: number): number {
    return index < this.#leading ? index : this.#positions[index - this.#leading];
  }

  numberOf(key: 'sequence' | 'ordinal', position: number): number {
    const index = lastAtMost(this.count, (i) => this.positionAt(i), position);
    const stretch = this.#stretches[lastAtMost(this.#stretches.length, (i) => this.#stretches[i].index, index)];
    return stretch[key] + index - stretch.index;
  }

  /** The position of the tensor with this number, if it is there. */
  find(key: 'sequence' | 'ordinal', number: number): number | undefined {
    const stretches = this.#stretches;
    const at = lastAtMost(stretches.length, (i) => stretches[i][key], number);
    if (at < 0) return undefined;
    const index = stretches[at].index + number - stretches[at][key];
    return index < (stretches[at + 1]?.index ?? this.count) ? this.positionAt(index) : undefined;
  }

  /** A hole may lie in the first step of each model that is seen after it, and in earlier steps that are still open. */
  #shiftsInStep({ model, step }: DumpTensor): number {
    let reaches = this.#reaches.get(model);
    if (!reaches) {
      reaches = { lost: { holes: 0, step: -1 }, skipped: { holes: 0, step: -1 } };
      this.#reaches.set(model, reaches);
    }
    return this.#shiftOf('lost', reaches.lost, step ?? 0) | this.#shiftOf('skipped', reaches.skipped, step ?? 0);
  }

  #shiftOf(kind: keyof typeof SHIFT, reach: Reach, step: number): number {
    if (reach.holes !== this.#holes[kind]) {
      reach.holes = this.#holes[kind];
      reach.step = Math.max(reach.step, step);
    }
    return step <= reach.step ? SHIFT[kind] : 0;
  }
}
