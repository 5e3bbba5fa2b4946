import { messageOf } from '../errors.js';
import { FLAG, ROLES } from '../layout.js';
import type { View } from '../tensor/view.js';
import type { Locatable } from './call-site.js';
import { OutputBuffer, takeAll } from './output-buffer.js';
import type { NamedTensor, Task, TaskOptions, Tensors } from './recorder.js';
import type { Recording } from './recording.js';
import type { Scope } from './scope.js';
import { type Argument, TaskCall } from './task-call.js';

const INPUT = ROLES.indexOf('input');
const OUTPUT = ROLES.indexOf('output');

export const IGNORED_TASK: Task = Object.freeze({ end() {}, fail() {}, locate() {} });

export class OpenTask implements Task {
  readonly #recording: Recording;
  readonly #scope: Scope;
  readonly #call: TaskCall;
  /** Undefined unless the task is replayed. */
  readonly #results: readonly string[] | undefined;
  readonly #token: number;
  #buffers: readonly OutputBuffer[] = [];
  #isOver = false;

  /** `onOutput` sees each output while the call that gave it is on the stack. */
  constructor(
    recording: Recording,
    scope: Scope,
    name: string,
    options: TaskOptions,
    private readonly onOutput?: (output: View) => void,
  ) {
    const { call, inputs, outputs } = TaskCall.check(recording, scope, name, options);
    const { replayed = false } = options;
    const { stream } = recording;
    this.#recording = recording;
    this.#scope = scope;
    this.#call = call;
    this.#results = replayed ? (options.results ?? []) : undefined;
    this.#token = stream.beginTask(call.site, call.details, call.traits, call.edges);
    recording.countOpenTasks(1);
    for (const input of inputs) this.#record(input, INPUT, input.flags);
    if (outputs.length > 0) {
      this.#buffers = outputs.map((output) => new OutputBuffer(stream, output));
      recording.awaitOutputs(this);
    }
    recording.exitOnNaN?.afterCall(replayed);
  }

  end(outputs?: Tensors): void {
    if (this.#isOver || !this.#recording.isOpen) return;
    if (outputs === undefined) this.#recordBuffers(0);
    for (const output of this.#call.admit(outputs, 'outputs')) this.#record(output, OUTPUT, output.flags);
    this.#close(undefined);
  }

  fail(error: unknown): void {
    if (this.#isOver || !this.#recording.isOpen) return;
    this.recordPartialOutputs();
    this.#close(messageOf(error));
  }

  locate(site: Locatable): void {
    this.#recording.locate({ task: this.#call.site.taskId }, site);
  }

  takeOutputs(): NamedTensor[] {
    return takeAll(this.#takeBuffers());
  }

  recordPartialOutputs(): void {
    this.#recordBuffers(FLAG.partial);
  }

  /** The collector forgets the task. Its buffers are still recorded if the program ends it. */
  detachOutputs(): void {
    this.#recording.forgetOutputs(this);
    for (const buffer of this.#buffers) buffer.detach();
  }

  #record({ name, tensor, view }: Omit<Argument, 'flags'>, role: number, flags: number): void {
    const { producers } = this.#recording;
    if (this.#results !== undefined && !this.#results.includes(name)) flags |= FLAG.replayed;
    const sequence = this.#recording.store(name, view, this.#scope, this.#call.site, role, flags);
    // A runtime's operations are linked by their tensors, and a graph's nodes by names.
    if (!('handle' in tensor)) this.#scope.names.set(name, sequence);
    if (role === INPUT) producers.setCopy(tensor, sequence);
    else if (this.#results === undefined) producers.set(tensor, sequence);
    if (role === OUTPUT && sequence === undefined) this.#call.lacksOutputs = true;
    if (role === OUTPUT) this.onOutput?.(view);
  }

  #takeBuffers(): readonly OutputBuffer[] {
    const buffers = this.#buffers;
    if (buffers.length > 0) this.#recording.forgetOutputs(this);
    this.#buffers = [];
    return buffers;
  }

  #recordBuffers(moreFlags: number): void {
    let gone = 0;
    for (const buffer of this.#takeBuffers()) {
      const { view, key } = buffer.take();
      if (view)
        this.#record({ name: buffer.name, tensor: { data: view.data, key }, view }, OUTPUT, buffer.flags | moreFlags);
      else gone++;
    }
    this.#call.lacksOutputs ||= gone > 0;
    if (gone > 0) this.#recording.stream.remark('skip', "a task's output buffer had been collected or donated", gone);
  }

  #close(error: string | undefined): void {
    this.#isOver = true;
    this.#recording.countOpenTasks(-1);
    for (const buffer of this.#takeBuffers()) buffer.release();
    this.#recording.stream.endTask(this.#call.site.taskId, this.#token, error, this.#call.lacksOutputs);
    this.#recording.exitOnNaN?.afterCall(this.#results !== undefined);
  }
}
