import { addBackend, type BackendInfo } from '../../backend.js';
import { TRAIT } from '../../layout.js';
import type {
  Batch,
  DisagreementEvent,
  DumpEvent,
  DumpTensor,
  Hole,
  SourceEvent,
  SourceLine,
  StreamInfo,
  TaskBegin,
  TaskEnd,
  TimedEvent,
} from '../../read/dump.js';
import { isOnnxRun } from '../../read/evidence.js';
import type { NonFinite } from '../../tensor/stats.js';
import { type Gap, isSampling } from '../finding.js';
import { mayBeOptimizer } from '../reduce-command.js';
import { underLabel } from './label.js';
import { Magnitudes } from './magnitudes.js';
import { NaNSteps } from './nan-steps.js';
import type { CheckReport, Sample } from './report.js';
import { StepSample } from './suspects/steps.js';

/** Of tasks that failed or never ended, this many are described in full. */
export const DESCRIBED_TASKS = 20;
const LISTED_REMARKS = 100;

export interface UnendedTask {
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
  /** The sequence number of its last tensor with a NaN. */
  lastNaN = -1;
  /** For each batch with guards: the first tensor that they may read, and the tensor after the batch. */
  readonly guards: { from: number; end: number }[] = [];
  readonly nanSteps = new NaNSteps();
  readonly first: Record<NonFinite, DumpTensor | null> = { NaN: null, Inf: null };
  /** The sequence numbers of all its tensors with an Inf. */
  readonly infs: number[] = [];
  /** The first hole of each kind, with where it came. */
  readonly holes = new Map<string, Gap & { readonly sequence: number; readonly step: number }>();
  readonly open = new Map<number, UnendedTask>();
  /** Those that were stored after the fact, by `task ID` or `tensor SEQUENCE`. */
  readonly sources = new Map<string, SourceLine>();
  /** Whether its latest back end keeps float32 tensors in half precision. */
  isHalf = false;
  lastFailed: (UnendedTask & { error: string }) | undefined;
  /** With a label to look for: the steps in which it was met, as `MODEL STEP`. */
  readonly labelledSteps = new Set<string>();

  constructor(readonly stream: StreamInfo | null) {}

  /** No guard after this sequence number reads a tensor up to `last`. */
  guardsEnd(last = this.lastNaN): number {
    return this.guards.findLast(({ from }) => from <= last)?.end ?? 0;
  }
}

/** Whether a task failed only because the one before it did, which ran inside it. */
function passesOn({ begin }: UnendedTask, error: string, inner: StreamScan['lastFailed']): boolean {
  if (!inner || inner.begin.id < begin.id) return false;
  const isOfStep = (['model', 'step', 'label'] as const).every((key) => inner.begin[key] === begin[key]);
  return isOfStep && (inner.error === error || (inner.begin.replayed && (begin.replayed || isOnnxRun(begin))));
}

/** The pass over the whole dump. Of a run, it reads only the index. */
export class Scan {
  readonly magnitudes = new Magnitudes();
  readonly stepSample = new StepSample();
  readonly failed: Sample<UnendedTask & { error: string; time: number; passedOn: boolean }> = { count: 0, first: [] };
  readonly holes = new Map<string, { -readonly [Key in keyof Gap]: Gap[Key] }>();
  readonly notes = new Set<string>();
  readonly backends: BackendInfo[] = [];
  /** The first of each model, cause and fusion. */
  readonly disagreements = new Map<string, DisagreementEvent & { steps: number }>();
  errors = 0;
  tensors = 0;
  tensorsWithNaN = 0;
  damaged = 0;
  steps: CheckReport['steps'] = null;
  readonly #streams = new Map<StreamInfo | number, StreamScan>();

  /** With a label, it passes over the tensors and tasks that do not have it. */
  constructor(readonly label?: string) {}

