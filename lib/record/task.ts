import { checkKeys, messageOf, unexpected } from '../errors.js';
import { FLAG, NAN_USES, ROLES, TASK_TRAIT } from '../layout.js';
import { nanUseOf, opName } from '../native/nan-use.js';
import type { TensorLike } from '../tensor/tensor.js';
import { viewOf } from '../tensor/view.js';
import { edgeTo, isOneTensor, Unread } from './edges.js';
import { type Argument, HeldOutput } from './held-outputs.js';
import { checkName, FILTERED } from './names.js';
import type { NamedTensor, Task, TaskOptions, Tensors } from './recorder.js';
import type { Recording } from './recording.js';
import type { Scope } from './scope.js';
import type { Site } from './stream.js';
import { detailsOf } from './task-details.js';

const INPUT = ROLES.indexOf('input');
const OUTPUT = ROLES.indexOf('output');

export const IGNORED_TASK: Task = Object.freeze({ end() {}, fail() {} });

const OPTIONS: readonly (keyof TaskOptions)[] = [
  'inputs',
  'outputs',
  'scalars',
  'op',
  'reads',
  'phase',
  'mark',
  'constants',
  'replayed',
  'results',
];

const NONE: readonly never[] = [];

const isPairs = (tensors: Tensors): tensors is readonly NamedTensor[] =>
  Array.isArray(tensors) && Array.isArray(tensors[0]);

export class OpenTask implements Task {
  readonly #recording: Recording;
  readonly #site: Site;
  readonly #scope: Scope;
  readonly #marked: boolean | undefined;
  /** Undefined unless the task is replayed. */
  readonly #results: readonly string[] | undefined;
  readonly #token: number;
  #held: readonly HeldOutput[] = NONE;
  #isOver = false;
  #lacksOutputs = false;

  /** Checks every argument before it records any. */
  constructor(recording: Recording, within: Scope, name: string, options: TaskOptions) {
    checkName(name, 'name of a task');
    if (typeof options !== 'object' || options === null) {
      throw unexpected('ARGUMENT', 'options of beginTask', 'an object', options);
    }
    checkKeys('ARGUMENT', 'option of beginTask', options, OPTIONS);
    this.#recording = recording;
    this.#site = { step: within.step, model: within.model, taskId: recording.newTaskId(), task: name };
    this.#marked = options.mark;
    const details = detailsOf(name, options);
    const { reads = NONE, replayed = false } = options;
    this.#scope = within;
    this.#results = replayed ? (options.results ?? NONE) : undefined;
    const edges = reads.map((read) => edgeTo('named', within.names.get(read)));
    const inputs = this.#arguments(options.inputs, 'inputs', edges);
    const outputs = this.#arguments(options.outputs, 'outputs');
    const use = nanUseOf(opName(options.op, name), replayed, () => isOneTensor(reads, inputs, edges));

    const { stream } = recording;
    const traits =
      NAN_USES.indexOf(use) | (replayed ? TASK_TRAIT.replayed : 0) | (within.hasOwnCount ? TASK_TRAIT.ownCount : 0);
    this.#token = stream.beginTask(this.#site, details, traits, edges);
    recording.countOpenTasks(1);
    for (const input of inputs) this.#record(input, INPUT, input.flags);
    if (outputs.length > 0) {
      this.#held = outputs.map((output) => new HeldOutput(stream, output));
      recording.awaitOutputs(this);
    }
    recording.exitOnNaN.afterCall(replayed);
  }

  end(outputs?: Tensors): void {
    if (this.#isOver || !this.#recording.isOpen) return;
    if (outputs === undefined) this.#recordHeld(0);
    for (const output of this.#arguments(outputs, 'outputs')) this.#record(output, OUTPUT, output.flags);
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

  #record({ name, tensor, view }: Omit<Argument, 'flags'>, role: number, flags: number): void {
    const { producers } = this.#recording;
    const isReplayed = this.#results !== undefined && !this.#results.includes(name);
    if (isReplayed) flags |= FLAG.replayed;
    const sequence = this.#recording.store(name, view, this.#scope, this.#site, role, flags);
    // A runtime's operations are linked by their tensors, and a graph's nodes by names.
    if (!('handle' in tensor)) this.#scope.names.set(name, sequence);
    if (role === INPUT) producers.setCopy(tensor, sequence);
    else if (this.#results === undefined) producers.set(tensor, sequence);
    if (role === OUTPUT && sequence === undefined) this.#lacksOutputs = true;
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
      if (view) this.#record({ name: output.name, tensor: view.data, view }, OUTPUT, output.flags | moreFlags);
      else gone++;
    }
    this.#lacksOutputs ||= gone > 0;
    if (gone > 0) this.#recording.stream.remark('skip', "a task's output buffer had been collected or donated", gone);
  }

  #close(error: string | undefined): void {
    this.#isOver = true;
    this.#recording.countOpenTasks(-1);
    this.releaseOutputs();
    this.#recording.stream.endTask(this.#site.taskId, this.#token, error, this.#lacksOutputs);
    this.#recording.exitOnNaN.afterCall(this.#results !== undefined);
  }

  /** Checks the tensors and gives those that pass the filters. For inputs, it adds an edge to `edges` for each. */
  #arguments(tensors: Tensors | undefined, what: string, edges?: number[]): readonly Argument[] {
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
    if (isPairs(tensors)) for (const pair of tensors) this.#admit(wanted, pair?.[0], pair?.[1], edges);
    else for (const name of Object.keys(tensors)) this.#admit(wanted, name, tensors[name], edges);
    return wanted;
  }

  #admit(wanted: Argument[], name: string, tensor: TensorLike, edges: number[] | undefined): void {
    const flags = this.#recording.flagsOf(name, this.#marked);
    const isWanted = flags !== FILTERED && !(tensor instanceof Unread);
    if (isWanted) wanted.push({ name, tensor, view: viewOf(tensor, name), flags });
    if (edges) edges.push(this.#recording.producers.edgeFor(tensor, isWanted));
    else if (!isWanted) this.#lacksOutputs = true;
  }
}
