import type { BackendInfo } from '../../backend.js';
import type { JsonNumber } from '../../json.js';
import type { Constant, Disagreement, Dump, DumpSummary, Hole, SourceLine, Status } from '../../read/dump.js';
import type { Float16Advice } from '../../replayed.js';
import type { Process, TensorRow } from '../describe.js';
import type { Between, Finding, Gap, Member } from '../finding.js';
import type { JsonElement } from '../values.js';

/** The first NaN or Inf of a tensor. */
export interface Sighting extends Pick<TensorRow, 'name' | 'step' | 'task' | 'rank'> {
  /** Flat, in row-major order. */
  index: number;
}

export interface TaskInput {
  name: string;
  /** Null if it was never recorded: a weight, or a tensor that was filtered out. */
  tensor: TensorRow | null;
  /**
   * Its element that went into the first bad one, if the operation works element by element and values are kept; or
   * its value, if it is a constant.
   */
  value: JsonNumber | null;
  /** All its values, if it is a few integers. */
  values: JsonElement[] | null;
  /** If the task says that it is a weight. */
  constant: Pick<Constant, 'dtype' | 'shape'> | null;
}

export interface TaskReport {
  name: string;
  op: string | null;
  /** For a node of an exported model: its PyTorch module, and the line of Python that made it. */
  module: string | null;
  python: SourceLine | null;
  phase: 'forward' | 'backward' | null;
  model: string | null;
  /** It is a node of a model's replay. */
  replayed: boolean;
  step: number;
  /** For an eager operation, whose own step says little. */
  between: Between | null;
  rank: number;
  process: Process | null;
  scalars: Readonly<Record<string, unknown>>;
  inputs: TaskInput[];
  /** For a task that failed or never ended, what its buffers held then. */
  outputs: TensorRow[];
}

/** Where a NaN or an Inf comes from. */
export interface Origin {
  /**
   * `born`: a task made it, from inputs that had none. `fed`: a task was given it, and no recorded one made it.
   * `seen`: nothing that was recorded tells how it got there.
   */
  kind: 'born' | 'fed' | 'seen';
  tensor: TensorRow;
  /** Flat index of the first bad element. */
  index: number;
  /** The task that made it or was given it. */
  task: TaskReport | null;
  /** The likely cause, such as "log of a negative number", where the inputs show one. */
  cause: string | null;
}

/** Where something happened, in the user's terms. */
export interface Located {
  /** The line of the user's own code that made the operation or call. */
  source: SourceLine | null;
  /** That of `withLabel`. */
  label: string | null;
}

export interface NaNOrigin extends Origin, Located {
  /** The Inf that led to the NaN, traced back through the outputs that passed it on, which are named in order. */
  fromInf: (Origin & { mask: boolean; via: string[] }) | null;
  /** Why tensors are missing before it. Unless this is empty, the true origin may be earlier. */
  missingBefore: Hole['cause'][];
  /** If it is in a weight of an ONNX model, the first node that reads the weight. */
  weightOf: string | null;
  /** The task that read it and put out finite values, if it reached no result as a NaN. */
  swallowedBy: string | null;
  /** A task that removed part of it, after which the dump cannot tell whether the rest is of `bornLater`. */
  thinnedBy: string | null;
  /** It was followed through a tensor that only its statistics link to an earlier one, and those say too little. */
  guessed: boolean;
  /** Nothing is known to use it, and it could not be followed far enough to rule out a guard. */
  mayBeDiscarded: boolean;
  /** Set if the program's own run did not meet it: only a device that computes in float16 would, or only the replay did. */
  onlyIn: 'float16' | 'replay' | null;
  /** In how many steps of the dump a NaN begins in this way, and the first few of their labels. */
  steps: number;
  labels: string[];
}

/** The origins of the NaNs that begin anew in other steps. */
export interface OtherNaNs extends Sample<NaNOrigin> {
  /** How many steps with a NaN the search had no time for. */
  untraced: number;
}

export interface FailedTask extends TaskReport, Located {
  error: string;
  /** It only passed on the error of the task before it in the list, which ran inside it. */
  passedOn: boolean;
}

export interface InfOrigin extends Origin, Located {
  /** It was put there on purpose, as in an attention mask. */
  mask: boolean;
  /** How often an Inf began in a tensor of this name. */
  count: number;
  /** Whether it led to the NaN that matters. Null if the dump cannot tell. */
  ledToNaN: boolean | null;
}

export interface Magnitude extends Pick<TensorRow, 'name' | 'step' | 'task' | 'rank' | 'process'> {
  /** The largest finite magnitude in the tensor, masks left out. */
  maxAbs: number;
}

