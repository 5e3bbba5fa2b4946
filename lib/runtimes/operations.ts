// Turns the operations of a runtime that executes them one at a time into steps and tasks.
import type { BackendInfo } from '../backend.js';
import { EAGER_MODEL } from '../native/format.js';
import { PROGRAM_READ } from '../native/nan-use.js';
import { CallSite, type Locatable } from '../record/call-site.js';
import { currentLabel } from '../record/label.js';
import type { Step, StepSource, TaskOptions } from '../record/recorder.js';
import { type Span, spanOf } from '../record/span.js';
import { sizeOf } from '../tensor/dtypes.js';
import type { AdapterContext } from './adapter.js';
import { type After, type Intercept, interceptor } from './intercept.js';
import { modelName } from './model-names.js';
import { beginLater } from './operations/later.js';
import { namedTensors } from './operations/named.js';
import type { Compiled, EagerTensor, OperationCall } from './operations/operation.js';
import { countOf, isFloat, type Runtime, statsIfBad, TensorReader } from './operations/reader.js';
import { OperationRecorder } from './operations/recorder.js';
import { Trail } from './operations/trail.js';
import { type Copies, StepWatcher } from './operations/watcher.js';

/** A step that has begun. */
interface OpenStep {
  readonly step: Step;
  readonly capture: CollectorState;
  readonly programStep: number;
  /** For an eager step that ends with it. */
  readonly span?: Span;
  /** Only at level `watch`. */
  readonly watcher: StepWatcher<EagerTensor> | undefined;
}

/** What is kept for one collector. */
interface CollectorState {
  readonly recorder: OperationRecorder<EagerTensor>;
  readonly trail: Trail;
  /** It is left, never ended: `exitAfterStep` must wait for the model's step that follows. */
  eager?: OpenStep;
  /** The step that began last, and the back end that was named last. */
  latest?: Step;
  backend?: BackendInfo;
}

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

export interface Operation<Tensor> {
  readonly op: string;
  readonly inputs: Iterable<readonly [string | number, Tensor | null | undefined]>;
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

function callOf<Tensor>(
  { op, inputs, scalars, compiled }: Operation<Tensor>,
  scope: OperationScope,
): OperationCall<Tensor> {
  const { prefix, phase, task = op, site } = scope;
  const name = prefix + op;
  const given: [string, Tensor][] = [];
  for (const [key, tensor] of inputs) if (tensor) given.push([`${name}:${key}`, tensor]);
  const options = { op, phase, scalars: scalars && Object.keys(scalars).length > 0 ? scalars : undefined };
  return { task, name, options, inputs: given, site, caller: scope.run?.caller, compiled };
}

export class OperationLog<Tensor extends EagerTensor> {
  readonly intercept: Intercept;
  scope: OperationScope = { prefix: '' };
  readonly #reader: TensorReader<EagerTensor>;
  readonly #captures = new WeakMap<StepSource, CollectorState>();
  /** From the first operation on a GPU, each is handled in its turn. One on the CPU may read what a GPU has made. */
  #hasUsedGpu = false;

