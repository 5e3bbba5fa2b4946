import type { DumpEvent, DumpTensor, Hole, TaskEnd } from '../../read/dump.js';
import { MagnitudeWatch } from './magnitudes.js';
import type { CheckReport, Sample } from './report.js';

export type Fault = 'NaN' | 'Inf';

/** Of tasks that failed or never ended, this many are described in full. */
export const DESCRIBED_TASKS = 20;
const LISTED_REMARKS = 100;

interface First {
  readonly tensor: DumpTensor;
  /** How many tensors its rank had recorded in that step. */
  readonly place: number;
}

/** What one rank recorded. Its processes and threads share a clock, so the order recorded holds within it. */
export class RankScan {
  step: number | null = null;
  place = 0;
  readonly first: Record<Fault, First | null> = { NaN: null, Inf: null };
  /** The causes of holes before its first NaN, each with the step reached when it first came. */
  readonly missing = new Map<Hole['cause'], number>();

  constructor(readonly rank: number) {}
}

/** The pass over every event. It reads no values, and of a finite tensor only what the index gives cheaply. */
export class Scan {
  readonly ranks = new Map<number, RankScan>();
  readonly magnitudes = new MagnitudeWatch();
  readonly failed: Sample<TaskEnd> = { count: 0, first: [] };
  readonly holes = new Map<string, { -readonly [Key in keyof CheckReport['holes'][number]]: Hole[Key] }>();
  readonly notes = new Set<string>();
  readonly tensorsWith: Record<Fault, number> = { NaN: 0, Inf: 0 };
  damaged = 0;
  steps: CheckReport['steps'] = null;
  #latest: RankScan | null = null;

  add(event: DumpEvent): void {
    const { kind } = event;
    if (kind === 'tensor') this.#addTensor(event);
    else if (kind === 'end') {
      if (event.error !== null && this.failed.count++ < DESCRIBED_TASKS) this.failed.first.push(event);
    } else if (kind === 'hole') this.#addHole(event);
    else if (kind === 'note' && this.notes.size < LISTED_REMARKS) this.notes.add(event.message);
  }

  /**
   * The earliest across ranks. Their clocks may disagree, so the step decides, and then the place in the step: a NaN
   * that one rank sends to the others is in that rank's tensors first.
   */
  earliest(fault: Fault): DumpTensor | null {
    const firsts = [...this.ranks.values()].flatMap((rank) => rank.first[fault] ?? []);
    firsts.sort(
      (a, b) => (a.tensor.step ?? 0) - (b.tensor.step ?? 0) || a.place - b.place || a.tensor.rank - b.tensor.rank,
    );
    return firsts[0]?.tensor ?? null;
  }

  /** The causes of the holes that could hide a NaN earlier than this one. */
  missingBefore(tensor: DumpTensor): Hole['cause'][] {
    const causes = new Set<Hole['cause']>();
    for (const { rank, missing } of this.ranks.values()) {
      for (const [cause, step] of missing) if (rank === tensor.rank || step <= (tensor.step ?? 0)) causes.add(cause);
    }
    return [...causes];
  }

  #rank(rank: number): RankScan {
    if (this.#latest?.rank === rank) return this.#latest;
    this.#latest = this.ranks.get(rank) ?? new RankScan(rank);
    this.ranks.set(rank, this.#latest);
    return this.#latest;
  }

  #addTensor(tensor: DumpTensor): void {
    const { step } = tensor;
    const rank = this.#rank(tensor.rank);
    if (step !== rank.step && step !== null) {
      rank.step = step;
      rank.place = 0;
      this.steps ??= { first: step, last: step };
      this.steps.first = Math.min(this.steps.first, step);
      this.steps.last = Math.max(this.steps.last, step);
    }
    if (!tensor.finite) {
      const { nan, posInf, negInf } = tensor.stats;
      if (nan > 0) this.#addFault('NaN', tensor, rank);
      if (posInf + negInf > 0) this.#addFault('Inf', tensor, rank);
    }
    rank.place++;
    this.magnitudes.add(tensor, step);
  }

  #addFault(fault: Fault, tensor: DumpTensor, rank: RankScan): void {
    this.tensorsWith[fault]++;
    rank.first[fault] ??= { tensor, place: rank.place };
  }

  #addHole({ cause, reason, count, stream }: Hole): void {
    if (cause === 'damaged') this.damaged++;
    const rank = this.#rank(stream.rank);
    if (!rank.first.NaN && !rank.missing.has(cause)) rank.missing.set(cause, rank.step ?? 0);

    const listed = this.holes.size < LISTED_REMARKS || this.holes.has(`${cause} ${reason}`) ? reason : 'other reasons';
    const total = this.holes.get(`${cause} ${listed}`);
    if (!total) this.holes.set(`${cause} ${listed}`, { cause, reason: listed, count });
    else if (count !== null) total.count = (total.count ?? 0) + count;
  }
}
