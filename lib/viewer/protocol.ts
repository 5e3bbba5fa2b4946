// What the page asks and what it is told. The server and a saved report both answer in these shapes.

import type { TensorRow } from '../analyze/describe.js';
import type { ErrorSource, ModuleError } from '../analyze/diff/report.js';
import type { Finding } from '../analyze/finding.js';
import type { Histogram } from '../analyze/histogram.js';
import type { Slice } from '../analyze/slice.js';
import type { JsonElement } from '../analyze/values.js';
import type { JsonNumber } from '../json.js';
import type { Comparison } from '../native/comparison.js';
import type { Dump, Status } from '../read/dump.js';
import type { Dtype } from '../tensor/dtypes.js';

/**
 * A tensor, by its index from 0: those of A, one process or thread after another, and then those of B. Indexes move in
 * a running dump, so `id` decides where the dump has that stream. Otherwise this means the nearest tensor that has the
 * name and step.
 */
export interface Ref {
  at: number;
  name?: string;
  step?: number | null;
  /** Its stream and its sequence number there. A file's tensors have none. */
  id?: string;
  side?: 'b';
}

export type NamedRef = Ref & { name: string; step: number | null };

/** How a tensor of A compares with its partner. */
export interface PairMatch extends Pick<Comparison<JsonNumber>, 'equal' | 'maxAbs' | 'cosine' | 'differing'> {
  /** The partner's index. */
  partner: number;
  error: JsonNumber;
  /** Flat index of the value that is furthest off. */
  worst: number | null;
}

export interface Row extends TensorRow, Pick<Ref, 'at' | 'id' | 'side'> {
  op: string | null;
  module: string | null;
  /** It only works out a shape or holds a constant, and nothing is wrong with it. */
  bookkeeping?: true;
  match?: PairMatch;
  partnerName?: string;
  /** It should have a partner, and has none. */
  unpaired?: true;
}

export interface Statement extends Pick<Finding, 'severity' | 'text' | 'command'>, Partial<Pick<Finding, 'caveats'>> {
  /** The tensors that it is about, the main one first. */
  refs: NamedRef[];
  /** The task that it is about, if that failed or never ended and recorded no tensor of its own. */
  task?: Links;
}

export interface DumpHeader {
  title: string;
  kind: Dump['kind'];
  status: Status;
}

export type OutlinePart = 'sources' | 'layers' | 'modules' | 'suspects' | 'steps';

export interface Overview {
  /** Rises whenever a dump has changed. */
  version: number;
  /** Rises whenever a dump had to be opened again, after which any value may be another. */
  opening: number;
  /** Why a dump can no longer be read. All else is then out of date. */
  lost?: string;
  a: DumpHeader;
  b: DumpHeader | null;
  tensors: number;
  steps: { first: number; last: number } | null;
  /** Whether level `watch` chose the steps. */
  isWatched: boolean;
  ranks: number[];
  /** The parts of the outline that this dump has. */
  parts: OutlinePart[];
  /** The most important first. */
  statements: Statement[];
  /** What `diff`, and then `check`, print. */
  transcript: string;
  chart: Chart;
}

/** What some tensors come to: those in a row, of a module, or of a step. */
export interface GroupSummary {
  count: number;
  min: number | null;
  max: number | null;
  /** How many of them hold a NaN, hold an Inf, and differ from their partners. */
  nan: number;
  inf: number;
  differing: number;
  /** The largest, or null if none has a partner. */
  error: JsonNumber | null;
  /** The one to look at: the first with a NaN, a difference or an Inf, or else the largest. */
  pick: Ref & { step: number | null; mean?: number | null };
}

export interface Chart {
  /** The number of the first tensor, and how many there are in all and in each bucket. */
  from: number;
  count: number;
  width: number;
  buckets: GroupSummary[];
}

/** The tensors that share one's name, task, model and process. */
export interface History extends Chart {
  /** The bucket that holds it, and the indexes of the two next to it. */
  current: number;
  previous?: number;
  next?: number;
}

export interface ModuleNode extends GroupSummary {
  label: string;
  /** What selects its tensors. */
  model?: string;
  module?: string;
  findings: number;
  /** Its part of the error that all operations add. */
  share: number;
  children: ModuleNode[];
}

export interface StepNode extends GroupSummary {
  step: number;
  model: string | null;
  rank: number;
  label: string | null;
}

export interface Outline {
  modules: ModuleNode[];
  sources: (ErrorSource & { ref?: NamedRef })[];
  layers: ModuleError[];
  suspects: Statement[];
  /** Those with a fault are kept before any other. */
  steps: StepNode[];
  stepCount: number;
}

export type SortKey = 'at' | 'name' | 'step' | 'size' | 'min' | 'max' | 'mean' | 'std' | 'faults' | 'error';
export type Only = 'faults' | 'differing' | 'compared' | 'unpaired';

