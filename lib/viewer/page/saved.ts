// Answers from what a report holds, for a page that has no server.
import { orderOf, pageOf, type RowSource } from '../order.js';
import type { Answer, Embedded, Only, Overview, Query, Ref, Row, Saved, Topic } from '../protocol.js';

function embedded<Name extends keyof Embedded>(name: Name): Embedded[Name] {
  const json = document.getElementById(name)?.textContent;
  return json ? JSON.parse(json) : undefined;
}

/** Undefined on a page that is served. */
export const saved = embedded('saved');

/** It comes with the page, so that the first paint waits for no question. */
export const firstOverview = saved?.overview ?? (embedded('overview') as Overview);

const NOT_HELD = 'This report does not hold that. Open the dump itself with "tensordump view".';

function about<T extends keyof Saved['tensors'][number]>(topic: T) {
  return ({ tensors }: Saved, { at }: Ref) => {
    const answer = tensors[at]?.[topic];
    if (answer === undefined) throw new Error(NOT_HELD);
    return answer as Answer<T>;
  };
}

const sourceOf = (rows: readonly Row[]): RowSource => ({
  count: rows.length,
  number: (i, column) => ({ ...rows[i].stats, steps: rows[i].step })[column] ?? Number.NaN,
  isFinite: (i) => (rows[i].stats.firstNaN ?? rows[i].stats.firstInf) === null,
  isListed: (i) => !rows[i].side || !!rows[i].unpaired,
  isUnpaired: (i) => !!rows[i].unpaired,
  isBookkeeping: (i) => !!rows[i].bookkeeping,
  matchOf: (i) => rows[i].match,
  seriesOf: (i) => rows[i],
  partnerName: (i) => rows[i].partnerName,
  get: (i) => rows[i],
});

/** The index of the same tensor some steps later or earlier. */
function shifted(all: Saved, at: number, shift: number): number {
  const next = shift === 0 ? undefined : all.tensors[at]?.history?.[shift > 0 ? 'next' : 'previous'];
  return next === undefined ? at : shifted(all, next, shift - Math.sign(shift));
}

const ANSWERS: { [T in Topic]: (saved: Saved, query: Query<T>) => Answer<T> } = {
  overview: ({ overview }) => overview,
  outline: ({ outline }) => outline,
  chart({ overview: { chart } }, { from = 0, to = Infinity }) {
    const first = Math.floor(from / chart.width);
    const buckets = chart.buckets.slice(first, Math.ceil(to / chart.width));
    const count = Math.min(buckets.length * chart.width, chart.count - first * chart.width);
    return { from: first * chart.width, count, width: chart.width, buckets };
  },
  rows({ rows }, query) {
    const around = rows.findIndex(({ at }) => at >= (query.around ?? 0));
    const { indexes, ...page } = pageOf(orderOf(sourceOf(rows), query), { ...query, around });
    return { ...page, rows: indexes.map((i) => rows[i]) };
  },
  tensor(all, { shift = 0, ...ref }) {
    const at = shifted(all, ref.at, shift);
    const row = all.rows.find((it) => it.at === at);
    return row && !all.tensors[at]?.tensor
      ? { row, partner: null, links: null, flow: null }
      : about('tensor')(all, { at });
  },
  history: about('history'),
  histogram: about('histogram'),
  channels: about('channels'),
  plane: about('plane'),
};

export const answerFrom = <T extends Topic>(all: Saved, topic: T, query: Query<T>): Answer<T> =>
  ANSWERS[topic](all, query);

/** How many of a report's rows pass a filter. */
export const listedIn = ({ rows }: Saved, only?: Only): number =>
  orderOf(sourceOf(rows), { only, shapes: true }).indexes.length;
