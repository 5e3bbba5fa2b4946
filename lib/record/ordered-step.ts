// The step and the task that callers get. They pass each call straight on, unless it has to wait for a read-back.
import type { Disagreement } from '../replayed.js';
import type { TensorLike } from '../tensor/tensor.js';
import type { Locatable } from './call-site.js';
import { Unread } from './edges.js';
import { FILTERED } from './names.js';
import { isOnDevice } from './read-back.js';
import type { NamedTensor, RecordOptions, Step, Task, TaskOptions, Tensors, Watch } from './recorder.js';
import type { Recording } from './recording.js';
import type { Scope } from './scope.js';
import { pairsOf, TaskCall } from './task-call.js';

/** It may be anything, as the task has yet to check it. */
function hasDeviceTensor(tensors: Tensors | undefined): boolean {
  if (Array.isArray(tensors)) return tensors.some((item) => isOnDevice(Array.isArray(item) ? item[1] : item));
  if (ArrayBuffer.isView(tensors)) return false;
  for (const name in tensors) if (isOnDevice(tensors[name as keyof Tensors])) return true;
  return false;
}

class OrderedTask implements Task {
  /** Undefined until its turn has come. Until then, the output buffers are held here. */
  #task: Task | undefined;
  #outputs: Tensors | undefined;
  #isOver = false;
  readonly #mark: boolean | undefined;

  constructor(
    private readonly recording: Recording,
    private readonly scope: Scope,
    name: string,
    options: TaskOptions,
  ) {
    this.#mark = options?.mark;
    if (!recording.queue.isBusy && !hasDeviceTensor(options?.inputs)) {
      this.#task = scope.beginTask(name, options);
      return;
    }
    const { call } = TaskCall.check(recording, scope, name, { ...options, inputs: undefined });
    this.#outputs = options.outputs;
    const begin = (inputs: NamedTensor[]): void => {
      this.#task = scope.beginTask(name, call.optionsWith(inputs, this.#outputs));
      this.#outputs = undefined;
    };
    recording.queue.add(scope, pairsOf(options.inputs ?? {}), begin, { mark: this.#mark, name });
  }

  end(outputs?: Tensors): void {
    const { queue, isOpen } = this.recording;
    if (this.#isOver || !isOpen) return;
    if (queue.isBusy || hasDeviceTensor(outputs)) {
      const given = outputs ?? this.#outputs ?? this.#task?.takeOutputs?.() ?? {};
      queue.add(this.scope, pairsOf(given), (made) => this.#task?.end(made), { mark: this.#mark });
    } else this.#task?.end(outputs);
    this.#isOver = true;
  }

  fail(error: unknown): void {
    if (!this.#isOver) this.recording.queue.inTurn(this.scope, () => this.#task?.fail(error));
    this.#isOver = true;
  }

  locate(site: Locatable): void {
    this.recording.queue.inTurn(this.scope, () => this.#task?.locate(site));
  }
}

export class OrderedStep implements Step {
  readonly index: number;
  readonly watch: Watch | undefined;

  constructor(
    readonly scope: Scope,
    /** Undefined at level `off`. */
    private readonly recording: Recording | undefined,
  ) {
    this.index = scope.step;
    this.watch = scope.watch;
  }

  get sampled(): boolean {
    return this.scope.sampled;
  }

  record(name: string, tensor: TensorLike, options?: RecordOptions): boolean {
    const { recording, scope } = this;
    if (!recording || !(recording.queue.isBusy || isOnDevice(tensor))) return scope.record(name, tensor, options);
    if (!scope.sampled || recording.flagsOfRecord(name, options) === FILTERED) return false;
    const mark = options?.mark;
    const record = ([[, values]]: NamedTensor[]): void => {
      // A later task must not read an older tensor of this name.
      if (values instanceof Unread) scope.names.set(name, undefined);
      else scope.record(name, values, { mark });
    };
    recording.queue.add(scope, [[name, tensor]], record, { mark, name });
    return true;
  }

  beginTask(name: string, options: TaskOptions = {}): Task {
    const { recording, scope } = this;
    return recording && scope.sampled
      ? new OrderedTask(recording, scope, name, options)
      : scope.beginTask(name, options);
  }

  wants(name: string): boolean {
    return this.scope.wants(name);
  }

  get canWait(): boolean {
    return this.recording?.queue.hasRoom ?? false;
  }

  whenRead(tensors: readonly NamedTensor[], work: (values: NamedTensor[]) => void, name?: string): void {
    if (this.recording?.isOpen) this.recording.queue.add(this.scope, tensors, work, { mark: 'unfiltered', name });
  }

  disagree(disagreement: Disagreement): void {
    this.inTurn(() => this.scope.disagree(disagreement));
  }

  end(): void {
    this.inTurn(() => this.scope.end());
  }

  /** Does the work once all that was recorded before it has its values. */
  inTurn(work: () => void): void {
    if (this.recording) this.recording.queue.inTurn(this.scope, work);
    else work();
  }
}
