// The page of a saved report runs this too, so it uses nothing of Node's.
import { globMatcher } from '../names.js';
import type { DumpTensor } from '../read/dump.js';
import { sizeOf } from '../tensor/dtypes.js';
import type { Listing, Match, RowQuery, SortKey } from './protocol.js';

export const PAGE_ROWS = 100;

type Listed = Pick<DumpTensor, 'name' | 'task' | 'shape' | 'stats'>;

/** The tensors that the table lists, by index. */
export interface RowSource {
  readonly count: number;
  /** Far cheaper than `get`. Tensors of one series have one name and task. NaN stands for none. */
  number(at: number, column: 'min' | 'max' | 'steps' | 'series'): number;
  isFinite(at: number): boolean;
  get(at: number): Listed | undefined;
  readonly matches: { get(at: number): Match | undefined };
}

const KEYS: Record<Exclude<SortKey, 'name' | 'at'>, (all: RowSource, at: number) => number | null | undefined> = {
  step: (all, at) => all.number(at, 'steps'),
  size: (all, at) => sizeOf(all.get(at)?.shape ?? []),
  min: (all, at) => all.number(at, 'min'),
  max: (all, at) => all.number(at, 'max'),
  mean: (all, at) => all.get(at)?.stats.mean,
  std: (all, at) => all.get(at)?.stats.std,
  faults(all, at) {
    const stats = all.isFinite(at) ? undefined : all.get(at)?.stats;
    return stats ? stats.nan + stats.posInf + stats.negInf : 0;
  },
  error: (all, at) => Math.min(Number(all.matches.get(at)?.error), Number.MAX_VALUE),
};

/** A function of a tensor's name and task, which reads only the first tensor of each series. */
function bySeries<Result>(all: RowSource, of: (name: string, task: string) => Result): (at: number) => Result {
  const known = new Map<number, Result>();
  return (at) => {
    const series = all.number(at, 'series');
    if (!known.has(series)) known.set(series, of(all.get(at)?.name ?? '', all.get(at)?.task ?? ''));
    return known.get(series) as Result;
  };
}

export const SORT_KEYS = ['name', 'at', ...Object.keys(KEYS)] as readonly SortKey[];

function searchTest(search: string): (name: string, task: string) => boolean {
  const wanted = search.toLowerCase();
  const glob = globMatcher(/[*?]/.test(wanted) ? wanted : []);
  const has = (text: string) => text.includes(wanted) || glob(text);
  return (name, task) => has(name.toLowerCase()) || has(task.toLowerCase());
}

/** For each tensor, where its name comes in the alphabet. */
function alphabeticalKey(all: RowSource, indexes: Uint32Array): (at: number) => number | undefined {
  const nameAt = bySeries(all, (name) => name);
  const names = indexes.reduce((found, at) => found.add(nameAt(at)), new Set<string>());
  const positions = new Map([...names].sort().map((name, i) => [name, i]));
  return (at) => positions.get(nameAt(at));
}

/** The indexes of the tensors that pass the filters, sorted. Ties stay as recorded, and those with no key come last. */
export function orderOf(all: RowSource, { search, only, sort = 'at', descending = false }: Listing): Uint32Array {
  let indexes = new Uint32Array(all.count).map((_, at) => at);
  if (only === 'faults') indexes = indexes.filter((at) => !all.isFinite(at));
  if (only === 'differing') indexes = indexes.filter((at) => all.matches.get(at)?.equal === false);
  if (search) indexes = indexes.filter(bySeries(all, searchTest(search)));
  if (sort === 'at') return descending ? indexes.reverse() : indexes;

  const keyOf = sort === 'name' ? alphabeticalKey(all, indexes) : (at: number) => KEYS[sort](all, at);
  const keys = new Float64Array(all.count);
  for (const at of indexes) {
    const key = (keyOf(at) ?? Number.NaN) * (descending ? -1 : 1);
    keys[at] = Number.isNaN(key) ? Infinity : key;
  }
  return indexes.sort((i, j) => keys[i] - keys[j] || i - j);
}

/** The page of an order that a query means, with the indexes of its tensors. */
export function pageOf(order: Uint32Array, query: RowQuery): { page: number; indexes: number[] } {
  const wanted = query.page ?? Math.floor(order.indexOf(query.around ?? -1) / PAGE_ROWS);
  const page = Math.max(0, Math.min(wanted, Math.ceil(order.length / PAGE_ROWS) - 1));
  return { page, indexes: [...order.subarray(page * PAGE_ROWS, (page + 1) * PAGE_ROWS)] };
}
