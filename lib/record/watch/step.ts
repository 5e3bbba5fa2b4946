import { ONNX_RUN } from '../../native/nan-use.js';
import type { TensorLike } from '../../tensor/tensor.js';
import { viewOf } from '../../tensor/view.js';
import { CallSite } from '../call-site.js';
import { underLabel } from '../label.js';
import { FILTERED } from '../names.js';
import type { Named, NamedTensor, RecordOptions, Task, TaskOptions, Watch } from '../recorder.js';
import type { Recording } from '../recording.js';
import { Scope } from '../scope.js';
import { OpenTask } from '../task.js';
import { TaskCall } from '../task-call.js';
import { Backlog } from './backlog.js';
import type { Counted } from './counts.js';
import { describeFault, faultIn, floatStats, WANTED } from './fault.js';
import { HeldTask, HeldTensor } from './held.js';
import { type FaultKind, WatchedTask } from './task.js';
import type { Watcher } from './watcher.js';

/** A step outside any model may never end, so what follows its fault is recorded only up to these. */
const TAIL_TENSORS = 2 ** 14;
const TAIL_BYTES = 2 ** 28;
/** The tail of a step that `nextStep` began is this many times as long. It needs a bound too, as that may be the last call. */
const LONGER_TAIL = 8;

/** A step at level `watch`. Until it is kept, what is recorded into it waits in a backlog. */
export class WatchedStep extends Scope implements Watch {
  override readonly watch: Watch = this;
  readonly #recording: Recording;
  readonly #watcher: Watcher;
  #backlog: Backlog | undefined;
  #counted: Counted | undefined;
  #isWrong = false;
  #hasEnded = false;
  /** The calls whose faults were not kept, by kind. What the step computes from one is no new origin. */
  #passedOver: Partial<Record<FaultKind, string>> | undefined;
  #symptom: string | undefined;
  #beforeEnd: (() => void) | undefined;
  /** The stream's counts up to which the step is recorded. Undefined while it is not. */
  #keptUntil: { tensors: number; bytes: number } | undefined;

  constructor(
    step: number,
    model: string,
    recording: Recording,
    watcher: Watcher,
    private readonly count: () => Counted,
    onEnd?: () => void,
  ) {
    super(step, model, recording, onEnd);
    this.#recording = recording;
    this.#watcher = watcher;
    // The program's own step counts only if something is recorded in it.
    if (model !== '') this.#count();
  }

  get isKept(): boolean {
    const until = this.#keptUntil;
    const { stream } = this.#recording;
    if (!until || (stream.recorded < until.tensors && stream.recordedBytes < until.bytes)) return until !== undefined;
    this.#recording.remarkOnce('note', 'a step that went wrong went on for long, so its later part was only watched');
    this.#keptUntil = undefined;
    return false;
  }

  get hasOpenTask(): boolean {
    return this.#backlog?.hasOpenTask ?? false;
  }

  get hasCondition(): boolean {
    return this.#watcher.hasCondition;
  }

  override record(name: string, tensor: TensorLike, options?: RecordOptions): boolean {
    const recording = this.#recording;
    if (!recording.isOpen || this.isKept) return super.record(name, tensor, options);
    const flags = recording.flagsOfRecord(name, options);
    if (flags === FILTERED) return false;
    const view = viewOf(tensor, name);
    const backlog = this.#backlogFor(name);
    const fault = faultIn([[name, tensor]], () => []);
    let isTaken = false;
    if (fault && this.keepForCall(fault.kind, name, describeFault(fault))) {
      isTaken = super.record(name, tensor, options);
      if (isTaken) recording.locate({ tensor: recording.stream.recorded - 1 }, this.callSite());
    } else if (fault?.kind !== 'NaN') {
      const tensors = [new HeldTensor(recording, this, 'value', { name, tensor, view, flags })];
      const mark = options?.mark;
      const repeat = ([[, copy]]: NamedTensor[]): void => void super.record(name, copy, { mark });
      backlog.add({ label: this.label, tensors, repeat }, []);
      isTaken = true;
    }
    this.afterCall();
    return isTaken;
  }

