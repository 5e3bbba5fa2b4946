// Answers from what a report holds, for a page that has no server.
import { orderOf, pageOf, type RowSource } from '../order.js';
import type { Answer, Embedded, Query, Ref, Row, Saved, Topic } from '../protocol.js';

function embedded<Name extends keyof Embedded>(name: Name): Embedded[Name] {
  const json = document.getElementById(name)?.textContent;
  return json ? JSON.parse(json) : undefined;
}

/** Undefined on a page that is served. */
export const saved = embedded('saved');

/** It comes with the page, so that the first paint waits for no question. */
export const firstOverview = saved?.overview ?? (embedded('overview') as Answer<'overview'>);

function about<T extends keyof Saved['tensors'][number]>(topic: T) {
  return ({ tensors }: Saved, { at }: Ref) => {
    const answer = tensors[at]?.[topic];
    if (answer) return answer;
    throw new Error('This report does not hold that. Open the dump itself with "tensordump view".');
  };
}

const sourceOf = (rows: readonly Row[]): RowSource => ({
  count: rows.length,
  number: (i, column) => ({ ...rows[i].stats, steps: rows[i].step, series: i })[column] ?? Number.NaN,
  isFinite: (i) => (rows[i].stats.firstNaN ?? rows[i].stats.firstInf) === null,
  get: (i) => rows[i],
  matches: { get: (i) => rows[i].match },
});

const ANSWERS: { [T in Topic]: (saved: Saved, query: Query<T>) => Answer<T> } = {
  overview: ({ overview }) => overview,
  chart({ overview: { chart } }, { from, to }) {
    const first = Math.floor(from / chart.width);
    const buckets = chart.buckets.slice(first, Math.ceil(to / chart.width));
    const count = Math.min(buckets.length * chart.width, chart.count - first * chart.width);
    return { from: first * chart.width, count, width: chart.width, buckets };
  },
  rows({ rows }, query) {
    const order = orderOf(sourceOf(rows), query);
    const { page, indexes } = pageOf(order, { ...query, around: rows.findIndex(({ at }) => at === query.around) });
    return { page, total: order.length, rows: indexes.map((i) => rows[i]) };
  },
  tensor(all, ref) {
    const row = all.rows.find(({ at }) => at === ref.at);
    if (!row || all.tensors[ref.at]?.tensor) return about('tensor')(all, ref);
    return { row, partner: null, task: null, inputs: [], outputs: [], consumers: [] };
  },
  history: about('history'),
  histogram: about('histogram'),
  plane: about('plane'),
};

export const answerFrom = <T extends Topic>(all: Saved, topic: T, query: Query<T>): Answer<T> =>
  ANSWERS[topic](all, query);
