import { basename, resolve } from 'node:path';
import type { CheckReport } from '../analyze/check/report.js';
import { checkDump } from '../analyze/check.js';
import { sameShape } from '../analyze/compare.js';
import { describeTensor } from '../analyze/describe.js';
import type { DiffOptions } from '../analyze/diff/options.js';
import type { DiffReport } from '../analyze/diff/report.js';
import type { Dump, DumpTensor, Status } from '../read/dump.js';
import { ChartBuilder } from './chart.js';
import { distributionOf } from './distribution.js';
import { Ledger } from './ledger.js';
import { linksOf } from './links.js';
import { Matches } from './matches.js';
import { Order } from './order.js';
import { readPlane } from './plane.js';
import type { Chart, Detail, Histograms, Overview, Plane, Query, Ref, Row, RowPage, Side } from './protocol.js';
import { CheckStatements, diffStatements } from './statements.js';

const CHART_BUCKETS = 1024;
const HISTORY_BUCKETS = 256;
const PLANE_SIDE = 256;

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

function compare(a: Dump, b: Dump, options: DiffOptions) {
  const { diffDumps } = require('../analyze/diff.js') as typeof import('../analyze/diff.js');
  const matches = new Matches();
  const report = diffDumps(a, b, { ...options, maxPairs: 0, onPair: (pair) => matches.add(pair) });
  return { report, matches, ledger: new Ledger(b), side: sideOf(b, report.b.status) };
}

/** Answers the page's questions about a dump as it was at one moment. */
export class Snapshot {
  readonly overview: Overview;
  readonly #ledger: Ledger;
  readonly #other: ReturnType<typeof compare> | undefined;
  #listed: { key: string; order: Order } | undefined;

  constructor({ a, b, comparison, transcribe }: Subject, version = 0, onProgress?: DiffOptions['onProgress']) {
    const check = checkDump(a);
    this.#other = b && compare(a, b, { ...comparison, onProgress });
    const found = new CheckStatements(check);
    const builder = new ChartBuilder(CHART_BUCKETS);
    new Ledger(a).each((tensor, at) => {
      found.watch(tensor, at);
      builder.add(tensor, at, this.#matchAt(at));
    });
    const chart = builder.finish();
    this.#ledger = new Ledger(a, chart.count);

    const diff = this.#other?.report;
    const checked = found.result().filter(({ severity }) => !diff || severity !== 'fine');
    this.overview = {
      version,
      a: sideOf(a, check.status),
      b: this.#other?.side ?? null,
      tensors: chart.count,
      steps: check.steps,
      ranks: check.ranks.length,
      statements: [...(diff ? diffStatements(diff) : []), ...checked],
      transcript: transcribe(check, diff),
      chart,
    };
  }

  chart({ from, to }: Query<'chart'>): Chart {
    const builder = new ChartBuilder(CHART_BUCKETS, from);
    this.#ledger.each((tensor, at) => builder.add(tensor, at, this.#matchAt(at)), from, to);
    return builder.finish();
  }

  rows(query: Query<'rows'>): RowPage {
    const key = JSON.stringify([query.search, query.only, query.sort, query.descending]);
    if (this.#listed?.key !== key) {
      const ledger = this.#ledger;
      const order = new Order(
        { count: ledger.count, each: (visit) => ledger.each(visit), matchAt: (at) => this.#matchAt(at) },
        query,
      );
      this.#listed = { key, order };
    }
    const { page, places } = this.#listed.order.page(query);
    return { page, total: this.#listed.order.total, rows: this.rowsAt(places) };
  }

  rowsAt(places: readonly number[]): Row[] {
    return this.#ledger.pick(places).map(({ tensor, at }) => this.#rowOf(tensor, at));
  }

  tensor(ref: Ref): Detail {
    const { tensor, at } = this.#ledger.find(ref);
    const partner = this.#partnerOf(at);
    return {
      row: this.#rowOf(tensor, at),
      partner: partner && describeTensor(partner),
      ...linksOf(at, this.#ledger.around(at), (linked, place) => this.#rowOf(linked, place)),
    };
  }

  history(ref: Ref): Chart {
    const { series, role } = this.#ledger.find(ref).tensor;
    const builder = new ChartBuilder(HISTORY_BUCKETS);
    this.#ledger.each((tensor, at) => {
      if (tensor.series === series && tensor.role === role) builder.add(tensor, at, this.#matchAt(at));
    });
    return builder.finish();
  }

  async histogram(ref: Ref, signal?: AbortSignal): Promise<Histograms> {
    const { tensor, at } = this.#ledger.find(ref);
    const partner = this.#partnerOf(at);
    return {
      a: await distributionOf(tensor, signal),
      b: partner?.stored ? await distributionOf(partner, signal) : null,
    };
  }

  plane(query: Query<'plane'>, side = PLANE_SIDE): Plane {
    const { tensor, at } = this.#ledger.find(query);
    const partner = this.#partnerOf(at);
    const match = this.#matchAt(at);
    const { firstNaN, firstInf } = tensor.stats;
    const focus = firstNaN ?? (match?.equal === false ? match.worst : null) ?? firstInf ?? 0;
    const beside = partner?.stored && sameShape(tensor.shape, partner.shape) ? partner : null;
    return readPlane(tensor, beside, { slice: query.slice, focus, side });
  }

  #matchAt(at: number): Row['match'] {
    return this.#other?.matches.at(at);
  }

  #rowOf(tensor: DumpTensor, at: number): Row {
    return { ...describeTensor(tensor), at, match: this.#matchAt(at) };
  }

  #partnerOf(at: number): DumpTensor | null {
    const match = this.#matchAt(at);
    return match && this.#other ? this.#other.ledger.find({ at: match.partner }).tensor : null;
  }
}
