import { unexpected } from '../errors.js';
import type { Follower } from './follow.js';
import { SORT_KEYS } from './order.js';
import type { Answer, Ref, Topic } from './protocol.js';

function whole(query: URLSearchParams, key: string): number | undefined {
  const text = query.get(key);
  if (text !== null && !/^\d{1,15}$/.test(text)) throw unexpected('ARGUMENT', key, 'a whole number, 0 or more', text);
  return text === null ? undefined : Number(text);
}

function choice<Choice extends string>(query: URLSearchParams, key: string, choices: readonly Choice[]) {
  const text = query.get(key);
  const chosen = choices.find((candidate) => candidate === text);
  if (text !== null && !chosen) throw unexpected('ARGUMENT', key, `one of ${choices.join(', ')}`, text);
  return chosen;
}

const refOf = (query: URLSearchParams): Ref => ({
  at: whole(query, 'at') ?? 0,
  name: query.get('name') ?? undefined,
  step: whole(query, 'step'),
});

type Handler<T extends Topic> = (
  dump: Follower,
  query: URLSearchParams,
  signal: AbortSignal,
) => Answer<T> | Promise<Answer<T>>;

/** No question names a file, so nothing can be read but the dumps that the command was given. */
export const QUESTIONS: { readonly [T in Topic]: Handler<T> } = {
  overview: (dump) => dump.refresh().overview,
  chart: ({ latest }, query) => latest.chart({ from: whole(query, 'from') ?? 0, to: whole(query, 'to') ?? Infinity }),
  rows: ({ latest }, query) =>
    latest.rows({
      search: query.get('search') ?? undefined,
      only: choice(query, 'only', ['faults', 'differing']),
      sort: choice(query, 'sort', SORT_KEYS),
      descending: query.get('descending') === 'true',
      page: whole(query, 'page'),
      around: whole(query, 'around'),
    }),
  tensor: ({ latest }, query) => latest.tensor(refOf(query)),
  history: ({ latest }, query) => latest.history(refOf(query)),
  histogram: ({ latest }, query, signal) => latest.histogram(refOf(query), signal),
  plane: ({ latest }, query) => latest.plane({ ...refOf(query), slice: query.get('slice') ?? undefined }),
};