export interface Explosion extends Magnitude {
  /** The last step at which it was still near its first magnitude. */
  from: { step: number; maxAbs: number };
}

/** How many there are, and the first few of them. */
export interface Sample<Item> {
  count: number;
  first: Item[];
}

export type SuspectKind =
  'zeros' | 'constant' | 'constant-channel' | 'same-output' | 'masked-row' | 'empty-batch' | 'saturation';

/** Something that looks wrong, although no value is NaN. */
export interface Suspect {
  kind: SuspectKind;
  /** The operation where it begins, or the model's input if it was fed so. Null if the dump cannot tell. */
  name: string | null;
  message: string;
  /** The tensor in which it shows. */
  tensor: TensorRow;
  /** That operation's output, or that input. */
  origin: TensorRow | null;
}

export interface RankReport {
  rank: number;
  hosts: string[];
  lastStep: number | null;
  firstNaN: Sighting | null;
}

export type CheckTopic =
  | 'nan'
  | 'other-nan'
  | 'ending'
  | 'failed'
  | 'damaged'
  | 'dropped'
  | 'verdict'
  | 'watch'
  | 'disagreement'
  | 'suspect'
  | 'inf'
  | 'discarded'
  | 'float16';

export interface CheckFinding extends Finding<CheckTopic> {
  /** Its place in `otherNaNs.first`, `infs.first`, `suspects` or `disagreements`. */
  readonly item?: number;
}

/** What `tensordump check --json` prints. */
export interface CheckReport extends CheckFacts {
  /** False if a NaN matters, records were dropped or damaged, the run did not complete, or nothing was checked. */
  ok: boolean;
  /** The most important first. */
  findings: CheckFinding[];
}

export interface CheckFacts extends Pick<Dump, 'path' | 'kind' | 'runId'>, Omit<DumpSummary, 'unfinished'> {
  /** Set if only what has this label was looked at. */
  label: string | null;
  /** The tensors that are there, and were looked at. */
  checked: number;
  /** Places where records are damaged. Without `verified`, only those that reading the index met. */
  damaged: number;
  verified: boolean;
  steps: { first: number; last: number } | null;

  /** The first that no guard discards: in the order recorded within a rank, and by step across ranks, as is `firstInf`. */
  firstNaN: Sighting | null;
  firstInf: Sighting | null;
  tensorsWithNaN: number;
  tensorsWithInf: number;
  nanOrigin: NaNOrigin | null;
  otherNaNs: OtherNaNs;
  /** If the first NaN was not born in a task, the first one after it that was. If it was thinned, the other that may be left. */
  bornLater: Origin | null;
  /** The NaNs before it that a guard discards, each name once. */
  discarded: Sample<Origin & { guard: string | null }>;
  infOrigin: Origin | null;
  /** Whether the first Inf led to the first NaN. Null if there is no Inf, or the dump cannot tell. */
  infLedToNaN: boolean | null;
  /** Every place where an Inf begins, up to the NaN that matters. Each name is listed once, and masks last. */
  infs: Sample<InfOrigin>;
  /** They do not change `ok`. */
  suspects: Suspect[];
  /** Where a replay did not give what the program got: the first of each model and cause, with its number of `steps`. */
  disagreements: (Disagreement & Pick<TaskReport, 'step' | 'model' | 'rank' | 'process'> & { steps: number })[];

  /** Oldest first. The newest 20 have the other fields of a task too. */
  unfinished: (Pick<TaskReport, 'name' | 'step' | 'rank'> & Partial<TaskReport & Located>)[];
  failed: Sample<FailedTask>;
  /** How many tasks failed, without those that only passed an error on. */
  errors: number;
  /** One entry for each cause and reason, with its total where that is known. */
  holes: Gap[];
  notes: string[];
  /** Those that the runtimes computed on. */
  backends: BackendInfo[];
  ranks: RankReport[];
  /** Each process and worker thread, with how its own recording ended. */
  processes: (Member & { format: number; status: Status; lastStep: number | null })[];

  /** Tensors that float16 could not hold: a value would become Inf, or all would become 0. Each name is listed once. */
  float16: {
    overflow: Sample<Magnitude>;
    vanish: Sample<Magnitude>;
    /** Of a `replay --precision float16`, the names of all nodes to keep in float32. Null for any other dump. */
    keep: string[] | null;
    /** Why they are kept, and how close the outputs then are. */
    advice: Omit<Float16Advice, 'keep'> | null;
  };
  exploding: Sample<Explosion>;
}
