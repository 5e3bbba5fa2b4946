import { checkKeys } from '../errors.js';
import { MAX_DETAILS_BYTES, ROLES } from '../layout.js';
import type { Disagreement } from '../replayed.js';
import type { TensorLike } from '../tensor/tensor.js';
import { viewOf } from '../tensor/view.js';
import { Names } from './edges.js';
import { FILTERED, fitsIn } from './names.js';
import type { RecordOptions, Step, Task, TaskOptions } from './recorder.js';
import type { Recording } from './recording.js';
import type { Site } from './stream.js';
import { IGNORED_TASK, OpenTask } from './task.js';

const VALUE = ROLES.indexOf('value');

const OPTIONS: readonly (keyof RecordOptions)[] = ['mark'];

/** Records into one step: a model's, or the program's own. */
export class Scope implements Step, Site {
  readonly taskId = 0;
  readonly task = '';
  /** What `reads` refers to. Each run of a model has its own, whatever other runs record meanwhile. */
  names = new Names();
  /** Undefined if nothing is recorded here. */
  readonly #recording: Recording | undefined;
  readonly #onEnd: (() => void) | undefined;

  constructor(
    readonly step: number,
    readonly model: string,
    recording?: Recording,
    onEnd?: () => void,
  ) {
    this.#recording = recording;
    this.#onEnd = onEnd;
  }

  get index(): number {
    return this.step;
  }

  /** Whether its number is of its model's own count, which only such a step's end can reach. */
  get hasOwnCount(): boolean {
    return this.#onEnd !== undefined;
  }

  get sampled(): boolean {
    return this.#recording?.isOpen ?? false;
  }

  record(name: string, tensor: TensorLike, options?: RecordOptions): boolean {
    const recording = this.#recording;
    if (!recording?.isOpen) return false;
    if (options) checkKeys('ARGUMENT', 'option of record', options, OPTIONS);
    const flags = recording.flagsOf(name, options?.mark);
    if (flags === FILTERED) return false;
    const { stream } = recording;
    const taken = stream.record(name, viewOf(tensor, name), this, VALUE, flags);
    const sequence = taken ? stream.recorded - 1 : undefined;
    this.names.set(name, sequence);
    if (stream.sawNaN) recording.nanWatch.add(name, sequence, this);
    // A weight is recorded in the middle of a replay.
    recording.nanWatch.afterCall(this.model !== '');
    return taken;
  }

  beginTask(name: string, options: TaskOptions = {}): Task {
    return this.#recording?.isOpen ? new OpenTask(this.#recording, this, name, options) : IGNORED_TASK;
  }

  wants(name: string): boolean {
    return this.#recording?.isOpen ? this.#recording.flagsOf(name, false) !== FILTERED : false;
  }

  disagree(disagreement: Disagreement): void {
    const { count, cause } = disagreement;
    const whole = JSON.stringify({ ...disagreement, step: this.step, model: this.model });
    const brief = JSON.stringify({ outputs: [], count, cause, step: this.step, model: null });
    this.#recording?.stream.disagree(fitsIn(whole, MAX_DETAILS_BYTES) ? whole : brief);
  }

  end(): void {
    this.#recording?.nanWatch.afterStep(this);
    this.#onEnd?.();
  }
}
