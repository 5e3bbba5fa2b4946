// What the page asks and what it is told. The server and a saved report both answer in these shapes.

import type { TensorRow } from '../analyze/describe.js';
import type { Finding } from '../analyze/finding.js';
import type { Histogram } from '../analyze/histogram.js';
import type { Slice } from '../analyze/slice.js';
import type { JsonNumber } from '../json.js';
import type { Comparison } from '../native/comparison.js';
import type { Dump, Status } from '../read/dump.js';

/**
 * A tensor, by its index among all those of its dump, from 0, one process or thread after another. Indexes can move in a
 * running dump, so with a name this means the nearest tensor that has that name and step.
 */
export interface Ref {
  at: number;
  name?: string;
  step?: number | null;
}

/** How a tensor compares with its partner in the other dump. */
export interface Match extends Pick<Comparison<JsonNumber>, 'equal' | 'maxAbs' | 'cosine' | 'differing'> {
  /** The partner's index. */
  partner: number;
  error: JsonNumber;
  /** Flat index of the value that is furthest off. */
  worst: number | null;
}

export interface Row extends TensorRow {
  at: number;
  match?: Match;
}

export interface Statement extends Pick<Finding, 'severity' | 'text'>, Partial<Pick<Finding, 'caveats'>> {
  /** The tensors that it is about, the main one first. */
  refs: Required<Ref>[];
}

export interface Side {
  title: string;
  kind: Dump['kind'];
  status: Status;
}

export interface Overview {
  /** Rises whenever a running dump has changed. */
  version: number;
  a: Side;
  b: Side | null;
  tensors: number;
  steps: { first: number; last: number } | null;
  ranks: number;
  /** The most important first. */
  statements: Statement[];
  /** What `check`, and then `diff`, print. */
  transcript: string;
  chart: Chart;
}

/** Some tensors in a row. */
export interface Bucket {
  min: number | null;
  max: number | null;
  /** How many of them hold a NaN, hold an Inf, and differ from their partners. */
  nan: number;
  inf: number;
  differing: number;
  /** The largest, or null if none has a partner. */
  error: JsonNumber | null;
  /** The one to look at: the first with a NaN, an Inf or a difference, or else the largest. */
  pick: Ref & { step: number | null; mean?: number | null };
}

export interface Chart {
  /** The number of the first tensor, and how many there are in all and in each bucket. */
  from: number;
  count: number;
  width: number;
  buckets: Bucket[];
}

/** The tensors that share one's name, task, model and process, and the indexes of the two next to it. */
export interface History extends Chart {
  previous?: number;
  next?: number;
}

export type SortKey = 'at' | 'name' | 'step' | 'size' | 'min' | 'max' | 'mean' | 'std' | 'faults' | 'error';

export interface Listing {
  /** Part of a tensor's or a task's name, or a glob. */
  search?: string;
  only?: 'faults' | 'differing';
  sort?: SortKey;
  descending?: boolean;
}

export interface RowQuery extends Listing {
  /** From 0. Without it, the page that holds the tensor at `around`. */
  page?: number;
  around?: number;
}

export interface RowPage {
  page: number;
  total: number;
  rows: Row[];
}

export interface Link {
  label: string;
  /** Null if it was never recorded. */
  row: Row | null;
  /** For a task's own copy of an input: the earlier tensor that it is a copy of. */
  source?: Row;
  /** Only their statistics link the two. */
  inferred?: boolean;
}

export interface Detail {
  row: Row;
  partner: TensorRow | null;
  task: { label: string; scalars: string; ending: string | null } | null;
  /** The tensors of its task. */
  inputs: Link[];
  outputs: Link[];
  /** The tasks that read it, each with its first output. */
  consumers: Link[];
}

export interface Histograms {
  a: Histogram;
  b: Histogram | null;
}

/** One number a cell, row by row. */
export interface Cells {
  bits: 32 | 64;
  base64: string;
  /** The elements in full, where a number cannot hold them. */
  spelled?: string[];
}

export interface Plane {
  shape: readonly number[];
  slice: Slice;
  rows: number;
  columns: number;
  /** The elements that a cell stands for, down and across. */
  block: [number, number];
  /** If null, a cell shows the most extreme element of its block. Otherwise it shows the one at these offsets. */
  samples: [number[], number[]] | null;
  a: Cells;
  b: Cells | null;
  difference: Cells | null;
}

export interface Questions {
  overview: [object, Overview];
  chart: [{ from: number; to: number }, Chart];
  rows: [RowQuery, RowPage];
  tensor: [Ref, Detail];
  history: [Ref, History];
  histogram: [Ref, Histograms];
  plane: [Ref & { slice?: string }, Plane];
}

export type Topic = keyof Questions;
export type Query<T extends Topic> = Questions[T][0];
export type Answer<T extends Topic> = Questions[T][1];

/** What a report holds in the place of a server. */
export interface Saved {
  overview: Overview;
  rows: Row[];
  /** By a tensor's index. */
  tensors: Record<number, { [T in 'tensor' | 'history' | 'histogram' | 'plane']?: Answer<T> }>;
}

/** The JSON in a page, by the id of its element: all answers in a report, and the overview in a page that is served. */
export interface Embedded {
  saved?: Saved;
  overview?: Overview;
}
