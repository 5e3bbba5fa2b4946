// Turns the operations of a runtime that executes them one at a time into steps and tasks.
import type { BackendInfo } from '../backend.js';
import { CallSite, type Locatable } from '../record/call-site.js';
import type { StepSource, TaskOptions } from '../record/recorder.js';
import { sizeOf } from '../tensor/dtypes.js';
import type { AdapterContext } from './adapter.js';
import { type After, type Intercept, interceptor } from './intercept.js';
import { modelName } from './model-names.js';
import { beginLater } from './operations/later.js';
import { namedTensors } from './operations/named.js';
import type { Compiled, EagerTensor, OperationCall } from './operations/operation.js';
import { type Copies, type Runtime, TensorReader } from './operations/reader.js';
import { type OpenStep, OperationSteps } from './operations/steps.js';

/** One run of a model. Its step begins with its first operation, so a call that computes nothing counts for nothing. */
export interface ModelRun {
  readonly model: string;
  /** The tensors that the program gave it, alone or in arrays and objects. */
  inputs?: unknown;
  /** Where the program began it, if that was before an `await` and so is no longer on the stack. */
  readonly caller?: Locatable;
  /** What it has given back, if the option `when` asks. */
  outputs?: Copies;
  open?: OpenStep;
}

/** Where in the program an operation runs. */
export interface OperationScope {
  readonly run?: ModelRun;
  /** The layer or graph node. Without one, a task is named after its operation. */
  readonly task?: string;
  /** What the names of the tensors start with. */
  readonly prefix: string;
  readonly phase?: TaskOptions['phase'];
  /** In a backward pass, where the user's code made the forward operation. */
  readonly site?: Locatable;
}

export interface RuntimeOperation {
  readonly op: string;
  readonly inputs: Iterable<readonly [string | number, EagerTensor | null | undefined]>;
  readonly scalars?: TaskOptions['scalars'];
  readonly compiled?: Compiled;
}

/** For an operation whose line is not known. The one on the stack would be wrong. */
export const NO_SITE: Locatable = { source: () => undefined };

/** A step that takes no arguments has those of its first operation held, unless they are as large as a data set. */
const MAX_GUESSED_ELEMENTS = 2 ** 20;

const TOO_MANY_WAITING =
  'too many operations were waiting for the GPU, as the program awaited nothing (counted once each)';

const isGpu = (backend: BackendInfo | undefined): boolean => backend?.name === 'webgpu' || backend?.name === 'webgl';

function callOf({ op, inputs, scalars, compiled }: RuntimeOperation, scope: OperationScope): OperationCall {
  const { prefix, phase, task = op, site } = scope;
  const name = prefix + op;
  const given: [string, EagerTensor][] = [];
  for (const [key, tensor] of inputs) if (tensor) given.push([`${name}:${key}`, tensor]);
  const options = { op, phase, scalars: scalars && Object.keys(scalars).length > 0 ? scalars : undefined };
  return { task, name, options, inputs: given, site, caller: scope.run?.caller, compiled };
}

export class OperationLog {
  readonly intercept: Intercept;
  scope: OperationScope = { prefix: '' };
  readonly #reader: TensorReader;
  readonly #stepsOf = new WeakMap<StepSource, OperationSteps>();

  constructor(
    runtime: Runtime<EagerTensor>,
    readonly context: AdapterContext,
  ) {
    this.intercept = interceptor(runtime.name, context);
    this.#reader = new TensorReader(runtime, context);
  }

  /** The name under which a model's steps are counted, given the name that it has in the program. */
  nameOf(model: object, name: string): string {
    return modelName(this.context.collector(), model, name);
  }

  /** Whether the runtime is inside an operation, or in other work of its own that is not recorded. */
  get muted(): boolean {
    return this.#reader.muted;
  }

  /** Whether the current model's step is known to be passed over, so that names need not be kept. */
  get idle(): boolean {
    return this.scope.run?.open?.step.sampled === false;
  }

  /** Changes the scope until the returned function is called. */
  within(change: Partial<OperationScope>): () => void {
    const outer = this.scope;
    // Spreading objects of many shapes would take several times as long.
    const { run = outer.run, task = outer.task, prefix = outer.prefix, site = outer.site } = change;
    this.scope = { run, task, prefix, site, phase: 'phase' in change ? change.phase : outer.phase };
    return () => {
      this.scope = outer;
    };
  }

  /** The same for a named part of the current scope, such as a layer. */
  withinPart(name: string): () => void {
    const task = this.scope.prefix + name;
    return this.within({ task, prefix: `${task}/` });
  }

  /** The same for a run of a model. Inside another run it is part of that one's step. */
  withinModel(model: () => string, inputs?: unknown, caller?: Locatable): After {
    const outer = this.scope.run;
    const run = outer ?? { model: model(), caller };
    run.inputs ??= inputs;
    const leave = this.within(outer ? {} : { run, phase: 'forward' });
    return (outcome, threw) => {
      leave();
      if (!outer) this.endRun(run, outcome, threw);
      else if (!threw) this.#copyOutputs(run, outcome);
    };
  }

