// The page of a saved report runs this too, so it uses nothing of Node's.
import { isWithin } from '../analyze/diff/modules.js';
import { globMatcher } from '../names.js';
import type { DumpTensor } from '../read/dump.js';
import { sizeOf } from '../tensor/dtypes.js';
import type { Only, PairMatch, Row, RowQuery, SortKey, TableSettings } from './protocol.js';

export const PAGE_ROWS = 100;

/** What the tensors of a series share. */
export type Series = Pick<Row, 'name' | 'task' | 'model' | 'rank' | 'op' | 'module'>;

/** The tensors that the table may list, by index. All but `get` are cheap. */
export interface RowSource {
  readonly count: number;
  /** NaN stands for none. */
  number(at: number, column: 'min' | 'max' | 'steps'): number;
  isFinite(at: number): boolean;
  /** False for a tensor of B that has a partner, which is in that one's row. */
  isListed(at: number): boolean;
  isUnpaired(at: number): boolean;
  isBookkeeping(at: number): boolean;
  matchOf(at: number): PairMatch | undefined;
  seriesOf(at: number): Series;
  partnerName(at: number): string | undefined;
  get(at: number): Pick<DumpTensor, 'shape' | 'stats'> | undefined;
}

export const FILTERS: Record<Only, (all: RowSource, at: number) => boolean> = {
  faults: (all, at) => !all.isFinite(at),
  differing: (all, at) => all.matchOf(at)?.equal === false,
  compared: (all, at) => all.matchOf(at) !== undefined,
  unpaired: (all, at) => all.isUnpaired(at),
};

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
  error: (all, at) => Math.min(Number(all.matchOf(at)?.error), Number.MAX_VALUE),
};

export const SORT_KEYS = ['name', 'at', ...Object.keys(KEYS)] as readonly SortKey[];

function remembering<Key>(test: (key: Key) => boolean): (key: Key) => boolean {
  const known = new Map<Key, boolean>();
  return (key) => known.get(key) ?? (known.set(key, test(key)).get(key) as boolean);
}

function searchTest(all: RowSource, search: string): (at: number) => boolean {
  const wanted = search.toLowerCase();
  const glob = globMatcher(/[*?]/.test(wanted) ? wanted : []);
  const has = (text?: string | null) => !!text && (text.toLowerCase().includes(wanted) || glob(text.toLowerCase()));
  const isInSeries = remembering(({ name, task, module }: Series) => [name, task, module].some(has));
  const isInPartner = remembering(has);
  return (at) => isInSeries(all.seriesOf(at)) || isInPartner(all.partnerName(at));
}

function testsOf(
  all: RowSource,
  { search, only, rank, model, module, inStep }: TableSettings,
): ((at: number) => boolean)[] {
  const isChosen = remembering(
    (series: Series) =>
      (rank === undefined || series.rank === rank) &&
      (model === undefined || (series.model ?? '') === model) &&
      (module === undefined || isWithin(series.module, module)),
  );
  return [
    (at: number) => all.isListed(at),
    only !== undefined && ((at: number) => FILTERS[only](all, at)),
    inStep !== undefined && ((at: number) => all.number(at, 'steps') === inStep),
    (rank ?? model ?? module) !== undefined && ((at: number) => isChosen(all.seriesOf(at))),
    !!search && searchTest(all, search),
  ].filter((test) => test !== false);
}

/** For each tensor, where its name comes in the alphabet. */
function alphabeticalKey(all: RowSource, indexes: Uint32Array): (at: number) => number | undefined {
  const names = indexes.reduce((found, at) => found.add(all.seriesOf(at).name), new Set<string>());
  const positions = new Map([...names].sort().map((name, i) => [name, i]));
  return (at) => positions.get(all.seriesOf(at).name);
}

/** Ties stay as recorded, and those with no key come last. */
function sorted(all: RowSource, indexes: Uint32Array, { sort = 'at', descending = false }: TableSettings): Uint32Array {
  if (sort === 'at') return descending ? indexes.reverse() : indexes;
  const keyOf = sort === 'name' ? alphabeticalKey(all, indexes) : (at: number) => KEYS[sort](all, at);
  const keys = new Float64Array(all.count);
  for (const at of indexes) {
    const key = (keyOf(at) ?? Number.NaN) * (descending ? -1 : 1);
    keys[at] = Number.isNaN(key) ? Infinity : key;
  }
  return indexes.sort((i, j) => keys[i] - keys[j] || i - j);
}

export interface Order {
  readonly indexes: Uint32Array;
  /** How many more pass the filters, but are shape bookkeeping. */
  readonly hidden: number;
}

/** The tensors that pass the filters, sorted. */
export function orderOf(all: RowSource, settings: TableSettings): Order {
  const tests = testsOf(all, settings);
  const passed = new Uint32Array(all.count);
  let [count, hidden] = [0, 0];
  for (let at = 0; at < all.count; at++) {
    if (!tests.every((test) => test(at))) continue;
    if (!settings.shapes && all.isBookkeeping(at)) hidden++;
    else passed[count++] = at;
  }
  return { indexes: sorted(all, passed.slice(0, count), settings), hidden };
}

/** The page of an order that a query means, with the indexes of its tensors. */
export function pageOf({ indexes, hidden }: Order, { page: asked, around = -1, sort, descending }: RowQuery) {
  // As recorded, a tensor that is not listed still has a place.
  const isRecorded = (sort ?? 'at') === 'at' && !descending;
  const place = () => (isRecorded ? indexes.findIndex((at) => at >= around) : indexes.indexOf(around));
  const wanted = asked ?? Math.floor(place() / PAGE_ROWS);
  const page = Math.max(0, Math.min(wanted, Math.ceil(indexes.length / PAGE_ROWS) - 1));
  return {
    page,
    total: indexes.length,
    hidden,
    indexes: [...indexes.subarray(page * PAGE_ROWS, (page + 1) * PAGE_ROWS)],
  };
}
