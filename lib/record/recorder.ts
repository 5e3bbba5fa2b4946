import type { BackendInfo } from '../backend.js';
import type { SourceLine } from '../native/format.js';
import type { Constant, Disagreement, SessionIdentity } from '../replayed.js';
import type { TensorData, TensorLike } from '../tensor/tensor.js';
import type { Locatable } from './call-site.js';

/** Pairs are quicker than an object whose keys are put together at run time. */
export type Tensors = Readonly<Record<string, TensorLike>> | readonly NamedTensor[];
export type NamedTensor = readonly [name: string, tensor: TensorLike];

export interface RecordOptions {
  /** Keep this tensor's values at levels `marked` and `stats` too. */
  mark?: boolean;
}

export interface TaskOptions extends RecordOptions {
  /** Recorded now, each under its key, with role `input`. */
  inputs?: Tensors;
  /** The buffers that the task will fill, held weakly. If it fails or never ends, they are recorded as partial. */
  outputs?: Tensors;
  /** Arguments that are not tensors. They are stored as JSON. */
  scalars?: Readonly<Record<string, unknown>>;
  /** The kind of operation, such as `Conv`, where the task's name is that of one use of it. */
  op?: string;
  /** Names of the inputs that were recorded earlier in this step, in the order of the operation's arguments. */
  reads?: readonly string[];
  phase?: 'forward' | 'backward';
  /** Those of `reads` that are weights, which are recorded only if they are not finite. */
  constants?: Readonly<Record<string, Constant>>;
  /** The task is a second run of the operation, so the program never saw its outputs, except those in `results`. */
  replayed?: boolean;
  results?: readonly string[];
  /** The line of the user's code that began the task. */
  source?: SourceLine;
  /** For a node of an exported model: its PyTorch module, such as `layers.0.mlp`, and the line of Python that made it. */
  module?: string;
  python?: SourceLine;
  /** @internal For the task of a whole `InferenceSession.run`. */
  session?: SessionIdentity;
}

/** An operation that has begun. Only the first call of `end` or `fail` counts. */
export interface Task {
  /** Records the outputs, each under its key, with role `output`. Without any, those given to `beginTask`. */
  end(outputs?: Tensors): void;
  fail(error: unknown): void;
  /** @internal The output buffers that `beginTask` was given, which it then no longer holds. */
  takeOutputs?(): NamedTensor[];
  /** @internal Stores `source` after the task has begun, for one that has turned out to be bad. */
  locate(site: Locatable): void;
}

/** What a collector, and one step of one model, both record with. */
export interface Recorder {
  /** Copies a tensor into the dump. True if it was taken, false if it was filtered out or dropped. */
  record(name: string, tensor: TensorLike, options?: RecordOptions): boolean;
  beginTask(name: string, options?: TaskOptions): Task;
  /** Whether the level and the name filters let a tensor of this name through. */
  wants(name: string): boolean;
}

/** One run of one model. Several may be open at once. */
export interface Step extends Recorder {
  readonly index: number;
  /** False if the step filters pass over this step: nothing is recorded, so nothing need be fetched. */
  readonly sampled: boolean;
  /** @internal Only at level `watch`, and only if the step is sampled. */
  readonly watch: Watch | undefined;
  end(): void;
  /**
   * @internal Reads tensors back, whatever the filters say, and does the work once all that came before is recorded. It gets
   * their values, with an `Unread` for each that was skipped. `name` is the operation's, which a crash leaves in the dump.
   */
  whenRead(tensors: readonly NamedTensor[], work: (values: NamedTensor[]) => void, name?: string): void;
  /** @internal False while so much is waiting for a device that no more should be read back. */
  readonly canWait: boolean;
  /** @internal Stores that a replay of this step did not give what the program got. */
  disagree(disagreement: Disagreement): void;
}

/** What an adapter needs of a collector. */
export interface StepSource {
  /** The program's own step: how many times it has called `nextStep`. */
  readonly step: number;
  /** @internal Whether the level is `watch`. */
  readonly isWatching: boolean;
  /** Counts a step of the named model. */
  beginStep(model: string): Step;
  /** Counts tensors that could not be captured. `check` and `run` list each reason once, with its total. */
  skip(reason: string, count?: number): void;
  /** Stores a remark that `check` and `run` repeat. One that was already made is ignored. */
  note(message: string): void;
  /** @internal Stores that a runtime computes on this back end, unless that is stored already. */
  nameBackend(backend: BackendInfo): void;
  /** @internal Whether a recorded task put out this tensor of a runtime's. */
  hasPutOut(handle: object, storage: object | undefined): boolean;
}

/** @internal Tensors by name, as the program has them. */
export type Named = Readonly<Record<string, unknown>>;

/** @internal A task that is in the dump, with its inputs, only if the process dies before it is released. */
export interface Held {
  /** New copies of the inputs as they were when the task began. */
  inputs(): [name: string, values: HeldValues][];
  /** The task is over, but its inputs are still held. */
  close(): void;
  release(): void;
}

/** @internal */
export type HeldValues = TensorData & { shape: readonly number[] };

/**
 * @internal How an adapter runs a step at level `watch` without copying every tensor: it looks at the results itself, and records
 * into the step only once that is kept.
 */
export interface Watch {
  /** Whether the step's `record` and `beginTask` now work as at level `full`. */
  readonly isKept: boolean;
  /** Whether a task that `beginTask` began is waiting to be looked at. */
  readonly hasOpenTask: boolean;
  /** Whether the option `when` is set. */
  readonly hasCondition: boolean;
  hold(name: string, options: TaskOptions): Held;
  /** What `when` says. It never throws. */
  isWanted(outputs: Named, inputs: Named): boolean;
  /** Stores, once and with no count, why a result was not looked at. `check` then does not call the run clean. */
  skipResult(reason: string): void;
  /** Counts the step as wrong. True if its origin is worth finding, where that costs as much as a replay. */
  mayInvestigate(symptom: string): boolean;
  /**
   * Counts the step as wrong, and keeps it unless enough of that origin are kept. `why` is told to the program. The first
   * word of an origin or a symptom is its kind: `NaN`, `Inf`, `error` or `when`.
   */
  keep(origin: string, why: string): boolean;
  /** Whether `keep` would keep the step. It counts nothing. */
  hasRoomFor(origin: string): boolean;
  /** Records a task whether or not the step is kept, for one that belongs to another step's fault. */
  beginKeptTask(name: string, options: TaskOptions): Task;
  /** Has `settle` called once if the step ends or the collector closes. Undefined takes that back. */
  beforeEnd(settle: (() => void) | undefined): void;
}
