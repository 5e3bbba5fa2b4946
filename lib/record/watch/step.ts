import type { TensorLike } from '../../tensor/tensor.js';
import { viewOf } from '../../tensor/view.js';
import { CallSite } from '../call-site.js';
import { FILTERED } from '../names.js';
import type { NamedTensor, RecordOptions, Task, TaskOptions } from '../recorder.js';
import type { Recording } from '../recording.js';
import { Scope } from '../scope.js';
import { TaskCall } from '../task-call.js';
import { Backlog } from './backlog.js';
import { describeFault, faultIn, WANTED } from './fault.js';
import { HeldTask, HeldTensor } from './held.js';
import { WatchedTask } from './task.js';
import type { Named, Watch } from './watch.js';
import type { Watcher } from './watcher.js';

/** A step outside any model may never end, so what follows its fault is recorded only up to these. */
const TAIL_TENSORS = 2 ** 14;
const TAIL_BYTES = 2 ** 28;

/** A step at level `watch`. Until it is kept, what is recorded into it waits in a backlog. */
export class WatchedStep extends Scope implements Watch {
  override readonly watch: Watch = this;
  readonly #recording: Recording;
  readonly #watcher: Watcher;
  #backlog: Backlog | undefined;
  #isWrong = false;
  #wasKept = false;
  /** Set by a fault that was not kept. What the step computes from it is no new origin. */
  #isSpoilt = false;
  #symptom: string | undefined;
  #beforeEnd: (() => void) | undefined;
  /** The stream's counts up to which the step is recorded. Undefined while it is not. */
  #keptUntil: { tensors: number; bytes: number } | undefined;

  constructor(step: number, model: string, recording: Recording, watcher: Watcher, onEnd?: () => void) {
    super(step, model, recording, onEnd);
    this.#recording = recording;
    this.#watcher = watcher;
  }

  get isKept(): boolean {
    const until = this.#keptUntil;
    const { stream } = this.#recording;
    if (!until || (stream.recorded < until.tensors && stream.recordedBytes < until.bytes)) return until !== undefined;
    this.#recording.remarkOnce('note', 'a step that went wrong went on for long, so its later part was only watched');
    this.#keptUntil = undefined;
    return false;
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
    const backlog = this.#openBacklog();
    const fault = faultIn([[name, tensor]], () => []);
    if (fault) {
      const isTaken =
        this.keepForCall(`${fault.kind} ${name}`, describeFault(fault)) && super.record(name, tensor, options);
      if (isTaken)
        recording.locate({ tensor: recording.stream.recorded - 1 }, recording.queue.callSite ?? new CallSite());
      return isTaken;
    }
    const tensors = [new HeldTensor(recording, this, 'value', { name, tensor, view, flags })];
    const mark = options?.mark;
    const repeat = ([[, copy]]: NamedTensor[]): void => void super.record(name, copy, { mark });
    backlog.add({ label: this.label, tensors, repeat }, []);
    return true;
  }

  override beginTask(name: string, options: TaskOptions = {}): Task {
    if (!this.#recording.isOpen || this.isKept) return super.beginTask(name, options);
    return new WatchedTask(this.#recording, this, this.#openBacklog(), name, options);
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

  mayInvestigate(symptom: string): boolean {
    this.#countAsWrong();
    this.#symptom = `${this.model}\0${symptom}`;
    return this.#watcher.mayInvestigate(this.#symptom);
  }

  keep(origin: string, why: string): boolean {
    if (this.isKept) return true;
    this.#countAsWrong();
    if (!this.#recording.isOpen || !this.#watcher.admit(this, origin, why, this.#symptom)) return false;
    if (!this.#wasKept) this.#recording.stream.countStep('kept');
    this.#wasKept = true;
    this.#keptUntil = { tensors: Infinity, bytes: Infinity };
    if (this.#backlog?.hasOverflowed) {
      this.#recording.remarkOnce(
        'note',
        'the healthy start of a long step was not kept, as bufferBytes had no room for it',
      );
    }
    this.#backlog?.repeat(this.label);
    const { recorded, recordedBytes } = this.#recording.stream;
    if (this.isOpenEnded) this.#keptUntil = { tensors: recorded + TAIL_TENSORS, bytes: recordedBytes + TAIL_BYTES };
    return true;
  }

  hasRoomFor(origin: string): boolean {
    return this.#watcher.hasRoomFor(this.model, origin);
  }

  resume(): void {
    if (this.isOpenEnded) this.#keptUntil = undefined;
  }

  beginKeptTask(name: string, options: TaskOptions): Task {
    return super.beginTask(name, options);
  }

  beforeEnd(settle: (() => void) | undefined): void {
    this.#beforeEnd = settle;
    if (settle) this.#watcher.backlogged.add(this);
    else if (!this.#backlog?.calls.size) this.#watcher.backlogged.delete(this);
  }

  /** The same for a fault in a call of `record` or `beginTask`. */
  keepForCall(origin: string, why: string): boolean {
    const isKept = !this.#isSpoilt && this.keep(origin, why);
    this.#isSpoilt = !isKept && !this.isOpenEnded;
    return isKept;
  }

  /** Lets go of the backlog, unless `when` wants it. With an ending, the collector is closing, and `error` says why. */
  override settle(ending?: { error: string | undefined }): void {
    const beforeEnd = this.#beforeEnd;
    this.#beforeEnd = undefined;
    beforeEnd?.();
    const backlog = this.#backlog;
    const calls = [...(backlog?.calls ?? [])];
    const error = ending?.error ?? (ending && calls.some(({ isOpen }) => isOpen) ? 'a task never ended' : undefined);
    const copies = (isInput: boolean): Named =>
      Object.fromEntries(
        calls
          .flatMap(({ tensors }) => tensors)
          .filter(({ role }) => (role === 'input') === isInput)
          .map((tensor) => [tensor.name, tensor.read()]),
      );
    if (calls.length > 0 && error !== undefined) this.keep('ending', error);
    else if (calls.length > 0 && this.hasCondition && this.isWanted(copies(false), copies(true)))
      this.keep('when', WANTED);
    for (const call of calls) if (!call.isOpen) backlog?.drop(call);
    if (!backlog?.calls.size) this.#watcher.backlogged.delete(this);
  }

  #openBacklog(): Backlog {
    if (!this.#backlog && this.model === '') this.#watcher.countStep('', this.step);
    this.#backlog ??= new Backlog(this.#watcher.mostHeldBytes);
    this.#watcher.backlogged.add(this);
    return this.#backlog;
  }

  #countAsWrong(): void {
    if (!this.#isWrong) this.#watcher.countWrongStep();
    this.#isWrong = true;
  }
}
