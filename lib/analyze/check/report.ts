import type { JsonNumber } from '../../json.js';
import type { Hole, Status } from '../../read/dump.js';
import type { TensorRow } from '../describe.js';

/** The first NaN or Inf of a tensor. */
export interface Sighting {
  name: string;
  step: number | null;
  task: string | null;
  rank: number;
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
}

export interface TaskReport {
  name: string;
  op: string | null;
  phase: 'forward' | 'backward' | null;
  model: string | null;
  step: number;
  rank: number;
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

export interface NaNOrigin extends Origin {
  /** The Inf that led to the NaN, traced back through the outputs that passed it on, which are named in order. */
  fromInf: (Origin & { via: string[] }) | null;
  /** Why tensors are missing before it. Unless this is empty, the true origin may be earlier. */
  missingBefore: Hole['cause'][];
}

export interface Magnitude {
  name: string;
  task: string | null;
  rank: number;
  step: number | null;
  /** The largest finite magnitude in the tensor. */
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

export interface RankReport {
  rank: number;
  hosts: string[];
  lastStep: number | null;
  firstNaN: Sighting | null;
}

/** What `tensordump check --json` prints. */
export interface CheckReport {
  /** False if there is a finding: a NaN, dropped or damaged records, or a run that did not complete. */
  ok: boolean;
  path: string;
  kind: 'run' | 'file';
  runId: string | null;
  status: Status;
  /** Why the run is not `complete`, where that is known. */
  reason: string | null;
  recorded: number;
  dropped: number;
  overwritten: number;
  /** The tensors that are there, and were looked at. */
  checked: number;
  /** Places where records are damaged. Without `verified`, only those that reading the index met. */
  damaged: number;
  verified: boolean;
  steps: { first: number; last: number } | null;

  /** In the order recorded within a rank, and by step across ranks, as is `firstInf`. */
  firstNaN: Sighting | null;
  firstInf: Sighting | null;
  tensorsWithNaN: number;
  tensorsWithInf: number;
  nanOrigin: NaNOrigin | null;
  /** If the first NaN was not born in a task: the first one after it that was. */
  bornLater: Origin | null;
  infOrigin: Origin | null;
  /** Whether the first Inf led to the first NaN. Null if there is no Inf, or the dump cannot tell. */
  infLedToNaN: boolean | null;

  /** Oldest first. The newest 20 have the other fields of a task too. */
  unfinished: (Pick<TaskReport, 'name' | 'step' | 'rank'> & Partial<TaskReport>)[];
  failed: Sample<TaskReport & { error: string }>;
  /** One entry for each cause and reason, with its total where that is known. */
  holes: Pick<Hole, 'cause' | 'reason' | 'count'>[];
  notes: string[];
  ranks: RankReport[];

  /** Tensors that float16 could not hold: a value would become Inf, or all would become 0. Each name is listed once. */
  float16: { overflow: Sample<Magnitude>; vanish: Sample<Magnitude> };
  exploding: Sample<Explosion>;
}
