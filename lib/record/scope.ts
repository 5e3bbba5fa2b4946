import { MAX_DETAILS_BYTES, ROLES } from '../layout.js';
import { EAGER_MODEL } from '../native/format.js';
import type { Disagreement } from '../replayed.js';
import type { TensorLike } from '../tensor/tensor.js';
import { viewOf } from '../tensor/view.js';
import { SequencesByName } from './edges.js';
import { currentLabel } from './label.js';
import { FILTERED, fitsIn } from './names.js';
import type { Recorder, RecordOptions, Task, TaskOptions, Watch } from './recorder.js';
import type { Recording } from './recording.js';
import type { Site } from './sink.js';
import { IGNORED_TASK, OpenTask } from './task.js';

const VALUE = ROLES.indexOf('value');

/** Records into one step: a model's, or the program's own. */
export class Scope implements Recorder, Site {
  readonly taskId = 0;
  readonly task = '';
  readonly watch: Watch | undefined = undefined;
  /** What `reads` refers to. Each run of a model has its own, whatever other runs record meanwhile. */
  names = new SequencesByName();
  /** Undefined if nothing is recorded here. */
  readonly #recording: Recording | undefined;
  readonly #onEnd: (() => void) | undefined;
  /** Undefined outside a model, where one step may serve many requests. */
  readonly #label: string | undefined;

  constructor(
    readonly step: number,
    readonly model: string,
    recording?: Recording,
    onEnd?: () => void,
  ) {
    this.#recording = recording;
    this.#onEnd = onEnd;
    this.#label = model === '' || model === EAGER_MODEL ? undefined : currentLabel();
  }

  get label(): string {
    return this.#label ?? currentLabel();
  }

  /** Whether it lies outside any model, in a program that has not called `nextStep`. It may then never end. */
  get isOpenEnded(): boolean {
    return !this.isOfModel && (this.step === 0 || this.hasOwnCount);
  }

  get isOfModel(): boolean {
    return this.#label !== undefined;
  }

  /** Whether its number comes from its model's own count of steps, and not from the program's `nextStep`. */
  get hasOwnCount(): boolean {
    return this.#onEnd !== undefined;
  }

  get sampled(): boolean {
    return this.#recording?.isOpen ?? false;
  }

  record(name: string, tensor: TensorLike, options?: RecordOptions): boolean {
    const recording = this.#recording;
    if (!recording?.isOpen) return false;
    const flags = recording.flagsOfRecord(name, options);
    if (flags === FILTERED) return false;
    const sequence = recording.store(name, viewOf(tensor, name), this, this, VALUE, flags);
    this.names.set(name, sequence);
    // Inside a model's step this is a weight, which is recorded in the middle of a replay.
    recording.exitOnNaN?.afterCall(this.model !== '');
    return sequence !== undefined;
  }

  beginTask(name: string, options: TaskOptions = {}): Task {
    return this.#recording?.isOpen ? new OpenTask(this.#recording, this, name, options) : IGNORED_TASK;
  }

  wants(name: string): boolean {
    return this.#recording?.isOpen ? this.#recording.wants(name) : false;
  }

  disagree(disagreement: Disagreement): void {
    const { count, cause } = disagreement;
    let json = JSON.stringify({ ...disagreement, step: this.step, model: this.model });
    if (!fitsIn(json, MAX_DETAILS_BYTES))
      json = JSON.stringify({ outputs: [], count, cause, step: this.step, model: null });
    this.#recording?.stream.remarkInJson('disagreement', json);
  }

  /** Called when the step is over or the collector closes. Only a watched step has anything to do then. */
  settle(_ending?: { error: string | undefined }): void {}

  end(): void {
    this.#recording?.exitOnNaN?.afterStep(this);
    this.#onEnd?.();
  }
}
