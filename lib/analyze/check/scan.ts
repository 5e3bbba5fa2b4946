import type {
  DisagreementEvent,
  DumpEvent,
  DumpTensor,
  Hole,
  StreamInfo,
  TaskBegin,
  TaskEnd,
} from '../../read/dump.js';
import { type Stretch, TRAIT } from '../../read/skim.js';
import { type Gap, isSampling } from '../finding.js';
import { MagnitudeWatch } from './magnitudes.js';
import type { CheckReport, Sample } from './report.js';

export type Fault = 'NaN' | 'Inf';

/** Of tasks that failed or never ended, this many are described in full. */
export const DESCRIBED_TASKS = 20;
const LISTED_REMARKS = 100;

export interface OpenTask {
  readonly begin: TaskBegin;
  /** The sequence number of a tensor that came soon after its start, or of the next one. */
  readonly near: number;
  readonly partial: DumpTensor[];
}

/** What one process or thread recorded, or one rank of a file. */
export class StreamScan {
  step: number | null = null;
  /** The sequence number of the next tensor. */
  next = 0;
  readonly first: Record<Fault, DumpTensor | null> = { NaN: null, Inf: null };
  /** The sequence numbers of all its tensors with an Inf. */
  readonly infs: number[] = [];
  /** The first hole of each kind, with where it came. */
  readonly holes = new Map<string, Gap & { readonly sequence: number; readonly step: number }>();
  readonly open = new Map<number, OpenTask>();

  constructor(
    readonly stream: StreamInfo | null,
    readonly rank: number,
  ) {}
}

/** The pass over the whole dump. Of a run, it reads only the index. */
export class Scan {
  readonly magnitudes = new MagnitudeWatch();
  readonly failed: Sample<OpenTask & { error: string }> = { count: 0, first: [] };
  readonly holes = new Map<string, { -readonly [Key in keyof Gap]: Gap[Key] }>();
  readonly notes = new Set<string>();
  /** The first of each model, cause and fusion. */
  readonly disagreements = new Map<string, DisagreementEvent & { steps: number }>();
  readonly tensorsWith: Record<Fault, number> = { NaN: 0, Inf: 0 };
  tensors = 0;
  damaged = 0;
  steps: CheckReport['steps'] = null;
  readonly #streams = new Map<StreamInfo | number, StreamScan>();

  get streams(): StreamScan[] {
    return [...this.#streams.values()];
  }

  of(stream: StreamInfo | null, rank = stream?.rank ?? 0): StreamScan {
    let scan = this.#streams.get(stream ?? rank);
    if (!scan) {
      scan = new StreamScan(stream, rank);
      this.#streams.set(stream ?? rank, scan);
    }
    return scan;
  }

  add(event: DumpEvent | Stretch): void {
    const { kind } = event;
    if (kind === 'stretch') this.#addStretch(event);
    else if (kind === 'tensor') this.#addTensor(event);
    else if (kind === 'begin') this.#addBegin(event);
    else if (kind === 'end') this.#addEnd(event);
    else if (kind === 'hole') this.#addHole(event);
    else if (kind === 'disagreement') this.#addDisagreement(event);
    else if (this.notes.size < LISTED_REMARKS) this.notes.add(event.message);
  }

  /** Takes damage that only reading values shows, unless it is known. */
  addDamage(hole: Gap): void {
    if (!hole.count && this.holes.has(`damaged ${hole.reason}`)) return;
    this.damaged++;
    this.#listHole(hole);
  }

  /** The causes of the holes that could hide a NaN earlier than this tensor. */
  missingBefore({ stream, sequence, step }: DumpTensor): Hole['cause'][] {
    const before = this.streams.flatMap((scan) =>
      [...scan.holes.values()].filter((hole) =>
        scan.stream === stream ? hole.sequence <= sequence : hole.step <= (step ?? 0),
      ),
    );
    return [...new Set(before.map(({ cause }) => cause))];
  }

  /** Whether an operand of its task that has no edge may be a tensor that was left out, and not a weight. */
  mayHideOperands({ stream, sequence }: DumpTensor): boolean {
    const hasEdges = (stream?.format ?? 1) > 1;
    const isLater = ({ cause }: Gap) => cause === 'overwritten' || cause === 'damaged';
    const holes = [...this.of(stream).holes.values()];
    return holes.some((hole) => hole.sequence <= sequence && !isSampling(hole) && !(hasEdges && isLater(hole)));
  }

  /** Whether a task that would have read it may be missing. Eviction leaves only the NaNs that no guard discarded. */
  mayHideGuard({ stream, role, replayed }: DumpTensor): boolean {
    const holes = [...this.of(stream).holes.values()];
    const isCutShort = replayed && this.of(stream).open.size > 0;
    return role === 'output' && (isCutShort || holes.some((hole) => !isSampling(hole) && hole.cause !== 'overwritten'));
  }

  #enterStep(scan: StreamScan, step: number): void {
    scan.step = step;
    this.steps ??= { first: step, last: step };
    this.steps.first = Math.min(this.steps.first, step);
    this.steps.last = Math.max(this.steps.last, step);
  }

  #addStretch(stretch: Stretch): void {
    const { count, steps, traits, firstSequence } = stretch;
    const scan = this.of(stretch.stream);
    const { nan, inf } = TRAIT;
    const known = scan.infs.length;
    for (let row = 0; row < count; row++) {
      if (steps[row] !== scan.step) this.#enterStep(scan, steps[row]);
      if (traits[row] & nan) this.tensorsWith.NaN++;
      if (traits[row] & inf) scan.infs.push(firstSequence + row);
    }
    this.tensorsWith.Inf += scan.infs.length - known;
    this.tensors += count;
    scan.next = firstSequence + count;
    this.magnitudes.add(stretch);
  }

  #addTensor(tensor: DumpTensor): void {
    const { step, stats, sequence } = tensor;
    const scan = this.of(tensor.stream, tensor.rank);
    if (step !== scan.step && step !== null) this.#enterStep(scan, step);
    const sight = (fault: Fault) => {
      this.tensorsWith[fault]++;
      scan.first[fault] ??= tensor;
      if (fault === 'Inf') scan.infs.push(sequence);
    };
    if (stats.nan > 0) sight('NaN');
    if (stats.posInf + stats.negInf > 0) sight('Inf');
    this.tensors++;
    scan.next = sequence + 1;
    if (tensor.partial) scan.open.get(tensor.taskId)?.partial.push(tensor);
    this.magnitudes.addTensor(tensor);
  }

  #addBegin(begin: TaskBegin): void {
    const scan = this.of(begin.stream);
    scan.open.set(begin.id, { begin, near: scan.next, partial: [] });
  }

  #addEnd({ stream, id, error }: TaskEnd): void {
    const { open } = this.of(stream);
    const task = open.get(id);
    open.delete(id);
    if (error === null) return;
    this.failed.count++;
    if (task && this.failed.first.length < DESCRIBED_TASKS) this.failed.first.push({ ...task, error });
  }

  #addDisagreement(event: DisagreementEvent): void {
    const key = JSON.stringify([event.model, event.cause, event.fusion?.name]);
    const known = this.disagreements.get(key);
    if (known) known.steps++;
    else if (this.disagreements.size < LISTED_REMARKS) this.disagreements.set(key, { ...event, steps: 1 });
  }

  #addHole(hole: Hole): void {
    const { cause, reason, count } = hole;
    const { holes, next, step } = this.of(hole.stream);
    const kind = `${cause} ${isSampling(hole)}`;
    if (!holes.has(kind)) holes.set(kind, { cause, reason, count, sequence: next, step: step ?? 0 });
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
