import type { BackendInfo } from '../backend.js';
import { unexpected } from '../errors.js';
import { EAGER_MODEL } from '../native/format.js';
import type { TensorLike } from '../tensor/tensor.js';
import { currentLabel } from './label.js';
import { checkName } from './names.js';
import type { CollectorOptions } from './options.js';
import { OrderedStep } from './ordered-step.js';
import type { Recorder, RecordOptions, Step, StepSource, Task, TaskOptions } from './recorder.js';
import type { Recording } from './recording.js';
import { describeSampling, stepSampler } from './sampling.js';
import { Scope } from './scope.js';
import { spanOf } from './span.js';
import { Requests } from './watch/requests.js';
import { WatchedStep } from './watch/step.js';

/** The part of a collector that is the same in Node and in a page: it counts and samples steps, and records into them. */
export class Steps implements Recorder, StepSource {
  /** Undefined at level `off`. */
  readonly #recording: Recording | undefined;
  readonly #isSampled: (step: number) => boolean;
  readonly #sampling: string;
  readonly #lastStep: number;
  readonly #stepsOfModel = new Map<string, number>();
  #own: OrderedStep;
  /** Stands in for the program's step 0 at level `watch`. */
  #requests: Requests | undefined;

  /** @internal */
  constructor(options: CollectorOptions, recording: Recording | undefined) {
    this.#recording = recording;
    this.#isSampled = stepSampler(options);
    this.#sampling = describeSampling(options);
    this.#lastStep = options.exitAfterStep ?? Infinity;
    this.#own = this.#stepOf(0, '');
    if (this.#own.watch) this.#requests = new Requests(() => this.#stepOf(0, ''));
  }

  /** The program's own step: how many times it has called `nextStep`. */
  get step(): number {
    return this.#own.index;
  }

  /** @internal */
  get isWatching(): boolean {
    return this.#recording?.watcher !== undefined;
  }

  record(name: string, tensor: TensorLike, options?: RecordOptions): boolean {
    return (this.#requests?.stepFor(name) ?? this.#own).record(name, tensor, options);
  }

  beginTask(name: string, options?: TaskOptions): Task {
    return (this.#requests?.stepFor(name) ?? this.#own).beginTask(name, options);
  }

  wants(name: string): boolean {
    return this.#own.wants(name);
  }

  /** Ends a step and returns the number of the next. From the first call on, models take this count for their own. */
  nextStep(): number {
    const ended = this.#own;
    this.#requests?.end();
    this.#requests = undefined;
    ended.inTurn(() => {
      ended.scope.settle();
      this.#recording?.exitOnNaN?.afterEagerStep();
      this.#afterStep(ended.index);
    });
    this.#own = this.#stepOf(ended.index + 1, '');
    // A task may read what an earlier step recorded, unless a step that was not recorded may have replaced it.
    if (this.#own.sampled && !this.#own.watch) this.#own.scope.names = ended.scope.names;
    return this.step;
  }

  beginStep(model: string): Step {
    if (model !== '') checkName(model, 'name of a model');
    if (this.step > 0 || !this.#recording) return this.#stepOf(this.step, model);
    const step = this.#stepsOfModel.get(model) ?? 0;
    this.#stepsOfModel.set(model, step + 1);
    return this.#stepOf(step, model, () => this.step === 0 && this.#afterStep(step));
  }

  /** @internal The model's next step gets this number. */
  countFrom(model: string, step: number): void {
    this.#stepsOfModel.set(model, step);
  }

  skip(reason: string, count = 1): void {
    if (!Number.isSafeInteger(count) || count < 0) throw unexpected('ARGUMENT', 'count', 'a whole number', count);
    if (count > 0) this.#recording?.stream.remark('skip', String(reason), count);
  }

  note(message: string): void {
    this.#recording?.remarkOnce('note', String(message));
  }

  /** @internal */
  nameBackend(backend: BackendInfo): void {
    this.#recording?.nameBackend(backend);
  }

  /** @internal */
  hasPutOut(handle: object, storage: object | undefined): boolean {
    return this.#recording?.producers.hasPutOut(handle, storage) ?? false;
  }

  #stepOf(step: number, model: string, onEnd?: () => void): OrderedStep {
    return new OrderedStep(this.#scopeOf(step, model, onEnd), this.#recording);
  }

  #scopeOf(step: number, model: string, onEnd?: () => void): Scope {
    const recording = this.#recording;
    if (!this.#isSampled(step)) {
      recording?.remarkOnce('filter', this.#sampling);
      return new Scope(step, model, undefined, onEnd);
    }
    if (!recording?.watcher || !recording.isOpen) return new Scope(step, model, recording, onEnd);
    const { watcher } = recording;
    const isOfModel = model !== '' && model !== EAGER_MODEL;
    // Step 0 of the program's lasts for ever unless it calls `nextStep`, so there each request counts.
    const isRequest = step === 0 || onEnd !== undefined;
    const label = currentLabel();
    const span = isRequest && !isOfModel ? spanOf(label) : undefined;
    const count = () => watcher.counts.add(isRequest ? label : step, isOfModel, span);
    return new WatchedStep(step, model, recording, watcher, count, onEnd);
  }

  #afterStep(step: number): void {
    if (this.#recording?.isOpen && step >= this.#lastStep) this.#recording.stopAfterStep(`ended after step ${step}`);
  }
}