  constructor(
    runtime: Runtime<Tensor>,
    readonly context: AdapterContext,
  ) {
    this.intercept = interceptor(runtime.name, context);
    this.#reader = new TensorReader<EagerTensor>(runtime, context);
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
    if (threw && !run.open && this.context.collector().isWatching) this.#beginRun(run, []);
    if (!threw) this.guarded(() => this.#copyOutputs(run, outcome));
    const { step, watcher } = run.open ?? {};
    run.open = undefined;
    if (!watcher) return void step?.end();
    const error = threw ? { thrown: outcome, site: site ?? new CallSite() } : undefined;
    const results = namedTensors<Tensor>(outcome, '').map(([, tensor]) => this.#reader.keyOf(tensor));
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
  begin(backendOf: () => BackendInfo | undefined, describe: () => Operation<Tensor>): After | undefined {
    if (this.muted) return undefined;
    const backend = backendOf();
    this.#hasUsedGpu ||= isGpu(backend);
    const { scope } = this;
    const call = () => callOf(describe(), scope);
    const { step, watcher, capture } = scope.run?.open ?? this.#begin(call);
    if (!step.sampled) return this.mute();
    if (this.#hasUsedGpu && !step.canWait) {
      this.context.collector().skip(TOO_MANY_WAITING);
      return this.mute();
    }
    if (backend !== capture.backend) this.#runsOn(capture, backend);
    const begin = (it: () => OperationCall<EagerTensor>) =>
      watcher ? watcher.begin(it) : capture.recorder.begin(step, it());
    const after = this.#hasUsedGpu || !backend ? beginLater(this.#reader, step, call(), begin) : begin(call);
    this.#reader.muted = true;
    return (outcome, threw) => {
      this.#reader.muted = false;
      if (!backend) this.#runsOn(capture, backendOf());
      after(outcome, threw);
    };
  }

  #runsOn(capture: CollectorState, backend: BackendInfo | undefined): void {
    capture.backend = backend;
    this.#hasUsedGpu ||= isGpu(backend);
    if (backend) this.context.collector().nameBackend(backend);
  }

  /** To be called when the program asks for a tensor's values. A NaN among them is past the help of any guard. */
  readonly beforeRead = (handle: Tensor): undefined => {
    if (this.muted || this.scope.run) return;
    const collector = this.context.collector();
    const { latest, eager } = this.#captures.get(collector) ?? {};
    if (!this.#hasUsedGpu) return void this.#recordRead(collector, handle);
    if (!latest?.sampled || !latest.canWait || !isFloat(handle.dtype)) return;
    const open = eager?.programStep === collector.step ? eager : undefined;
    this.#reader.whenRead(latest, [handle], ([snapshot]) => this.#recordRead(collector, snapshot, open));
  };

  #recordRead(collector: StepSource, tensor: EagerTensor, open?: OpenStep): void {
    const reader = this.#reader;
    if (collector.isWatching && !this.#captures.get(collector)?.trail.read(reader.keyOf(tensor))) return;
    if (!collector.hasPutOut(reader.handleOf(tensor), reader.storageOf(tensor))) return;
    if (countOf('NaN', statsIfBad(reader.operand('', tensor, reader.tryRead(tensor))[1])) === 0) return;
    const { step } = open ?? this.#eagerStep(collector);
    const options = { op: PROGRAM_READ, inputs: [reader.operand('values', tensor, undefined)] };
    (step.watch?.beginKeptTask('read', options) ?? step.beginTask('read', options)).end();
  }

  /** Gives `use` the values of those tensors that have any: now, or on a GPU in its turn. */
  #withValues(step: Step, named: readonly [string, EagerTensor][], use: (values: Copies) => void): void {
    const read = (tensors: readonly EagerTensor[]) =>
      use(
        tensors.flatMap((tensor, i): Copies => {
          const values = this.#reader.tryRead(tensor);
          return typeof values === 'string' ? [] : [[named[i][0], values]];
        }),
      );
    const tensors = named.map(([, tensor]) => tensor);
    if (!this.#hasUsedGpu) read(tensors);
    else if (step.canWait) this.#reader.whenRead(step, tensors, read);
  }

  #copyOutputs(run: ModelRun, outcome: unknown): void {
    if (!run.open?.step.watch?.hasCondition) return;
    this.#withValues(run.open.step, namedTensors<Tensor>(outcome, 'output'), (outputs) => {
      if (outputs.length === 0) return;
      run.outputs = outputs.map(([name, values]) => {
        const { data, shape, dtype } = this.#reader.copy(values) ?? values;
        return [name, { data, shape, dtype }];
      });
    });
  }

  #begin(firstCall: () => OperationCall<Tensor>): OpenStep {
    const { run } = this.scope;
    if (!run) return this.#eagerStep();
    const isGuessed = run.inputs === undefined && this.context.collector().isWatching;
    return this.#beginRun(run, isGuessed ? firstCall().inputs.map(([, tensor]) => tensor) : []);
  }

  #beginRun(run: ModelRun, firstInputs: readonly Tensor[]): OpenStep {
    const open = this.#open(run.model);
    run.open = open;
    open.capture.eager = undefined;
    if (open.watcher) {
      const guessed = firstInputs.filter(({ shape }) => sizeOf(shape) <= MAX_GUESSED_ELEMENTS);
      const inputs = namedTensors<Tensor>(run.inputs ?? guessed, 'input');
      this.#withValues(open.step, inputs, (values) => open.watcher?.hold(values));
    }
    // A run may outlive its arguments, and must not keep them alive.
    run.inputs = null;
    return open;
  }

  #eagerStep(collector = this.context.collector()): OpenStep {
    const known = this.#captures.get(collector)?.eager;
    const span = collector.step === 0 && collector.isWatching ? spanOf(currentLabel()) : undefined;
    if (known?.programStep === collector.step && known.span === span) return known;
    const open = { ...this.#open(undefined, collector), span };
    open.capture.eager = open;
    return open;
  }

  #open(model: string | undefined, collector = this.context.collector()): OpenStep {
    const capture = this.#captures.get(collector) ?? {
      recorder: new OperationRecorder(this.#reader, collector),
      trail: new Trail((message) => collector.note(message)),
    };
    this.#captures.set(collector, capture);
    const step = collector.beginStep(model ?? EAGER_MODEL);
    capture.latest = step;
    const inTurn = (work: () => void) => (this.#hasUsedGpu ? step.whenRead([], work) : work());
    const watcher =
      step.watch && new StepWatcher(step.watch, model, collector.step, this.#reader, capture.trail, inTurn);
    return { step, capture, programStep: collector.step, watcher };
  }
}