  override beginTask(name: string, options: TaskOptions = {}): Task {
    const recording = this.#recording;
    if (!recording.isOpen) return super.beginTask(name, options);
    if (!this.isKept) return new WatchedTask(recording, this.#watcher, this, this.#backlogFor(name), name, options);
    // The stack of a replay is not the program's.
    if (options?.replayed || options?.op === ONNX_RUN || options?.source) return super.beginTask(name, options);
    // The step may have been kept for an Inf or an error, and the NaN that follows needs a line too.
    const task: Task = new OpenTask(recording, this, name, options, (output) => {
      if (floatStats(output)?.nan) task.locate(this.callSite());
    });
    return task;
  }

  override end(): void {
    this.settle();
    super.end();
  }

  hold(name: string, options: TaskOptions): HeldTask {
    const { call, inputs } = TaskCall.check(this.#recording, this, name, options);
    return new HeldTask(this.#recording, call, inputs);
  }

  isWanted(outputs: Named, inputs: Named): boolean {
    return this.#watcher.isWanted(outputs, inputs);
  }

  skipResult(reason: string): void {
    this.#recording.remarkOnce('skip', reason);
  }

  mayInvestigate(symptom: string): boolean {
    this.#symptom = symptom;
    return this.#watcher.mayInvestigate(this, this.#countAsWrong(), symptom);
  }

  /** With `isOfAll`, the cause is in no one request, so the calls under every label are kept. */
  keep(origin: string, why: string, isOfAll = false): boolean {
    if (this.isKept) return true;
    const counted = this.#countAsWrong();
    if (!this.#recording.isOpen || !this.#watcher.admit(this, counted, origin, why, this.#symptom)) return false;
    this.#keptUntil = { tensors: Infinity, bytes: Infinity };
    if (this.#backlog?.hasOverflowed) {
      this.#recording.remarkOnce(
        'note',
        'the healthy start of a long step was not kept, as bufferBytes had no room for it',
      );
    }
    this.#backlog?.repeat(isOfAll ? undefined : this.label);
    const { recorded, recordedBytes } = this.#recording.stream;
    const times = this.isOfModel ? Infinity : this.isOpenEnded ? 1 : LONGER_TAIL;
    this.#keptUntil = { tensors: recorded + times * TAIL_TENSORS, bytes: recordedBytes + times * TAIL_BYTES };
    return true;
  }

  hasRoomFor(origin: string): boolean {
    return this.#watcher.hasRoomFor(this, origin);
  }

  beginKeptTask(name: string, options: TaskOptions): Task {
    return super.beginTask(name, options);
  }

  beforeEnd(settle: (() => void) | undefined): void {
    this.#beforeEnd = settle;
    if (settle) this.#watcher.backlogged.add(this);
    else if (!this.#backlog?.calls.size) this.#watcher.backlogged.delete(this);
  }

  /** `keep`, for a fault in a call of `record` or `beginTask`. An Inf that is passed over, such as a mask, hides no NaN. */
  keepForCall(kind: FaultKind, name: string, why: string): boolean {
    if (this.#passedOver?.NaN || this.#passedOver?.[kind]) return false;
    if (this.keep(`${kind} ${name}`, why)) return true;
    this.#passedOver = { ...this.#passedOver, [kind]: name };
    return false;
  }

  /** The stack of the program's call, which may have waited for a read-back. */
  callSite(): CallSite {
    return this.#recording.queue.callSite ?? new CallSite();
  }

  /** A task may outlast its step, which is then settled when the last one ends. */
  afterCall(): void {
    if (this.#hasEnded) this.settle();
  }

  /** Lets go of the backlog, unless `when` wants it. With an ending, the collector is closing, and `error` says why. */
  override settle(ending?: { error: string | undefined }): void {
    const beforeEnd = this.#beforeEnd;
    this.#beforeEnd = undefined;
    beforeEnd?.();
    const backlog = this.#backlog;
    const { hasOpenTask } = this;
    this.#hasEnded = true;
    if (hasOpenTask && !ending) return;
    const calls = [...(backlog?.calls ?? [])];
    const error = ending?.error ?? (hasOpenTask ? 'a task never ended' : undefined);
    const copies = (isInput: boolean): Named =>
      Object.fromEntries(
        calls
          .flatMap(({ tensors }) => tensors)
          .filter(({ role }) => (role === 'input') === isInput)
          .map((tensor) => [tensor.name, tensor.read()]),
      );
    const keep = (origin: string, why: string): void => {
      const [{ label }] = calls;
      underLabel(calls.every((call) => call.label === label) ? label : '', () => this.keep(origin, why, true));
    };
    if (calls.length > 0 && error !== undefined) keep('ending', error);
    else if (calls.length > 0 && this.hasCondition && !this.#isWrong && this.isWanted(copies(false), copies(true)))
      keep('when', WANTED);
    backlog?.dropFinished();
    if (!backlog?.calls.size) this.#watcher.backlogged.delete(this);
  }

  #backlogFor(name: string): Backlog {
    // A step that may never end can be a loop, which begins afresh when it comes to such a call again.
    if (this.#passedOver && this.isOpenEnded && Object.values(this.#passedOver).includes(name))
      this.#passedOver = undefined;
    this.#count();
    this.#backlog ??= new Backlog(this.#watcher.mostHeldBytes);
    this.#watcher.backlogged.add(this);
    return this.#backlog;
  }

  #count(): Counted {
    this.#counted ??= this.count();
    return this.#counted;
  }

  #countAsWrong(): Counted {
    this.#isWrong = true;
    this.#watcher.counts.markWrong(this.#count());
    return this.#count();
  }
}
