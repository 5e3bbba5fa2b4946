import { messageOf, TensorDumpError, unexpected } from '../errors.js';
import { FLAG, MAX_DETAILS_BYTES } from '../native/collector.js';
import { ROLES } from '../native/format.js';
import type { TensorLike } from '../tensor/tensor.js';
import { type View, viewOf } from '../tensor/view.js';
import { type HeldOutput, holdOutput } from './held-outputs.js';
import { checkName, FILTERED } from './names.js';
import type { Task, TaskOptions, Tensors } from './recorder.js';
import type { Recording } from './recording.js';
import type { Site } from './stream.js';

const INPUT = ROLES.indexOf('input');
const OUTPUT = ROLES.indexOf('output');

export const IGNORED_TASK: Task = Object.freeze({ end() {}, fail() {} });

interface Argument {
  name: string;
  tensor: TensorLike;
  view: View;
  flags: number;
}

const NONE: readonly never[] = [];

function spellOut(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value))) return String(value);
  return value;
}

function detailsOf(name: string, { op, reads, scalars, phase }: TaskOptions): string {
  if (op === undefined && reads === undefined && scalars === undefined && phase === undefined) return '';
  const subject = (): string => `scalars of task ${JSON.stringify(name)}`;
  if (scalars !== undefined && (typeof scalars !== 'object' || scalars === null)) {
    throw unexpected('ARGUMENT', subject(), 'an object', scalars);
  }
  let json: string;
  try {
    json = toJson({ op, reads, scalars, phase });
  } catch (cause) {
    throw new TensorDumpError('ARGUMENT', `${subject()}: expected what JSON can hold: ${messageOf(cause)}`, { cause });
  }
  if (json.length * 3 <= MAX_DETAILS_BYTES || Buffer.byteLength(json) <= MAX_DETAILS_BYTES) return json;
  throw unexpected('LIMIT', subject(), `at most ${MAX_DETAILS_BYTES} bytes of JSON`, Buffer.byteLength(json));
}

/** A replacer makes JSON.stringify three times slower, so it is used only when plain JSON would lose something. */
function toJson(details: object): string {
  try {
    const plain = JSON.stringify(details);
    if (!plain.includes('null')) return plain;
  } catch {
    // A BigInt. Any other cause throws again below.
  }
  return JSON.stringify(details, spellOut);
}

export class OpenTask implements Task {
  readonly #recording: Recording;
  readonly #site: Site;
  readonly #marked: boolean | undefined;
  readonly #token: number;
  #held: readonly { name: string; flags: number; take: HeldOutput }[] = NONE;
  #isOver = false;

  /** Checks every argument before it records any. */
  constructor(recording: Recording, within: Site, name: string, options: TaskOptions) {
    checkName(name, 'name of a task');
    if (typeof options !== 'object' || options === null)
      throw unexpected('ARGUMENT', 'options of a task', 'an object', options);
    this.#recording = recording;
    this.#site = { step: within.step, model: within.model, taskId: recording.newTaskId(), task: name };
    this.#marked = options.mark;
    const details = detailsOf(name, options);
    const inputs = this.#arguments(options.inputs, 'inputs');
    const outputs = this.#arguments(options.outputs, 'outputs');

    const { stream } = recording;
    this.#token = stream.beginTask(this.#site, details);
    for (const { name, view, flags } of inputs) stream.record(name, view, this.#site, INPUT, flags);
    if (outputs.length > 0) {
      this.#held = outputs.map(({ name, tensor, view, flags }) => ({
        name,
        flags,
        take: holdOutput(stream, name, tensor, view),
      }));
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
    for (const { take } of this.#takeHeld()) take();
  }

  #takeHeld(): readonly { name: string; flags: number; take: HeldOutput }[] {
    const held = this.#held;
    if (held.length > 0) this.#recording.forgetOutputs(this);
    this.#held = NONE;
    return held;
  }

  #recordHeld(moreFlags: number): void {
    let gone = 0;
    for (const { name, flags, take } of this.#takeHeld()) {
      const view = take();
      if (view) this.#recording.stream.record(name, view, this.#site, OUTPUT, flags | moreFlags);
      else gone++;
    }
    if (gone > 0) this.#recording.stream.remark('skip', "a task's output buffer had been collected or donated", gone);
  }

  #close(error: string | undefined): void {
    this.#isOver = true;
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
    for (const name of Object.keys(tensors)) {
      const flags = this.#recording.flagsOf(name, this.#marked);
      if (flags === FILTERED) continue;
      const tensor = tensors[name];
      wanted.push({ name, tensor, view: viewOf(tensor, name), flags });
    }
    return wanted;
  }
}