  /** `site` is the line of a call that threw, if that is not the one on the stack. */
  endRun(run: ModelRun, outcome?: unknown, threw = false, site?: Locatable): void {
    // At level `watch` a call that throws has gone wrong, even if it has computed nothing.
    if (threw && !run.open && this.context.collector().isWatching) this.#beginRun(run);
    if (!threw) this.guarded(() => this.#copyOutputs(run, outcome));
    const { step, watcher } = run.open ?? {};
    run.open = undefined;
    if (!watcher) return void step?.end();
    const error = threw ? { thrown: outcome, site: site ?? new CallSite() } : undefined;
    const results = namedTensors(outcome, '').map(([, tensor]) => this.#reader.keyOf(tensor));
    watcher.inTurn(() => watcher.end({ error, results, outputs: run.outputs }, () => step?.end()));
  }

  /** Has `check` say that it could not look inside such operations. At level `watch` it says so in any case. */
  cannotSee(note: string): void {
    const collector = this.context.collector();
    if (!collector.isWatching) collector.note(note);
  }

  /** Runs work of the adapter's outside any intercepted call. A fault in it must not become the program's. */
  guarded<Result>(work: () => Result): Result | undefined {
    try {
      return work();
    } catch (fault) {
      this.context.warn(`some ${this.#reader.runtime.name} tensors were not captured`, fault);
      return undefined;
    }
  }

  /** The same for work with the runtime, which is not recorded. */
  unrecorded<Result>(work: () => Result): Result | undefined {
    const unmute = this.mute();
    const result = this.guarded(work);
    unmute?.();
    return result;
  }

  /** Records nothing until the returned function is called. */
  mute(): (() => void) | undefined {
    if (this.muted) return undefined;
    this.#reader.muted = true;
    return this.#unmute;
  }

  readonly #unmute = (): void => {
    this.#reader.muted = false;
  };

  /**
   * To be called before an operation. Those that it is made of are not recorded. The back end is not known until the
   * operation is over, if that is the one that starts it.
   */
  begin(backendOf: () => BackendInfo | undefined, describe: () => RuntimeOperation): After | undefined {
    if (this.muted) return undefined;
    const backend = backendOf();
    this.#reader.hasUsedGpu ||= isGpu(backend);
    const { scope } = this;
    const call = () => callOf(describe(), scope);
    const { run } = scope;
    const { step, watcher, steps } = run ? (run.open ?? this.#beginRun(run, call)) : this.#steps().eagerStep();
    if (!step.sampled) return this.mute();
    if (this.#reader.hasUsedGpu && !step.canWait) {
      this.context.collector().skip(TOO_MANY_WAITING);
      return this.mute();
    }
    steps.runsOn(backend);
    const begin = (it: () => OperationCall) => (watcher ? watcher.begin(it) : steps.recorder.begin(step, it()));
    const after = this.#reader.hasUsedGpu || !backend ? beginLater(this.#reader, step, call(), begin) : begin(call);
    this.#reader.muted = true;
    return (outcome, threw) => {
      this.#reader.muted = false;
      if (!backend) {
        this.#reader.hasUsedGpu ||= isGpu(backendOf());
        steps.runsOn(backendOf());
      }
      after(outcome, threw);
    };
  }

  /** To be called when the program asks for a tensor's values. */
  readonly beforeRead = (tensor: EagerTensor): undefined => {
    if (!this.muted && !this.scope.run) this.#steps().beforeRead(tensor);
  };

  #copyOutputs(run: ModelRun, outcome: unknown): void {
    if (!run.open?.step.watch?.hasCondition) return;
    this.#reader.withValues(run.open.step, namedTensors(outcome, 'output'), (outputs) => {
      if (outputs.length === 0) return;
      run.outputs = outputs.map(([name, values]) => {
        const { data, shape, dtype } = this.#reader.copy(values) ?? values;
        return [name, { data, shape, dtype }];
      });
    });
  }

  #beginRun(run: ModelRun, firstCall?: () => OperationCall): OpenStep {
    run.open = this.#steps().beginModel(run.model);
    const { step, watcher } = run.open;
    if (watcher) {
      const guess = () =>
        firstCall?.().inputs.flatMap(([, it]) => (sizeOf(it.shape) <= MAX_GUESSED_ELEMENTS ? it : []));
      const inputs = namedTensors(run.inputs === undefined ? guess() : run.inputs, 'input');
      this.#reader.withValues(step, inputs, (values) => watcher.hold(values));
    }
    // A run may outlive its arguments, and must not keep them alive.
    run.inputs = null;
    return run.open;
  }

  #steps(): OperationSteps {
    const collector = this.context.collector();
    const known = this.#stepsOf.get(collector);
    if (known) return known;
    const steps = new OperationSteps(this.#reader, collector);
    this.#stepsOf.set(collector, steps);
    return steps;
  }
}