export interface TableSettings {
  /** Part of the name of a tensor, its partner, its task or its module, or a glob. */
  search?: string;
  only?: Only;
  rank?: number;
  model?: string;
  module?: string;
  inStep?: number;
  /** Whether shape bookkeeping is listed too. */
  shapes?: boolean;
  sort?: SortKey;
  descending?: boolean;
}

export interface RowQuery extends TableSettings {
  /** From 0. Without it, the page that holds the tensor at `around`. */
  page?: number;
  around?: number;
}

export interface RowPage {
  page: number;
  total: number;
  /** How many more would be listed with `shapes`. */
  hidden: number;
  rows: Row[];
}

export interface Link {
  label: string;
  /** Null if it was never recorded. */
  row: Row | null;
  /** What is known of a weight or a constant: its value, or its dtype and shape. */
  constant?: string;
  /** For a task's own copy of an input: the earlier tensor that it is a copy of. */
  source?: Row;
  /** Only their statistics link the two. */
  inferred?: boolean;
}

export interface Links {
  task: { label: string; scalars: string; ending: string | null; module: string | null } | null;
  /** As `file:line`: the user's own code, and the Python that a node was exported from. */
  lines: string[];
  /** The call of `replay` that runs its step again. */
  command?: string;
  /** The tensors of its task. */
  inputs: Link[];
  outputs: Link[];
  /** The tasks that read it, each with its first output. */
  consumers: Link[];
}

export type Mark = 'nan' | 'inf' | 'differs';

/** An operation, or a tensor that no recorded operation made. */
export interface FlowNode {
  title: string;
  /** Null for an operation that recorded no tensor. */
  tensor: { ref: NamedRef; shape: readonly number[]; error?: JsonNumber } | null;
  mark: Mark | null;
  /** How many of its neighbours were left out for want of room. */
  more: number;
}

/** The first node is the selected one. Edges name nodes by their places. */
export interface Flow {
  nodes: FlowNode[];
  edges: { from: number; to: number; mark: Mark | null; inferred: boolean }[];
}

export interface Detail {
  row: Row;
  partner: (TensorRow & Ref) | null;
  /** Both are null in a report that holds only the row. */
  links: Links | null;
  flow: Flow | null;
}

export interface Histograms {
  a: Histogram;
  b: Histogram | null;
}

/** Each channel's part of a pair's squared error. A bar is the worst of `width` channels. */
export interface ChannelErrors {
  axis: number;
  count: number;
  width: number;
  bars: { index: number; share: number }[];
  /** How many values were looked at, from the start of the tensor. */
  values: number;
}

/** One number a cell, row by row. */
export interface Numbers {
  bits: 32 | 64;
  base64: string;
}

export interface Cells extends Numbers {
  dtype: Dtype;
  /** The elements in full, where a number cannot hold them. */
  exact?: JsonElement[];
}

export interface Plane {
  shape: readonly number[];
  slice: Slice;
  rows: number;
  columns: number;
  /** The elements that a cell stands for, down and across. */
  block: [number, number];
  /** Which element of its block each cell shows, counted row by row. Null if a block is one element. */
  picks: Numbers | null;
  /** If not, all of a block was looked at to choose that element. */
  isSampled: boolean;
  /** The element to look at, and its cell if the slice has it. */
  focus: { position: number[]; reason: string; cell: { row: number; column: number } | null } | null;
  a: Cells;
  b: Cells | null;
  difference: Cells | null;
}

export interface Questions {
  /** Null if `version` is still the latest. */
  overview: [{ version?: number }, Overview | null];
  outline: [object, Outline];
  chart: [{ from?: number; to?: number; shapes?: boolean }, Chart];
  rows: [RowQuery, RowPage];
  /** `shift` asks for the same tensor so many steps later. */
  tensor: [Ref & { shift?: number }, Detail];
  history: [Ref, History];
  histogram: [Ref, Histograms];
  channels: [Ref, ChannelErrors | null];
  plane: [Ref & { slice?: string }, Plane];
}

export type Topic = keyof Questions;
export type Query<T extends Topic> = Questions[T][0];
export type Answer<T extends Topic> = Questions[T][1];

/** What a report holds in the place of a server. */
export interface Saved {
  /** In milliseconds since 1970. */
  time: number;
  overview: Overview;
  outline: Outline;
  rows: Row[];
  /** How many rows the whole dump has under each filter, and under none. */
  totals: Record<Only | 'all', number>;
  /** By a tensor's index. */
  tensors: Record<number, { [T in 'tensor' | 'history' | 'histogram' | 'channels' | 'plane']?: Answer<T> }>;
}

/** The JSON in a page, by the id of its element: all answers in a report, and the overview in a page that is served. */
export interface Embedded {
  saved?: Saved;
  overview?: Overview;
}
