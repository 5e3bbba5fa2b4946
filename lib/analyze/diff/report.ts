import type { BackendInfo } from '../../backend.js';
import type { JsonNumber } from '../../json.js';
import type { Comparison } from '../../native/comparison.js';
import type { Dump, DumpTensor, Status } from '../../read/dump.js';
import type { Disagreement } from '../../replayed.js';
import type { Process } from '../describe.js';
import type { Finding, Member } from '../finding.js';
import type { JsonElement } from '../values.js';
import type { Side } from './sides.js';

/** One tensor of a pair. `position` is its place among all tensors of its dump, from 0. */
export type PairedTensor = Pick<
  DumpTensor,
  'name' | 'step' | 'task' | 'model' | 'rank' | 'dtype' | 'shape' | 'replayed'
> & {
  process: Process | null;
  position: number;
};

/**
 * How two tensors differ, as JSON can hold it. The name, step, task and role are a's, or b's if only b is a run.
 * The task is the model's whole run if either side has the tensor from that.
 */
export interface PairReport
  extends Pick<DumpTensor, 'name' | 'step' | 'task' | 'role'>,
    Comparison<JsonNumber, JsonElement> {
  /** The op of its task, if it is an output. */
  op: string | null;
  /** Its place among the pairs, in execution order. */
  order: number;
  a: PairedTensor;
  b: PairedTensor;
  /** `statistics` if either side has no values. Then `maxAbs` and `maxRel` are of the statistics. */
  by: 'values' | 'statistics';
  /** The statistic that differs most, if the pair was compared by them and is not equal. */
  statistic: { name: string; a: number | null; b: number | null } | null;
}

/** The operation in which the error began: its inputs agree, and its output has far more error than anything before. */
export interface ErrorJump {
  task: string;
  op: string | null;
  /** The PyTorch module that it was exported from. */
  module: string | null;
  /** The inputs that were compared, each with its `error`. */
  inputs: { name: string; error: number }[];
  output: PairReport;
}

/** Where the error began, if the values between several operations have no partner. Any of the `nodes` may be at fault. */
export interface ErrorRegion extends Pick<ErrorJump, 'module' | 'inputs' | 'output'> {
  nodes: Pick<ErrorJump, 'task' | 'op' | 'module'>[];
  /** The model's inputs that go into these nodes, and were not compared. */
  uncomparedInputs: string[];
}

/** The channels that hold far more than their share of an error. */
export interface Channels {
  axis: number;
  count: number;
  worst: { index: number; share: number }[];
}

/** What a quantizer does to its input. */
export interface Quantizer {
  task: string;
  input: string;
  /** The least and the greatest value that it can hold, and the step between two. */
  range: [number, number];
  scale: number;
  /** How many values were looked at, how many lie outside the range, and how many others it rounds to zero. */
  values: number;
  clipped: number;
  erased: number;
  error: number;
}

/** An operation that adds error of its own. Each error is the norm of the difference over that of the reference. */
export interface ErrorSource extends Pick<ErrorJump, 'task' | 'op' | 'module'> {
  model: string | null;
  step: number;
  output: string;
  /** The other layers that may have added it, as the values between them have no partner. */
  alternatives: string[];
  added: JsonNumber;
  /** Its part of the squared error that all operations add. */
  share: number;
  /** False if `added` is an estimate, and the operation may only pass on the error that came in. */
  certain: boolean;
  inputError: JsonNumber;
  outputError: JsonNumber;
  channels: Channels | null;
  /** Its own, or that of its input under dynamic quantization. */
  quantizer: Quantizer | null;
}

/** The sum of the shares of a layer's operations. */
export interface ModuleError {
  module: string;
  operations: number;
  share: number;
}

/** @internal One operation's part of the error that all add. */
export interface Share extends Pick<ModuleError, 'module' | 'share'> {
  model: string | null;
}

export interface LogitsReport {
  name: string;
  /** How many rows were looked at, and in how many the largest value has the same place. */
  rows: number;
  topAgrees: number;
  /** The mean Kullback-Leibler divergence of A's softmax from B's, in nats. */
  kl: JsonNumber;
}

/** A simple rule that makes A's values of B's. Of several that apply together, `kind` is the first in this order. */
export interface Relation {
  kind: 'axes' | 'reversed' | 'shift' | 'scale';
  message: string;
}

/** Where two runs that were fed the same whole numbers, such as tokens, are first fed different ones. */
export interface Parting {
  input: PairReport;
  /** How many later pairs follow from that. They count as neither compared nor different. */
  leftOut: number;
}

