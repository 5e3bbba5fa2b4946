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
import { Ledger } from './ledger.js';
import { linksOf } from './links.js';
import { orderOf, pageOf } from './order.js';
import { readPlane } from './plane.js';
import type { Answer, Match, Overview, Query, Ref, Row, Side } from './protocol.js';
import { checkStatements, diffStatements } from './statements.js';
import { Survey } from './survey.js';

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

function compare(a: Dump, inA: Ledger, b: Dump, options: DiffOptions) {
  const ledger = new Ledger(new Survey(b));
  const [placeInA, placeInB] = [inA.translator(), ledger.translator()];
  const onPair = (pair: PairReport) => {
    const [at, partner] = [placeInA(pair.a.position), placeInB(pair.b.position)];
    if (at !== undefined && partner !== undefined) inA.matches.set(at, matchOf(pair, partner));
  };
  const report = diffDumps(a, b, { ...options, maxPairs: 0, onPair });
  return { report, ledger, side: sideOf(b, report.b.status), statements: diffStatements(report, placeInA) };
}

/** Answers the page's questions about a dump as it was at one moment. */
export class Snapshot {
  readonly overview: Overview;
  readonly #ledger: Ledger;
  readonly #graph: Dataflow;
  readonly #other: ReturnType<typeof compare> | undefined;
  #listed: { key: string; order: Uint32Array } | undefined;

  constructor({ a, b, comparison, transcribe }: Subject, version = 0, onProgress?: CheckOptions['onProgress']) {
    const survey = new Survey(a);
    const check = checkWith(a, survey.reader, { onProgress }, (batch) => survey.add(batch));
    this.#ledger = new Ledger(survey);
    this.#graph = new Dataflow(survey.reader);
    this.#other = b && compare(a, this.#ledger, b, { ...comparison, onProgress });
    const checked = checkStatements(check, this.#ledger).filter(({ severity }) => !b || severity !== 'fine');
    this.overview = {
      version,
      a: sideOf(a, check.status),
      b: this.#other?.side ?? null,
      tensors: this.#ledger.count,
      steps: check.steps,
      ranks: check.ranks.length,
      statements: [...(this.#other?.statements ?? []), ...checked],
      transcript: transcribe(check, this.#other?.report).slice(0, TRANSCRIPT_CHARACTERS),
      chart: this.chart({ from: 0, to: Infinity }),
    };
  }

  chart({ from, to }: Query<'chart'>): Answer<'chart'> {
    const count = Math.max(0, Math.min(to, this.#ledger.count) - from);
    return chartOf(this.#ledger, { from, count, placeOf: (i) => from + i }, CHART_BUCKETS);
  }

  rows(query: Query<'rows'>): Answer<'rows'> {
    const key = JSON.stringify([query.search, query.only, query.sort, query.descending]);
    if (this.#listed?.key !== key) this.#listed = { key, order: orderOf(this.#ledger, query) };
    const { page, indexes } = pageOf(this.#listed.order, query);
    return { page, total: this.#listed.order.length, rows: this.rowsAt(indexes) };
  }

  rowsAt(places: readonly number[]): Row[] {
    return places.flatMap((at) => {
      const tensor = this.#ledger.get(at);
      return tensor ? this.#rowOf(tensor, at) : [];
    });
  }

  tensor(ref: Ref): Answer<'tensor'> {
    const { tensor, at } = this.#ledger.find(ref);
    const partner = this.#partnerOf(at);
    return {
      row: this.#rowOf(tensor, at),
      partner: partner && describeTensor(partner),
      ...linksOf(tensor, this.#graph, (linked) => this.rowsAt([this.#ledger.placeOf(linked, at)])[0] ?? null),
    };
  }

  history(ref: Ref): Answer<'history'> {
    const { at } = this.#ledger.find(ref);
    const places = this.#ledger.overTheSteps(at);
    const own = places.indexOf(at);
    const plotted = { from: 0, count: places.length, placeOf: (i: number) => places[i] };
    const chart = chartOf(this.#ledger, plotted, HISTORY_BUCKETS);
    return { ...chart, previous: places[own - 1], next: places[own + 1] };
  }

  async histogram(ref: Ref, signal?: AbortSignal): Promise<Answer<'histogram'>> {
    const { tensor, at } = this.#ledger.find(ref);
    const partner = this.#partnerOf(at);
    return {
      a: await histogramOf(tensor, signal),
      b: partner?.stored ? await histogramOf(partner, signal) : null,
    };
  }

  plane(query: Query<'plane'>, side = PLANE_SIDE): Answer<'plane'> {
    const { tensor, at } = this.#ledger.find(query);
    const partner = this.#partnerOf(at);
    const match = this.#ledger.matchAt(at);
    const { firstNaN, firstInf } = tensor.stats;
    const focus = firstNaN ?? (match?.equal === false ? match.worst : null) ?? firstInf ?? 0;
    const beside = partner?.stored && sameShape(tensor.shape, partner.shape) ? partner : null;
    return readPlane(tensor, beside, { slice: query.slice, focus, side });
  }

  #rowOf(tensor: DumpTensor, at: number): Row {
    return { ...describeTensor(tensor), at, match: this.#ledger.matchAt(at) };
  }

  #partnerOf(at: number): DumpTensor | null {
    const match = this.#ledger.matchAt(at);
    return match && this.#other ? this.#other.ledger.find({ at: match.partner }).tensor : null;
  }
}
