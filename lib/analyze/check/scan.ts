import type { DumpEvent, DumpTensor, Hole, StreamInfo, TaskBegin, TaskEnd } from '../../read/dump.js';
import { type Skim, type Stretch, TRAIT } from '../../read/skim.js';
import { MagnitudeWatch } from './magnitudes.js';
import type { CheckReport, Sample } from './report.js';

export type Fault = 'NaN' | 'Inf';

type Gap = Pick<Hole, 'cause' | 'reason' | 'count'>;

/** Of tasks that failed or never ended, this many are described in full. */
export const DESCRIBED_TASKS = 20;
const LISTED_REMARKS = 100;

export interface First {
  readonly tensor: DumpTensor;
  /** Its place in the skim. */
  readonly place: number;
  /** How many tensors its rank had recorded in that step. */
  readonly turn: number;
}

export interface OpenTask {
  readonly begin: TaskBegin;
  readonly place: number;
  readonly partial: DumpTensor[];
}

/** What one rank recorded. Its processes and threads share a clock, so the order recorded holds within it. */
class RankScan {
  step: number | null = null;
  turn = 0;
  readonly first: Record<Fault, First | null> = { NaN: null, Inf: null };
  /** The causes of holes before its first NaN, each with the step reached when it first came. */
  readonly missing = new Map<Hole['cause'], number>();

  constructor(readonly rank: number) {}
}

/** The pass over the whole dump. Of a run, it reads only the index. */
export class Scan {
  readonly ranks = new Map<number, RankScan>();
  readonly magnitudes = new MagnitudeWatch();
  readonly failed: Sample<OpenTask & { error: string }> = { count: 0, first: [] };
  readonly holes = new Map<string, { -readonly [Key in keyof CheckReport['holes'][number]]: Hole[Key] }>();
  readonly notes = new Set<string>();
  readonly tensorsWith: Record<Fault, number> = { NaN: 0, Inf: 0 };
  tensors = 0;
  damaged = 0;
  steps: CheckReport['steps'] = null;
  readonly #open = new Map<StreamInfo, Map<number, OpenTask>>();

  constructor(readonly skim: Skim) {}

  add(event: DumpEvent | Stretch): void {
    const { kind } = event;
    if (kind === 'stretch') this.#addStretch(event);
    else if (kind === 'tensor') this.#addTensor(event);
    else if (kind === 'begin') this.#addBegin(event);
    else if (kind === 'end') this.#addEnd(event);
    else if (kind === 'hole') this.#addHole(event);
    else if (this.notes.size < LISTED_REMARKS) this.notes.add(event.message);
  }

  /** Takes damage that only reading values shows, unless it is known. */
  addDamage(hole: Gap): void {
    if (!hole.count && this.holes.has(`damaged ${hole.reason}`)) return;
    this.damaged++;
    this.#listHole(hole);
  }

  /** Undefined if it has ended, or its start is lost. */
  openTask(stream: StreamInfo, id: number): OpenTask | undefined {
    return this.#open.get(stream)?.get(id);
  }

  /**
   * The earliest across ranks. Their clocks may disagree, so the step decides, and then the turn in the step: a NaN
   * that one rank sends to the others is in that rank's tensors first.
   */
  earliest(fault: Fault): First | null {
    const firsts = [...this.ranks.values()].flatMap((rank) => rank.first[fault] ?? []);
    firsts.sort(
      (a, b) => (a.tensor.step ?? 0) - (b.tensor.step ?? 0) || a.turn - b.turn || a.tensor.rank - b.tensor.rank,
    );
    return firsts[0] ?? null;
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
    const scan = this.ranks.get(rank) ?? new RankScan(rank);
    this.ranks.set(rank, scan);
    return scan;
  }

  #enterStep(rank: RankScan, step: number): void {
    rank.step = step;
    rank.turn = 0;
    this.steps ??= { first: step, last: step };
    this.steps.first = Math.min(this.steps.first, step);
    this.steps.last = Math.max(this.steps.last, step);
  }

  #addStretch(stretch: Stretch): void {
    const { count, steps, traits } = stretch;
    const rank = this.#rank(stretch.stream.rank);
    const { nan, inf } = TRAIT;
    for (let row = 0; row < count; row++) {
      if (steps[row] !== rank.step) this.#enterStep(rank, steps[row]);
      rank.turn++;
      if (traits[row] & nan) this.tensorsWith.NaN++;
      if (traits[row] & inf) this.tensorsWith.Inf++;
    }
    this.tensors += count;
    this.magnitudes.add(stretch);
  }

  #addTensor(tensor: DumpTensor): void {
    const { step, stream, stats } = tensor;
    const rank = this.#rank(tensor.rank);
    if (step !== rank.step && step !== null) this.#enterStep(rank, step);
    const sight = (fault: Fault) => {
      this.tensorsWith[fault]++;
      rank.first[fault] ??= { tensor, turn: rank.turn, place: stream ? this.skim.place(stream) : 0 };
    };
    if (stats.nan > 0) sight('NaN');
    if (stats.posInf + stats.negInf > 0) sight('Inf');
    this.tensors++;
    rank.turn++;
    if (stream && tensor.partial) this.openTask(stream, tensor.taskId)?.partial.push(tensor);
    this.magnitudes.addTensor(tensor);
  }

  #addBegin(begin: TaskBegin): void {
    const tasks = this.#open.get(begin.stream) ?? new Map<number, OpenTask>();
    this.#open.set(begin.stream, tasks.set(begin.id, { begin, place: this.skim.place(begin.stream), partial: [] }));
  }

  #addEnd({ stream, id, error }: TaskEnd): void {
    const task = this.openTask(stream, id);
    this.#open.get(stream)?.delete(id);
    if (error === null) return;
    this.failed.count++;
    if (task && this.failed.first.length < DESCRIBED_TASKS) this.failed.first.push({ ...task, error });
  }

  #addHole(hole: Hole): void {
    const { cause, stream } = hole;
    const rank = this.#rank(stream.rank);
    if (!rank.first.NaN && !rank.missing.has(cause)) rank.missing.set(cause, rank.step ?? 0);
    if (cause === 'damaged') this.damaged++;
    this.#listHole(hole);
  }

  #listHole({ cause, reason, count }: Gap): void {
    const listed = this.holes.size < LISTED_REMARKS || this.holes.has(`${cause} ${reason}`) ? reason : 'other reasons';
    const total = this.holes.get(`${cause} ${listed}`);
    if (!total) this.holes.set(`${cause} ${listed}`, { cause, reason: listed, count });
    else if (count !== null) total.count = (total.count ?? 0) + count;
  }
}
