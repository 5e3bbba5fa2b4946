// Turns the operations of a runtime that executes them one at a time into steps and tasks.
import { hasKind, messageOf } from '../errors.js';
import { STAT } from '../layout.js';
import { EAGER_MODEL } from '../native/format.js';
import { statistics } from '../native/kernels.js';
import { PROGRAM_READ } from '../native/nan-use.js';
import { Unread } from '../record/edges.js';
import type { NamedTensor, Step, StepSource, Task, TaskOptions } from '../record/recorder.js';
import type { TensorData, TensorLike } from '../tensor/tensor.js';
import { viewOf } from '../tensor/view.js';
import type { AdapterContext } from './adapter.js';
import { type After, type Intercept, interceptor } from './intercept.js';
import { modelName } from './model-names.js';

/** One run of a model. Its step begins with its first operation, so a call that computes nothing counts for nothing. */
export interface Run {
  readonly model: string;
  step?: Step;
}

/** Where in the program an operation runs. */
export interface Scope {
  readonly run?: Run;
  /** The layer or graph node. Without one, a task is named after its operation. */
  readonly task?: string;
  /** What the names of the tensors start with. */
  readonly prefix: string;
  readonly phase?: TaskOptions['phase'];
}

export interface Operation<Tensor> {
  readonly op: string;
  readonly inputs: Iterable<readonly [string | number, Tensor | null | undefined]>;
  readonly scalars?: TaskOptions['scalars'];
}

/** Gives a tensor's values, or the reason why it is skipped. */
export type Reader<Tensor> = (tensor: Tensor) => TensorData | string;

export function endRun(run: Run): void {
  const { step } = run;
  run.step = undefined;
  step?.end();
}

const holdsNaN = (values: TensorData): boolean => {
  const { dtype, data } = viewOf(values, 'read');
  return statistics(dtype, data)[STAT.nan] > 0;
};

/** Attributes too long to store, such as the sizes of a split into thousands, must not cost the tensors. */
function beginTask(step: Step, name: string, options: TaskOptions): Task {
  try {
    return step.beginTask(name, options);
  } catch (error) {
    if (!hasKind(error, 'LIMIT')) throw error;
    return step.beginTask(name, { ...options, scalars: { omitted: 'the attributes were too long to store' } });
  }
}

export class OperationLog<Tensor extends TensorLike> {
  readonly intercept: Intercept;
  scope: Scope = { prefix: '' };
  #muted = false;
  /** These steps are left, never ended: `exitAfterStep` must wait for the model's step that follows. */
  readonly #eager = new WeakMap<StepSource, { step: Step; programStep: number }>();

  constructor(
    private readonly runtime: string,
    private readonly context: AdapterContext,
    private readonly read: Reader<Tensor>,
    /** What a tensor shares with its aliases, where the runtime makes some outside its operations. */
    private readonly storageOf?: (tensor: Tensor) => object,
  ) {
    this.intercept = interceptor(runtime, context);
  }

  /** The name under which a model's steps are counted, given the name that it has in the program. */
  nameOf(model: object, name: string): string {
    return modelName(this.context.collector(), model, name);
  }

  /** Whether the runtime is inside an operation, or in other work of its own that is not recorded. */
  get muted(): boolean {
    return this.#muted;
  }

  /** Whether the current model's step is known to be passed over, so that names need not be kept. */
  get idle(): boolean {
    return this.scope.run?.step?.sampled === false;
  }

  /** Changes the scope until the returned function is called. */
  within(change: Partial<Scope>): () => void {
    const outer = this.scope;
    // Spreading objects of many shapes would take several times as long.
    const { run = outer.run, task = outer.task, prefix = outer.prefix } = change;
    this.scope = { run, task, prefix, phase: 'phase' in change ? change.phase : outer.phase };
    return () => {
      this.scope = outer;
    };
  }

  /** The same for a named part of the current scope, such as a layer. */
  withinPart(name: string, run?: Run): () => void {
    const task = this.scope.prefix + name;
    return this.within({ run, task, prefix: `${task}/` });
  }

