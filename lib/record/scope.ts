import { checkKeys } from '../errors.js';
import { ROLES } from '../native/format.js';
import type { TensorLike } from '../tensor/tensor.js';
import { viewOf } from '../tensor/view.js';
import { FILTERED } from './names.js';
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

  get sampled(): boolean {
    return this.#recording?.isOpen ?? false;
  }

  record(name: string, tensor: TensorLike, options?: RecordOptions): boolean {
    const recording = this.#recording;
    if (!recording?.isOpen) return false;
    if (options) checkKeys('ARGUMENT', 'option of record', options, OPTIONS);
    const flags = recording.flagsOf(name, options?.mark);
    if (flags === FILTERED) return false;
    const taken = recording.stream.record(name, viewOf(tensor, name), this, VALUE, flags);
    recording.afterRecording();
    return taken;
  }

  beginTask(name: string, options: TaskOptions = {}): Task {
    return this.#recording?.isOpen ? new OpenTask(this.#recording, this, name, options) : IGNORED_TASK;
  }

  wants(name: string): boolean {
    return this.#recording?.isOpen ? this.#recording.flagsOf(name, false) !== FILTERED : false;
  }

  end(): void {
    this.#onEnd?.();
  }
}
