import { messageOf, unexpected } from '../errors.js';
import type { TensorLike } from '../tensor/tensor.js';
import { checkName } from './names.js';
import { type CollectorOptions, checkedOptions } from './options.js';
import { place, type Supervision } from './placement.js';
import type { Recorder, RecordOptions, Step, StepSource, Task, TaskOptions } from './recorder.js';
import { Recording } from './recording.js';
import { describeSampling, stepSampler } from './sampling.js';
import { Scope } from './scope.js';
import { STOPS } from './stop.js';
import type { Ending, Summary } from './stream.js';
import { WatchedStep } from './watch/step.js';

const COMPLETE: Ending = { status: 'complete' };
const ENDINGS: readonly unknown[] = ['complete', 'aborted', 'killed'];

/** Records tensors into a dump. Whatever `record` has taken survives any death of the process. */
export class TensorDumpCollector implements Recorder, StepSource, Disposable, AsyncDisposable {
  /** The run's folder. At level `off` it is never made. */
  readonly path: string;
  readonly #options: CollectorOptions;
  /** Undefined at level `off`. */
  readonly #recording: Recording | undefined;
  readonly #isSampled: (step: number) => boolean;
  readonly #sampling: string;
  readonly #stepsOfModel = new Map<string, number>();
  #scope: Scope;
  #unrecorded: Summary | undefined;

  constructor(options?: CollectorOptions);
  /** @internal */
  constructor(options: CollectorOptions, supervision: Supervision);
  constructor(options: CollectorOptions = {}, supervision: Supervision = {}) {
    this.#options = checkedOptions(options);
    const placement = place(this.#options, supervision);
    this.path = placement.runFolder;
    this.#isSampled = stepSampler(this.#options);
    this.#sampling = describeSampling(this.#options);
    this.#recording = this.#options.level === 'off' ? undefined : new Recording(this.#options, placement);
    this.#scope = this.#scopeOf(0, '');

    const { signal } = this.#options;
    if (signal?.aborted) this.#onAbort();
    else signal?.addEventListener('abort', this.#onAbort);
  }

  /** The program's own step: how many times it has called `nextStep`. */
  get step(): number {
    return this.#scope.index;
  }

  record(name: string, tensor: TensorLike, options?: RecordOptions): boolean {
    return this.#scope.record(name, tensor, options);
  }

  beginTask(name: string, options?: TaskOptions): Task {
    return this.#scope.beginTask(name, options);
  }

  wants(name: string): boolean {
    return this.#scope.wants(name);
  }

  /** Ends a step and returns the number of the next. From the first call on, models take this count for their own. */
  nextStep(): number {
    this.#scope.settle();
    this.#recording?.exitOnNaN.afterEagerStep();
    this.#afterStep(this.step);
    const { names } = this.#scope;
    this.#scope = this.#scopeOf(this.step + 1, '');
    // A task may read what an earlier step recorded, unless a step that was not recorded may have replaced it.
    if (this.#scope.sampled && !this.#scope.watch) this.#scope.names = names;
    return this.step;
  }

  beginStep(model: string): Step {
    if (model !== '') checkName(model, 'name of a model');
    if (this.step > 0 || !this.#recording) return this.#scopeOf(this.step, model);
    const step = this.#stepsOfModel.get(model) ?? 0;
    this.#stepsOfModel.set(model, step + 1);
    return this.#scopeOf(step, model, () => this.step === 0 && this.#afterStep(step));
  }

  skip(reason: string, count = 1): void {
    if (!Number.isSafeInteger(count) || count < 0) throw unexpected('ARGUMENT', 'count', 'a whole number', count);
    if (count > 0) this.#recording?.stream.remark('skip', String(reason), count);
  }

  note(message: string): void {
    this.#recording?.remarkOnce('note', String(message));
  }

  /** @internal */
  hasPutOut(handle: object, storage: object | undefined): boolean {
    return this.#recording?.producers.hasPutOut(handle, storage) ?? false;
  }

  /** Syncs all that was recorded to the device, so that it survives a loss of power too. */
  async flush(): Promise<void> {
    await this.#recording?.stream.flush();
  }

  /** Writes what is left and joins the threads. The first call's ending counts, and every call gets one summary. */
  async finalize(ending: Ending = COMPLETE): Promise<Summary> {
    this.#close(ending);
    await this.#recording?.stream.drained();
    return this.finalizeSync();
  }

  finalizeSync(ending: Ending = COMPLETE): Summary {
    this.#close(ending);
    return this.#recording ? this.#recording.stream.join() : (this.#unrecorded as Summary);
  }

  /** @internal Has the run removed, without waiting for it. The threads are still to be joined by `finalizeSync`. */
  discard(): void {
    this.#close({ status: 'complete', discarded: true });
  }

  [Symbol.dispose](): void {
    this.finalizeSync();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.finalize();
  }

  #close(ending: Ending): void {
    if (!ENDINGS.includes(ending?.status) || !['string', 'undefined'].includes(typeof ending.reason)) {
      throw unexpected('ARGUMENT', 'ending', "{ status: 'complete' or 'aborted', reason?: string }", ending);
    }
    this.#options.signal?.removeEventListener('abort', this.#onAbort);
    if (ending.status === 'complete') this.#recording?.exitOnNaN.atEnd();
    this.#recording?.close(ending);
    this.#unrecorded ??= { path: this.path, status: ending.status, recorded: 0, dropped: 0, overwritten: 0 };
  }

  readonly #onAbort = (): void => {
    void this.finalize({ status: 'aborted', reason: `cancelled: ${messageOf(this.#options.signal?.reason)}` });
  };

  #scopeOf(step: number, model: string, onEnd?: () => void): Scope {
    const recording = this.#recording;
    if (!this.#isSampled(step)) {
      recording?.remarkOnce('filter', this.#sampling);
      return new Scope(step, model, undefined, onEnd);
    }
    if (!recording?.watcher || !recording.isOpen) return new Scope(step, model, recording, onEnd);
    // The program's own step counts only if something is recorded in it.
    if (model !== '') recording.watcher.countStep(model, this.step);
    return new WatchedStep(step, model, recording, recording.watcher, onEnd);
  }

  #afterStep(step: number): void {
    if (!this.#recording?.isOpen || step < (this.#options.exitAfterStep ?? Infinity)) return;
    this.#recording.stop(STOPS.step, `ended after step ${step}`);
  }
}