  /** The same for a run of a model. Inside another run it is part of that one's step. */
  withinModel(model: () => string): () => void {
    if (this.scope.run) return this.within({});
    const run: Run = { model: model() };
    const leave = this.within({ run, phase: 'forward' });
    return () => {
      leave();
      endRun(run);
    };
  }

  /** Records nothing until the returned function is called. */
  mute(): (() => void) | undefined {
    if (this.#muted) return undefined;
    this.#muted = true;
    return this.#unmute;
  }

  readonly #unmute = (): void => {
    this.#muted = false;
  };

  /** Records the inputs of an operation now, and its outcome later. Those that it is made of are not recorded. */
  begin(describe: () => Operation<Tensor>): After | undefined {
    if (this.#muted) return undefined;
    const step = this.#step();
    if (!step.sampled) return this.mute();
    const { op, inputs, scalars: attributes } = describe();
    const scalars = attributes && Object.keys(attributes).length > 0 ? attributes : undefined;
    const { prefix, phase, task: scopeName } = this.scope;
    const name = prefix + op;
    const given: NamedTensor[] = [];
    for (const [key, tensor] of inputs) if (tensor) this.#add(given, `${name}:${key}`, tensor, step);
    const task = beginTask(step, scopeName ?? op, { inputs: given, op, scalars, phase });
    this.#muted = true;
    return (outcome, threw) => {
      this.#muted = false;
      if (threw) return task.fail(outcome);
      const outputs = (Array.isArray(outcome) ? outcome : [outcome]) as Tensor[];
      const made: NamedTensor[] = [];
      try {
        if (outputs.length === 1) this.#add(made, name, outputs[0], step);
        else for (const [i, tensor] of outputs.entries()) this.#add(made, `${name}.${i}`, tensor, step);
        task.end(made);
      } catch (fault) {
        // A task that was left open would be taken for a hang.
        task.end();
        this.context.collector().skip(`they could not be recorded: ${messageOf(fault)}`, outputs.length);
        throw fault;
      }
    };
  }

  /** To be called when the program asks for a tensor's values. A NaN among them is past the help of any guard. */
  readonly beforeRead = (handle: Tensor): undefined => {
    const storage = this.storageOf?.(handle);
    if (this.#muted || this.scope.run || !this.context.collector().hasPutOut(handle, storage)) return;
    const values = this.#valuesOf(handle);
    if (!values || !holdsNaN(values)) return;
    const inputs = { values: new Unread(handle, storage) };
    this.#step().beginTask('read', { op: PROGRAM_READ, inputs }).end();
  };

  #add(tensors: NamedTensor[], name: string, handle: Tensor, step: Step): void {
    const storage = this.storageOf?.(handle);
    const values = step.wants(name) ? this.#valuesOf(handle) : undefined;
    if (!values) return void tensors.push([name, new Unread(handle, storage)]);
    const { data, shape, dtype, identity } = values;
    tensors.push([name, { data, shape, dtype, identity, handle, storage }]);
  }

  #valuesOf(tensor: Tensor): TensorData | undefined {
    const unmute = this.mute();
    let values: TensorData | string;
    try {
      values = this.read(tensor);
    } catch (fault) {
      // A disposed input is the program's mistake, which the runtime is about to report.
      const disposed = hasKind(fault, 'DISPOSED');
      if (!disposed) this.context.warn(`some ${this.runtime} tensors could not be read`, fault);
      values = disposed ? 'they had been disposed' : `${this.runtime} could not give their values: ${messageOf(fault)}`;
    }
    unmute?.();
    if (typeof values !== 'string') return values;
    this.context.collector().skip(values);
    return undefined;
  }

  #step(): Step {
    const { run } = this.scope;
    if (run?.step) return run.step;
    const collector = this.context.collector();
    if (run) {
      this.#eager.delete(collector);
      run.step = collector.beginStep(run.model);
      return run.step;
    }
    let eager = this.#eager.get(collector);
    if (eager?.programStep !== collector.step) {
      eager = { step: collector.beginStep(EAGER_MODEL), programStep: collector.step };
      this.#eager.set(collector, eager);
    }
    return eager.step;
  }
}