/** The pairs that differ, and follow from random numbers. They count as neither compared nor different. */
export interface RandomDraws {
  /** The one whose numbers reach an output, or else the first. Null if the dump does not have it. */
  node: Pick<ErrorJump, 'task' | 'op' | 'module'> | null;
  /** The first of these pairs, the first that a program got, and the first that has a NaN on only one side. */
  first: PairReport;
  reaches: PairReport | null;
  nan: PairReport | null;
  leftOut: number;
}

/** Why the first divergence depends on what else the larger run has. `a` and `b` are the first values of `name`. */
export interface AlignmentCause {
  kind: 'position' | 'scale' | 'shape' | 'rows' | 'tokens' | 'mask' | 'cache' | 'padding';
  name: string;
  a: number[];
  b: number[];
}

export interface AlignmentReport {
  smaller: Side;
  /** Its steps, each with the ranges of the larger run's input that it has, or null. At most 1,000 of either kind. */
  steps: {
    model: string | null;
    step: number | null;
    within: { step: number | null; input: string; shape: number[]; ranges: [from: number, to: number][] } | null;
  }[];
  /** How many of its steps were found and not found, and how many of the larger run's hold none of them. */
  found: number;
  notFound: number;
  otherSteps: number;
  /** Its values that were not compared: they follow from the shapes and differ, or their part cannot be told. */
  ofShapes: number;
  leftOut: number;
  cause: AlignmentCause | null;
}

export interface SideReport {
  path: string;
  kind: Dump['kind'];
  status: Status;
  processes: Member[];
  /** Those that its runtimes computed on. */
  backends: BackendInfo[];
  /** How many tensors were selected, and how many of them have no partner. */
  tensors: number;
  unpaired: number;
  /** Others that were not compared: the partner was evicted; a hole hides which it is; another process was chosen. */
  partnerEvicted: number;
  uncertain: number;
  notChosen: number;
  /** Inner values that only this side has because a converter changed the graph. They are no difference. */
  converted: number;
  dropped: number;
  overwritten: number;
  /** Damaged places, and tensors whose values could not be trusted and were not compared. */
  damaged: number;
  /** Where a replay did not give what the program got: the first for each model and cause. */
  disagreements: (Disagreement & { step: number; model: string | null; process: Process | null })[];
}

export type DiffTopic =
  | 'verdict'
  | 'divergence'
  | 'jump'
  | 'sources'
  | 'modules'
  | 'logits'
  | 'parting'
  | 'random'
  | 'alignment'
  | 'disagreement'
  | 'backend'
  | 'nan'
  | 'unpaired'
  | 'uncertain'
  | 'processes'
  | 'names'
  | 'ending'
  | 'dropped'
  | 'evicted'
  | 'damaged'
  | 'statistics'
  | 'note';

export interface DiffFinding extends Finding<DiffTopic> {
  /** Null if it is about both. */
  readonly side: Side | null;
}

/** What `tensordump diff --json` prints. */
export interface DiffReport {
  /**
   * Something was compared, no pair differs, nothing was dropped or damaged, and every tensor has a partner, unless
   * that was evicted. Between a run and a file, partners may be missing if the model's outputs were compared.
   */
  equal: boolean;
  /** It is `equal`, and both runs are complete. Otherwise the command exits 1. */
  ok: boolean;
  /** The most important first. The first is the answer, and says what was not looked at. */
  findings: DiffFinding[];
  compared: number;
  different: number;
  /** How many of the compared pairs had only their statistics to go by. */
  byStatistics: number;
  /** How many have a replay's value on a side, and how many hold nothing but NaN on both. */
  replayed: number;
  nanPairs: number;
  /** Names of tensors with no partner, each once, and at most 10,000. */
  onlyInA: string[];
  onlyInB: string[];
  firstDivergence: (PairReport & { relation: Relation | null }) | null;
  parting: Parting | null;
  random: RandomDraws | null;
  /** Null unless `align` found runs of different shapes. */
  alignment: AlignmentReport | null;
  errorJump: ErrorJump | null;
  errorRegion: ErrorRegion | null;
  /** The operations that add the most error, worst first, and the sums by module. */
  errorSources: ErrorSource[];
  errorByModule: ModuleError[];
  logits: LogitsReport | null;
  /** The pair with the greatest `error`, equal or not. Null if none has any. */
  largestError: PairReport | null;
  a: SideReport;
  b: SideReport;
  /** What a reader should know about how the two were paired. */
  notes: string[];
  /** In execution order. Past `maxPairs`, each is the worst of `pairsPerEntry` pairs in a row. */
  pairs: PairReport[];
  pairsPerEntry: number;
}