  get streams(): StreamScan[] {
    return [...this.#streams.values()];
  }

  of(stream: StreamInfo | null, rank = stream?.rank ?? 0): StreamScan {
    const scan = this.#streams.get(stream ?? rank) ?? new StreamScan(stream);
    this.#streams.set(stream ?? rank, scan);
    return scan;
  }

  add(batch: Batch): void {
    const scan = this.of(batch.stream, batch.rank);
    let row = 0;
    for (const entry of batch.highlights) {
      this.#addRows(scan, batch, row, entry.row);
      this.#addEvent(scan, entry);
      row = entry.row;
    }
    this.#addRows(scan, batch, row, batch.count);
    if (batch.guardedFrom !== undefined) scan.guards.push({ from: batch.guardedFrom, end: scan.next });
    const wanted = this.label === undefined ? batch : underLabel(batch, this.label);
    this.tensors += wanted.count;
    this.magnitudes.add(wanted);
    this.stepSample.add(wanted);
    if (scan.first.NaN) scan.nanSteps.add(wanted);
    for (const { message } of batch.unreadable ?? []) this.#listHole({ cause: 'damaged', count: 1, reason: message });
  }

  /** Takes the damage that reading all values has shown, which includes all that the index showed. */
  replaceDamage(holes: readonly Gap[]): void {
    for (const [key, { cause }] of this.holes) if (cause === 'damaged') this.holes.delete(key);
    this.damaged = 0;
    for (const hole of holes) this.#listHole(hole);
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

  #admit(scan: StreamScan, { label, model, step }: DumpTensor): boolean {
    if (label === this.label) scan.labelledSteps.add(`${model} ${step}`);
    return label === this.label;
  }

  #addRows(scan: StreamScan, batch: Batch, from: number, to: number): void {
    const { steps, sequences, traits } = batch.columns;
    for (let row = from; row < to; row++) {
      if (this.label !== undefined && !this.#admit(scan, batch.tensor(row))) continue;
      if (steps[row] !== scan.step && steps[row] >= 0) this.#enterStep(scan, steps[row]);
      if (traits[row] & TRAIT.nan) {
        this.tensorsWithNaN++;
        scan.lastNaN = sequences[row];
        scan.first.NaN ??= batch.tensor(row);
      }
      if (traits[row] & TRAIT.inf) {
        scan.infs.push(sequences[row]);
        scan.first.Inf ??= batch.tensor(row);
      }
      if (traits[row] & TRAIT.partial) {
        const tensor = batch.tensor(row);
        scan.open.get(tensor.taskId)?.partial.push(tensor);
      }
    }
    if (to > from) scan.next = sequences[to - 1] + 1;
  }

  #addEvent(scan: StreamScan, { event, time }: TimedEvent): void {
    if (this.label !== undefined && !this.#hasLabel(scan, event)) return;
    if (event.kind === 'begin') scan.open.set(event.id, { begin: event, near: scan.next, partial: [] });
    else if (event.kind === 'end') this.#addEnd(scan, event, time);
    else if (event.kind === 'hole') this.#addHole(event);
    else if (event.kind === 'source') this.#addSource(scan, event);
    else if (event.kind === 'backend') this.#addBackend(scan, event);
    else if (event.kind === 'disagreement') this.#addDisagreement(event);
    else if (event.kind === 'note' && this.notes.size < LISTED_REMARKS) this.notes.add(event.message);
  }

  /** What is said of the whole stream holds for every label. */
  #hasLabel({ open, labelledSteps }: StreamScan, event: DumpEvent): boolean {
    if (event.kind === 'begin') return event.label === this.label;
    if (event.kind === 'end') return open.has(event.id);
    return event.kind !== 'disagreement' || labelledSteps.has(`${event.model} ${event.step}`);
  }

  #addEnd(scan: StreamScan, { id, error }: TaskEnd, time: number): void {
    const task = scan.open.get(id);
    scan.open.delete(id);
    if (error === null) return;
    const passedOn = task !== undefined && passesOn(task, error, scan.lastFailed);
    scan.lastFailed = task && { ...task, error };
    this.failed.count++;
    if (!passedOn) this.errors++;
    // Streams are read one after another, so an earlier failure may come later.
    if (task) this.failed.first.push({ ...task, error, time, passedOn });
    this.failed.first.sort((a, b) => a.time - b.time).splice(DESCRIBED_TASKS);
  }

  #addBackend(scan: StreamScan, backend: BackendInfo): void {
    addBackend(this.backends, backend);
    scan.isHalf = backend.half === true;
  }

  #addSource({ sources }: StreamScan, { task, tensor, file, line }: SourceEvent): void {
    sources.set(task === undefined ? `tensor ${tensor}` : `task ${task}`, { file, line });
  }

  #addDisagreement(event: DisagreementEvent): void {
    const key = JSON.stringify([event.model, event.cause, event.fusion?.name]);
    const known = this.disagreements.get(key);
    if (known) known.steps++;
    else if (this.disagreements.size < LISTED_REMARKS || mayBeOptimizer(event))
      this.disagreements.set(key, { ...event, steps: 1 });
  }

  #addHole(hole: Hole): void {
    const { cause, reason, count } = hole;
    const { holes, next, step } = this.of(hole.stream);
    const kind = `${cause} ${isSampling(hole)}`;
    if (!holes.has(kind)) holes.set(kind, { cause, reason, count, sequence: next, step: step ?? 0 });
    this.#listHole(hole);
  }

  #listHole({ cause, reason, count }: Gap): void {
    if (cause === 'damaged') this.damaged++;
    const listed = this.holes.size < LISTED_REMARKS || this.holes.has(`${cause} ${reason}`) ? reason : 'other reasons';
    const total = this.holes.get(`${cause} ${listed}`);
    if (!total) this.holes.set(`${cause} ${listed}`, { cause, reason: listed, count });
    else if (count !== null) total.count = (total.count ?? 0) + count;
  }
}
