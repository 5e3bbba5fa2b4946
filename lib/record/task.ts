import { checkKeys, messageOf, unexpected } from '../errors.js';
import { FLAG } from '../native/collector.js';
import { ROLES } from '../native/format.js';
import type { TensorLike } from '../tensor/tensor.js';
import { viewOf } from '../tensor/view.js';
import { type Argument, HeldOutput } from './held-outputs.js';
import { checkName, FILTERED } from './names.js';
import type { NamedTensor, Task, TaskOptions, Tensors } from './recorder.js';
import type { Recording } from './recording.js';
import type { Site } from './stream.js';
import { detailsOf } from './task-details.js';

const INPUT = ROLES.indexOf('input');
const OUTPUT = ROLES.indexOf('output');

export const IGNORED_TASK: Task = Object.freeze({ end() {}, fail() {} });

const OPTIONS: readonly (keyof TaskOptions)[] = ['inputs', 'outputs', 'scalars', 'op', 'reads', 'phase', 'mark'];

const NONE: readonly never[] = [];

const isPairs = (tensors: Tensors): tensors is readonly NamedTensor[] =>
  Array.isArray(tensors) && Array.isArray(tensors[0]);

export class OpenTask implements Task {
  readonly #recording: Recording;
  readonly #site: Site;
  readonly #marked: boolean | undefined;
  readonly #token: number;
  #held: readonly HeldOutput[] = NONE;
  #isOver = false;

  /** Checks every argument before it records any. */
  constructor(recording: Recording, within: Site, name: string, options: TaskOptions) {
    checkName(name, 'name of a task');
    if (typeof options !== 'object' || options === null) {
      throw unexpected('ARGUMENT', 'options of beginTask', 'an object', options);
    }
    checkKeys('ARGUMENT', 'option of beginTask', options, OPTIONS);
    this.#recording = recording;
    this.#site = { step: within.step, model: within.model, taskId: recording.newTaskId(), task: name };
    this.#marked = options.mark;
    const details = detailsOf(name, options);
    const inputs = this.#arguments(options.inputs, 'inputs');
    const outputs = this.#arguments(options.outputs, 'outputs');

    const { stream } = recording;
    this.#token = stream.beginTask(this.#site, details);
    recording.countOpenTasks(1);
    for (const { name, view, flags } of inputs) stream.record(name, view, this.#site, INPUT, flags);
    if (outputs.length > 0) {
      this.#held = outputs.map((output) => new HeldOutput(stream, output));
      recording.awaitOutputs(this);
    }
    recording.afterRecording();
  }

  end(outputs?: Tensors): void {
    if (this.#isOver || !this.#recording.isOpen) return;
    if (outputs === undefined) this.#recordHeld(0);
    for (const { name, view, flags } of this.#arguments(outputs, 'outputs')) {
      this.#recording.stream.record(name, view, this.#site, OUTPUT, flags);
    }
    this.#close(undefined);
  }

  fail(error: unknown): void {
    if (this.#isOver || !this.#recording.isOpen) return;
    this.recordPartialOutputs();
    this.#close(messageOf(error));
  }

  recordPartialOutputs(): void {
    this.#recordHeld(FLAG.partial);
  }

  releaseOutputs(): void {
    for (const output of this.#takeHeld()) output.release();
  }

  #takeHeld(): readonly HeldOutput[] {
    const held = this.#held;
    if (held.length > 0) this.#recording.forgetOutputs(this);
    this.#held = NONE;
    return held;
  }

  #recordHeld(moreFlags: number): void {
    let gone = 0;
    for (const output of this.#takeHeld()) {
      const view = output.take();
      if (view) this.#recording.stream.record(output.name, view, this.#site, OUTPUT, output.flags | moreFlags);
      else gone++;
    }
    if (gone > 0) this.#recording.stream.remark('skip', "a task's output buffer had been collected or donated", gone);
  }

  #close(error: string | undefined): void {
    this.#isOver = true;
    this.#recording.countOpenTasks(-1);
    this.releaseOutputs();
    this.#recording.stream.endTask(this.#site.taskId, this.#token, error);
    this.#recording.afterRecording();
  }

  /** Those that pass the filters, checked. */
  #arguments(tensors: Tensors | undefined, what: string): readonly Argument[] {
    if (tensors === undefined) return NONE;
    if (typeof tensors !== 'object' || tensors === null || ArrayBuffer.isView(tensors) || tensors instanceof Map) {
      throw unexpected(
        'ARGUMENT',
        `${what} of task ${JSON.stringify(this.#site.task)}`,
        'an object of named tensors',
        tensors,
      );
    }
    const wanted: Argument[] = [];
    if (isPairs(tensors)) for (const pair of tensors) this.#admit(wanted, pair?.[0], pair?.[1]);
    else for (const name of Object.keys(tensors)) this.#admit(wanted, name, tensors[name]);
    return wanted;
  }

  #admit(wanted: Argument[], name: string, tensor: TensorLike): void {
    const flags = this.#recording.flagsOf(name, this.#marked);
    if (flags !== FILTERED) wanted.push({ name, tensor, view: viewOf(tensor, name), flags });
  }
}
