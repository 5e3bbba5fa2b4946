import { setImmediate } from 'node:timers/promises';
import type { CheckReport } from '../analyze/check/report.js';
import { type CheckOptions, reportOn } from '../analyze/check.js';
import { describeTensor } from '../analyze/describe.js';
import type { DiffOptions } from '../analyze/diff/options.js';
import type { DiffReport } from '../analyze/diff/report.js';
import { countInParts, type Histogram } from '../analyze/histogram.js';
import { sameShape } from '../native/comparison.js';
import type { Dump, DumpTensor } from '../read/dump.js';
import { AllTensors, type FoundTensor } from './all-tensors.js';
import { channelErrors } from './channels.js';
import { chartOf } from './chart.js';
import { compare } from './comparison.js';
import { flowAround } from './flow.js';
import { focusOf } from './focus.js';
import { IndexedDump } from './indexed-dump.js';
import { Linker } from './links.js';
import { type Order, orderOf, pageOf } from './order.js';
import { outlineOf, partsOf } from './outline.js';
import { readPlane } from './plane.js';
import type { Answer, Outline, Overview, Query, Ref, Row } from './protocol.js';
import { settingsOf } from './query.js';
import { checkStatements, diffStatements } from './statements.js';
import { titlesOf } from './titles.js';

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
  transcribe(check: CheckReport, diff: DiffReport | undefined): string[];
}

export type ReadingOptions = Partial<Pick<Overview, 'opening'>> & Pick<CheckOptions, 'onProgress'>;

const bounded = (text: string): string =>
  text.length > TRANSCRIPT_CHARACTERS ? `${text.slice(0, TRANSCRIPT_CHARACTERS)}… (cut short here)` : text;

/** Counts in parts, so that a huge tensor does not hold up other questions. */
async function histogramOf(tensor: DumpTensor, signal?: AbortSignal): Promise<Histogram> {
  const counting = countInParts(tensor, HISTOGRAM_BINS);
  for (;;) {
    const { done, value } = counting.next();
    if (done) return value;
    await setImmediate(undefined, { signal });
  }
}

/** Answers the page's questions about a dump as it was at one moment. */
export class DumpSnapshot {
  readonly overview: Overview;
  readonly all: AllTensors;
  readonly #check: CheckReport;
  #outline: Outline | undefined;
  #listed: { key: string; order: Order } | undefined;

  constructor({ a, b, comparison, transcribe }: Subject, { opening = 0, onProgress }: ReadingOptions = {}) {
    const indexed = new IndexedDump(a, { onProgress });
    const check = reportOn(a, indexed, {});
    const compared = b && compare(indexed, b, { ...comparison, onProgress });
    const all = new AllTensors(indexed, compared);
    this.all = all;
    this.#check = check;
    // Beside the verdict of `diff`, "No NaN" is no news. And only A is checked, so the rest must not be taken for B's.
    const checked = checkStatements(check, all)
      .filter((it, i) => !b || i > 0 || it.severity !== 'fine')
      .map((it) => (b ? { ...it, text: `In A: ${it.text}` } : it));
    const titles = titlesOf(b ? [a.path, b.path] : [a.path], a.kind === 'run' && b?.kind === 'run', comparison);
    this.overview = {
      version: 0,
      opening,
      a: { title: titles[0], kind: a.kind, status: check.status },
      b: compared ? { title: titles[1], kind: compared.report.b.kind, status: compared.report.b.status } : null,
      tensors: indexed.tensors.count,
      steps: check.steps,
      isWatched: check.watched > 0,
      ranks: check.ranks.map(({ rank }) => rank),
      parts: partsOf(all, check),
      statements: [...(compared ? diffStatements(compared, indexed) : []), ...checked],
      transcript: transcribe(check, compared?.report).map(bounded).join('\n\n'),
      chart: this.chart({}),
    };
  }

  outline(): Answer<'outline'> {
    this.#outline ??= outlineOf(this.all, this.#check, this.overview);
    return this.#outline;
  }

  chart({ from = 0, to = Infinity, shapes = false }: Query<'chart'>): Answer<'chart'> {
    const count = Math.max(0, Math.min(to, this.all.a.tensors.count) - from);
    const indexes = new Uint32Array(count).map((_, i) => from + i);
    return chartOf(this.all, indexes, { buckets: CHART_BUCKETS, from, shapes });
  }

  rows(query: Query<'rows'>): Answer<'rows'> {
    const key = JSON.stringify(settingsOf(query));
    if (this.#listed?.key !== key) this.#listed = { key, order: orderOf(this.all, query) };
    const { indexes, ...page } = pageOf(this.#listed.order, query);
    return { ...page, rows: this.rowsAt(indexes) };
  }

  rowsAt(indexes: readonly number[]): Row[] {
    return indexes.flatMap((at) => this.all.rowAt(at) ?? []);
  }

  tensor({ shift, ...ref }: Query<'tensor'>): Answer<'tensor'> {
    const { all } = this;
    const { tensor, at, side } = shift ? this.#shifted(all.find(ref), shift) : all.find(ref);
    const row = all.rowAt(at, tensor) as Row;
    const [partner, partnerAt] = [all.partnerOf(at), row.match?.partner ?? 0];
    return {
      row,
      partner: partner ? { ...describeTensor(partner), ...all.sideOf(partnerAt).tensors.refTo(partnerAt) } : null,
      links: new Linker(all, side).ofTensor(tensor),
      flow: flowAround(tensor, all, side),
    };
  }

  history(ref: Ref): Answer<'history'> {
    const { at, side } = this.all.find(ref);
    const indexes = side.tensors.overTheSteps(at);
    const own = indexes.indexOf(at);
    const chart = chartOf(this.all, Uint32Array.from(indexes), { buckets: HISTORY_BUCKETS, from: 0, shapes: true });
    return { ...chart, current: Math.floor(own / chart.width), previous: indexes[own - 1], next: indexes[own + 1] };
  }

  async histogram(ref: Ref, signal?: AbortSignal): Promise<Answer<'histogram'>> {
    const { tensor, at } = this.all.find(ref);
    const partner = this.all.partnerOf(at);
    const a = await histogramOf(tensor, signal);
    return { a, b: partner?.stored ? await histogramOf(partner, signal) : null };
  }

  channels(ref: Ref): Answer<'channels'> {
    const found = this.all.find(ref);
    const beside = this.#beside(found);
    return beside && channelErrors(found.tensor, beside, this.all.seriesOf(found.at).op);
  }

  plane({ slice, cellsASide = PLANE_SIDE, ...ref }: Query<'plane'> & { cellsASide?: number }): Answer<'plane'> {
    const found = this.all.find(ref);
    const beside = this.#beside(found);
    const focus = focusOf(found.tensor, found.side, beside ? this.all.matchOf(found.at) : undefined);
    return readPlane(found.tensor, beside, { slice, focus, side: cellsASide });
  }

  /** The partner, if its values can be laid beside the tensor's. */
  #beside({ tensor, at }: FoundTensor): DumpTensor | null {
    const partner = this.all.partnerOf(at);
    return tensor.stored && partner?.stored && sameShape(tensor.shape, partner.shape) ? partner : null;
  }

  /** The same tensor some steps later or earlier, or as far as the dump goes. */
  #shifted({ at, side }: FoundTensor, shift: number): FoundTensor {
    const indexes = side.tensors.overTheSteps(at);
    const place = Math.max(0, Math.min(indexes.length - 1, indexes.indexOf(at) + shift));
    return this.all.find(side.tensors.refTo(indexes[place]));
  }
}
