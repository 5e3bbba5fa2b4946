import type { BackendInfo } from '../backend.js';
import type { Extent } from '../native/compare.js';
import type { EdgeKind, Identity, NaNUse, SourceLine, Status } from '../native/format.js';
import type { Constant, Disagreement, SessionIdentity } from '../replayed.js';
import type { Dtype, TypedArray } from '../tensor/dtypes.js';
import type { Stats } from '../tensor/stats.js';

export type { Constant, Disagreement, Extent, SourceLine, Status };
export type Role = 'value' | 'input' | 'output';

/** The collector of one process or worker thread. */
export interface StreamInfo {
  /** Its folder's name. */
  readonly id: string;
  readonly host: string;
  readonly pid: number;
  readonly thread: number;
  readonly rank: number;
  readonly level: Identity['level'];
  /** The version of the dump format. */
  readonly format: number;
  /** How this collector ended, which under `run` may differ from how the run did. */
  readonly status: Status;
}

export interface DumpTensor {
  readonly kind: 'tensor';
  readonly name: string;
  /** Null in a file of tensors, unless `export` made it from a run. */
  readonly step: number | null;
  /** The name of its task. */
  readonly task: string | null;
  /** Its task's `id`, or 0. */
  readonly taskId: number;
  readonly model: string | null;
  /** That of the `withLabel` in which it was recorded. */
  readonly label: string | null;
  readonly role: Role;
  readonly dtype: Dtype;
  readonly shape: readonly number[];
  /** The strides that it had in the program, if they were given. The stored values are row-major. */
  readonly strides: readonly number[] | null;
  /** The number of elements. */
  readonly size: number;
  readonly byteLength: number;
  readonly stats: Stats;
  /** Whether its values are kept, or only its statistics. */
  readonly stored: boolean;
  readonly marked: boolean;
  /** An output of a task that failed or never ended. */
  readonly partial: boolean;
  /** Computed by a replay of the model. The program never saw it, and its own run may have had other values. */
  readonly replayed: boolean;
  /** How many tensors its stream recorded before it. 0 in a file of tensors. */
  readonly sequence: number;
  /** @internal When it was recorded, in microseconds. */
  readonly time: number;
  /** Null in a file of tensors. */
  readonly stream: StreamInfo | null;
  /** @internal In a file that `export` made, which of its rank's processes it is from, counted from 0. */
  readonly origin?: number;
  /** The process's rank in its job. */
  readonly rank: number;

  /** True if it holds no NaN and no infinity. Cheaper than `stats`, as is `maxAbs`. */
  readonly finite: boolean;
  /** The largest finite magnitude, or 0. */
  readonly maxAbs: number;
  /** A number that the dump's tensors share if they have the same stream, model, task and name. Cheaper than `name`. */
  readonly series: number;

  /** All values, checksum verified. */
  read(): TypedArray;
  /** Fills `target` with the bytes of the values from `byteOffset` on, checksum verified. */
  readInto(target: Uint8Array, byteOffset: number): void;
  /**
   * Where the values lie as they are, in order, for a kernel to read; null if they are compressed, reordered or in
   * memory. The descriptors are valid until 32 more tensors have been read from the dump, or it is closed.
   */
  extents(): readonly Extent[] | null;
}

/** The start of a task. Its inputs follow it. */
export interface TaskBegin {
  readonly kind: 'begin';
  /** Unique in its stream. */
  readonly id: number;
  readonly name: string;
  readonly model: string | null;
  readonly label: string | null;
  readonly step: number;
  readonly stream: StreamInfo;
  /** Read from disk when asked for. */
  readonly details: TaskDetails;
  /** A second run of the operation, beside the program's own. */
  readonly replayed: boolean;
  /** @internal Its `reads`, and then its inputs. Format 1 has none. */
  readonly edges: readonly Edge[];
  /** @internal Its step is of its model's own count, and not of the program's. */
  readonly hasOwnCount: boolean;
  /** @internal */
  readonly nanUse: NaNUse;
}

/** @internal One operand of a task. */
export interface Edge {
  readonly kind: EdgeKind;
  /** The `sequence` of the tensor that fed it. */
  readonly source: number | null;
}

export interface TaskDetails {
  readonly op?: string;
  /** Names of inputs that were recorded earlier in the step, and are not recorded again. */
  readonly reads?: readonly string[];
  readonly scalars?: Readonly<Record<string, unknown>>;
  readonly phase?: 'forward' | 'backward';
  /** Those of `reads` that are weights. */
  readonly constants?: Readonly<Record<string, Constant>>;
  /** The line of the user's code that began it. */
  readonly source?: SourceLine;
  /** For a node of an exported model: its PyTorch module, such as `layers.0.mlp`, and the line of Python that made it. */
  readonly module?: string;
  readonly python?: SourceLine;
  /** Of an `InferenceSession.run`: its model, options and runtime. */
  readonly session?: SessionIdentity;
}

/** The end of a task. Its outputs come before it. */
export interface TaskEnd {
  readonly kind: 'end';
  readonly id: number;
  readonly stream: StreamInfo;
  /** Null unless the task failed. */
  readonly error: string | null;
  /** Some of its outputs were filtered out, skipped or dropped. */
  readonly lacksOutputs: boolean;
}

/** A place where tensors are missing. */
export interface Hole {
  readonly kind: 'hole';
  readonly cause: 'dropped' | 'overwritten' | 'filtered' | 'skipped' | 'damaged';
  /** How many tensors, where that is known. */
  readonly count: number | null;
  /** A phrase for people, such as "the buffer was full". */
  readonly reason: string;
  readonly stream: StreamInfo;
}

/** A remark of the collector or of an adapter. */
export interface Note {
  readonly kind: 'note';
  readonly message: string;
  readonly stream: StreamInfo;
}

