import { basename, resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { CheckReport } from '../analyze/check/report.js';
import { type CheckOptions, checkWith } from '../analyze/check.js';
import { Dataflow } from '../analyze/dataflow.js';
import { describeTensor } from '../analyze/describe.js';
import type { DiffOptions } from '../analyze/diff/options.js';
import type { DiffReport, PairReport } from '../analyze/diff/report.js';
import { diffDumps } from '../analyze/diff.js';
import { countInParts, type Histogram } from '../analyze/histogram.js';
import { jsonNumber } from '../json.js';
import { sameShape } from '../native/comparison.js';
import type { Dump, DumpTensor, Status } from '../read/dump.js';
import { chartOf } from './chart.js';
import { linksOf } from './links.js';
import { orderOf, pageOf } from './order.js';
import { readPlane } from './plane.js';
import type { Answer, Match, Overview, Query, Ref, Row, Side } from './protocol.js';
import { checkStatements, diffStatements } from './statements.js';
import { type BatchColumns, columnsOf, TensorIndex } from './tensor-index.js';

const CHART_BUCKETS = 1024;
const HISTORY_BUCKETS = 256;
const HISTOGRAM_BINS = 48;
const PLANE_SIDE = 256;
const TRANSCRIPT_CHARACTERS = 100_000;

/** What is looked at. The dumps stay open for as long as it is. */
export interface Subject {
  readonly a: Dump;
  /** The reference that `a` is compared with. */
  readonly b?: Dump;
  readonly comparison?: DiffOptions;
  /** The reports as the commands print them. */
  transcribe(check: CheckReport, diff: DiffReport | undefined): string;
}

const sideOf = ({ path, kind }: Dump, status: Status): Side => ({ title: basename(resolve(path)), kind, status });

/** Counts in parts, so that a huge tensor does not hold up other questions. */
async function histogramOf(tensor: DumpTensor, signal?: AbortSignal): Promise<Histogram> {
  const counting = countInParts(tensor, HISTOGRAM_BINS);
  for (;;) {
    const { done, value } = counting.next();
    if (done) return value;
    await setImmediate(undefined, { signal });
  }
}

function matchOf(pair: PairReport, partner: number): Match {
  const { equal, maxAbs = null, cosine = null, differing = null } = pair;
  return {
    partner,
    equal,
    error: jsonNumber(pair.sameShape ? Number(pair.error ?? (equal ? 0 : Infinity)) : Infinity),
    maxAbs,
    cosine,
    differing: pair.drift ? null : differing,
    worst: pair.worst?.index ?? null,
  };
}

function compare(a: Dump, inA: TensorIndex, b: Dump, options: DiffOptions) {
  const tensors = new TensorIndex(b);
  const [indexInA, indexInB] = [inA.byPosition(), tensors.byPosition()];
  const onPair = (pair: PairReport) => {
    const [at, partner] = [indexInA(pair.a.position), indexInB(pair.b.position)];
    if (at !== undefined && partner !== undefined) inA.matches.set(at, matchOf(pair, partner));
  };
  const report = diffDumps(a, b, { ...options, maxPairs: 0, onPair });
  return { report, tensors, side: sideOf(b, report.b.status), statements: diffStatements(report, indexInA) };
}

/** Answers the page's questions about a dump as it was at one moment. */
export class Snapshot {
  readonly overview: Overview;
  readonly #tensors: TensorIndex;
  readonly #graph: Dataflow;
  readonly #other: ReturnType<typeof compare> | undefined;
  #listed: { key: string; order: Uint32Array } | undefined;

  constructor({ a, b, comparison, transcribe }: Subject, version = 0, onProgress?: CheckOptions['onProgress']) {
    // The index is made in the pass of `check`, so that the two see a running dump at the same moment.
    const reader = a.reader();
    const batches: BatchColumns[] = [];
    const check = checkWith(a, reader, { onProgress }, (batch) => batches.push(columnsOf(batch)));
    this.#tensors = new TensorIndex(a, reader, batches);
    this.#graph = new Dataflow(reader);
    this.#other = b && compare(a, this.#tensors, b, { ...comparison, onProgress });
    const checked = checkStatements(check, this.#tensors).filter(({ severity }) => !b || severity !== 'fine');
    this.overview = {
      version,
      a: sideOf(a, check.status),
      b: this.#other?.side ?? null,
      tensors: this.#tensors.count,
      steps: check.steps,
      ranks: check.ranks.length,
      statements: [...(this.#other?.statements ?? []), ...checked],
      transcript: transcribe(check, this.#other?.report).slice(0, TRANSCRIPT_CHARACTERS),
      chart: this.chart({}),
    };
  }

  chart({ from = 0, to = Infinity }: Partial<Query<'chart'>>): Answer<'chart'> {
    const count = Math.max(0, Math.min(to, this.#tensors.count) - from);
    const indexes = new Uint32Array(count).map((_, i) => from + i);
    return chartOf(this.#tensors, indexes, CHART_BUCKETS, from);
  }

  rows(query: Query<'rows'>): Answer<'rows'> {
    const key = JSON.stringify([query.search, query.only, query.sort, query.descending]);
    if (this.#listed?.key !== key) this.#listed = { key, order: orderOf(this.#tensors, query) };
    const { page, indexes } = pageOf(this.#listed.order, query);
    return { page, total: this.#listed.order.length, rows: this.rowsAt(indexes) };
  }

  rowsAt(indexes: readonly number[]): Row[] {
    return indexes.flatMap((at) => {
      const tensor = this.#tensors.get(at);
      return tensor ? this.#rowOf(tensor, at) : [];
    });
  }

  tensor(ref: Ref): Answer<'tensor'> {
    const { tensor, at } = this.#tensors.find(ref);
    const partner = this.#partnerOf(at);
    return {
      row: this.#rowOf(tensor, at),
      partner: partner && describeTensor(partner),
      ...linksOf(tensor, this.#graph, (linked) => this.rowsAt([this.#tensors.indexOf(linked)])[0] ?? null),
    };
  }

  history(ref: Ref): Answer<'history'> {
    const { at } = this.#tensors.find(ref);
    const indexes = this.#tensors.overTheSteps(at);
    const own = indexes.indexOf(at);
    const chart = chartOf(this.#tensors, Uint32Array.from(indexes), HISTORY_BUCKETS);
    return { ...chart, previous: indexes[own - 1], next: indexes[own + 1] };
  }

  async histogram(ref: Ref, signal?: AbortSignal): Promise<Answer<'histogram'>> {
    const { tensor, at } = this.#tensors.find(ref);
    const partner = this.#partnerOf(at);
    const a = await histogramOf(tensor, signal);
    return { a, b: partner?.stored ? await histogramOf(partner, signal) : null };
  }

  plane({ side = PLANE_SIDE, ...query }: Query<'plane'> & { side?: number }): Answer<'plane'> {
    const { tensor, at } = this.#tensors.find(query);
    const partner = this.#partnerOf(at);
    const match = this.#tensors.matches.get(at);
    const { firstNaN, firstInf } = tensor.stats;
    const focus = firstNaN ?? (match?.equal === false ? match.worst : null) ?? firstInf ?? 0;
    const beside = partner?.stored && sameShape(tensor.shape, partner.shape) ? partner : null;
    return readPlane(tensor, beside, { slice: query.slice, focus, side });
  }

  #rowOf(tensor: DumpTensor, at: number): Row {
    return { ...describeTensor(tensor), at, match: this.#tensors.matches.get(at) };
  }

  #partnerOf(at: number): DumpTensor | null {
    const match = this.#tensors.matches.get(at);
    return match && this.#other ? this.#other.tensors.find({ at: match.partner }).tensor : null;
  }
}