/** A step whose replay did not give what the program got. */
export interface DisagreementEvent extends Disagreement {
  readonly kind: 'disagreement';
  readonly step: number;
  readonly model: string | null;
  readonly stream: StreamInfo;
}

/** The line of the user's code that made a task, by its `id`, or a tensor outside any task, by its `sequence`. */
export interface SourceEvent extends SourceLine {
  readonly kind: 'source';
  readonly task?: number;
  readonly tensor?: number;
  readonly stream: StreamInfo;
}

/** A back end that the stream's operations ran on. */
export interface BackendEvent extends BackendInfo {
  readonly kind: 'backend';
  readonly stream: StreamInfo;
}

export type DumpEvent = DumpTensor | TaskBegin | TaskEnd | Hole | Note | DisagreementEvent | SourceEvent | BackendEvent;

/** @internal A few numbers for each tensor of a batch. They may be longer than its `count`. */
export interface Columns {
  readonly sequences: Float64Array;
  /** -1 for a tensor with no step. */
  readonly steps: Float64Array;
  readonly series: Float64Array;
  /** A hash of the stream and the model. 0 in a file. */
  readonly models: Uint32Array;
  /** NaN if no value is finite, as is `max`. */
  readonly min: Float64Array;
  readonly max: Float64Array;
  /** Bits of `TRAIT`. */
  readonly traits: Uint8Array;
}

/** @internal An event of a batch. */
export interface TimedEvent {
  readonly event: DumpEvent;
  /** How many of the batch's tensors come before it. */
  readonly row: number;
  /** In microseconds. */
  readonly time: number;
}

/** @internal What a reader remembers of a batch. */
export interface BatchInfo {
  /** Of tensors. */
  readonly count: number;
  /** That of its first tensor, or if it has none, of the next one. */
  readonly firstSequence: number;
  /** Reads it again. It is then empty if a running dump has since evicted it. */
  readonly reload: () => Batch;
}

/**
 * @internal Some 1,000 tensors of one stream, or of one rank in a file, with the events between them. Making an object
 * of each of a million records costs far more than reading them, so a scan looks only at `columns` and `highlights`.
 */
export interface Batch extends BatchInfo {
  readonly stream: StreamInfo | null;
  readonly rank: number;
  /** How many batches of its stream come before it. */
  readonly position: number;
  readonly columns: Columns;
  /** Its events but for the tensors, and for the tasks that begin and end well within it. */
  readonly highlights: readonly TimedEvent[];
  /** If tasks that would discard a NaN begin in it: none of them reads a tensor before this sequence number. */
  readonly guardedFrom?: number;
  /** In a file, an error for each tensor that has no row because its values are damaged. */
  readonly unreadable?: readonly Error[];
  /** In a file, the bytes that were read for its columns. */
  readonly valueBytes?: number;
  tensor(row: number): DumpTensor;
  /** All its events, in order. */
  entries(): TimedEvent[];
}

/** @internal A dump as it was at one moment. It is the one way in which a dump is read. */
export interface Reader {
  /** The one pass, stream after stream. A batch is valid until the next is asked for. Its tensors and events last. */
  batches(): Iterable<Batch>;
  /** How far the pass has come: in the tensors of a run or the bytes of a file, with their total if it is known. */
  progress(): [done: number, total?: number];
  /** A stream's batches by their positions. This and `seek` first take the pass to its end. */
  index(stream: StreamInfo | null): readonly BatchInfo[];
  seek(stream: StreamInfo | null, position: number): Batch;
}

export interface UnfinishedTask {
  readonly id: number;
  readonly name: string;
  readonly step: number;
  readonly stream: StreamInfo;
}

/** How a run went. A file of tensors is `complete`, with nothing lost. */
export interface DumpSummary {
  readonly status: Status;
  /** Why it is not `complete`, where that is known: an exit code, a signal, an error. */
  readonly reason: string | null;
  readonly recorded: number;
  readonly dropped: number;
  readonly overwritten: number;
  /** How many steps level `watch` looked at, how many of them went wrong, and how many of those it kept. */
  readonly watched: number;
  readonly wentWrong: number;
  readonly keptSteps: number;
  /** Oldest first. */
  readonly unfinished: readonly UnfinishedTask[];
}

export interface TensorFilter {
  /** A glob, as is `task`. */
  name?: string;
  step?: number;
  task?: string;
  role?: Role;
  model?: string;
  label?: string;
  rank?: number;
  /** One process of a run, or with `thread` one of its worker threads. The main thread is 0. */
  pid?: number;
  thread?: number;
}

export interface OpenOptions {
  /** The dtype of `.npy` data that is saved as opaque bytes. */
  dtype?: Dtype;
  /** Read every record from the segments and check every checksum. What fails is a `damaged` hole, not a tensor. */
  verify?: boolean;
}

/** A recorded run, or a file or folder of tensors. What it hands out stays usable until `close`. */
export interface Dump extends Disposable {
  /** The run's folder or the file, which is not the path given if that was a folder of runs. */
  readonly path: string;
  readonly kind: 'run' | 'file';
  readonly runId: string | null;
  readonly streams: readonly StreamInfo[];
  /** In the order recorded, streams merged by time. Each pass over a running dump sees what is there by then. */
  events(): IterableIterator<DumpEvent>;
  tensors(filter?: TensorFilter): IterableIterator<DumpTensor>;
  /** Free after a whole pass over `events` or `tensors`, which it describes; otherwise it makes one. */
  summary(): DumpSummary;
  /** @internal `events` and `tensors` are views of one. `verify` is as in `OpenOptions`. */
  reader(verify?: boolean): Reader;
  close(): void;
}
