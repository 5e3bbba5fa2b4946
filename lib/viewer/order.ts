// The page of a saved report runs this too, so it uses nothing of Node's.
import { globMatcher } from '../names.js';
import type { DumpTensor } from '../read/dump.js';
import { sizeOf } from '../tensor/dtypes.js';
import type { Listing, Match, RowQuery, SortKey } from './protocol.js';

export const PAGE_ROWS = 100;

/** Series past this many are not remembered, so that memory stays small when every name is new. */
const REMEMBERED_SERIES = 2 ** 16;

type Listed = Pick<DumpTensor, 'name' | 'task' | 'shape' | 'stats'>;

/** What is listed. */
export interface Population {
  readonly count: number;
  /** Far cheaper than `get`. Tensors of one series have one name and task. NaN stands for none. */
  number(at: number, column: 'min' | 'max' | 'step' | 'series'): number;
  isFinite(at: number): boolean;
  get(at: number): Listed | undefined;
  matchAt(at: number): Match | undefined;
}

const KEYS: Record<Exclude<SortKey, 'name'>, (all: Population, at: number) => number | null | undefined> = {
  at: (_, at) => at,
  step: (all, at) => all.number(at, 'step'),
  size: (all, at) => sizeOf(all.get(at)?.shape ?? []),
  min: (all, at) => all.number(at, 'min'),
  max: (all, at) => all.number(at, 'max'),
  mean: (all, at) => all.get(at)?.stats.mean,
  std: (all, at) => all.get(at)?.stats.std,
  faults(all, at) {
    const stats = all.isFinite(at) ? undefined : all.get(at)?.stats;
    return stats ? stats.nan + stats.posInf + stats.negInf : 0;
  },
  error: (all, at) => Math.min(Number(all.matchAt(at)?.error), Number.MAX_VALUE),
};

/** A function of a tensor's name and task, which reads only the first tensor of each series. */
function bySeries<Result>(all: Population, of: (name: string, task: string) => Result): (at: number) => Result {
  const known = new Map<number, Result>();
  return (at) => {
    const series = all.number(at, 'series');
    const remembered = known.get(series);
    if (remembered !== undefined) return remembered;
    const tensor = all.get(at);
    const result = of(tensor?.name ?? '', tensor?.task ?? '');
    if (known.size < REMEMBERED_SERIES) known.set(series, result);
    return result;
  };
}

export const SORT_KEYS = ['name', ...Object.keys(KEYS)] as readonly SortKey[];

function searchTest(search: string): (name: string, task: string) => boolean {
  const wanted = search.toLowerCase();
  const glob = globMatcher(/[*?]/.test(wanted) ? wanted : []);
  const has = (text: string) => text.includes(wanted) || glob(text);
  return (name, task) => has(name.toLowerCase()) || has(task.toLowerCase());
}

/** The tensors that pass a listing's filters, in its order. Ties stay as recorded, and those with no key come last. */
export class Order {
  readonly total: number;
  /** All three are absent for the plain listing, which needs no pass. */
  readonly #places?: Uint32Array;
  readonly #keys?: Float64Array;
  readonly #sorted?: Float64Array;

  constructor(all: Population, { search, only, sort = 'at', descending = false }: Listing) {
    this.total = all.count;
    if (!search && !only && sort === 'at' && !descending) return;

    const names = new Map<string, number>();
    const numberOfName = bySeries(all, (name) => names.get(name) ?? names.set(name, names.size).size - 1);
    const isFound = search ? bySeries(all, searchTest(search)) : undefined;
    const [places, keys] = [new Uint32Array(all.count), new Float64Array(all.count)];
    let total = 0;
    for (let at = 0; at < all.count; at++) {
      if (only === 'faults' ? all.isFinite(at) : only === 'differing' && all.matchAt(at)?.equal !== false) continue;
      if (isFound && !isFound(at)) continue;
      places[total] = at;
      keys[total++] = sort === 'name' ? numberOfName(at) : (KEYS[sort](all, at) ?? Number.NaN);
    }

    const alphabetical = new Uint32Array(names.size);
    for (const [place, name] of [...names.keys()].sort().entries()) alphabetical[names.get(name) as number] = place;
    this.total = total;
    this.#places = places.subarray(0, total);
    this.#keys = keys.subarray(0, total).map((key) => {
      if (Number.isNaN(key)) return Infinity;
      return (sort === 'name' ? alphabetical[key] : key) * (descending ? -1 : 1);
    });
    // Sorting bare numbers is many times faster than sorting places by them, and is enough to cut out any page.
    this.#sorted = this.#keys.slice().sort();
  }

  /** The places of the tensors on the page that a query means. */
  page(query: RowQuery): { page: number; places: number[] } {
    const wanted = query.page ?? Math.floor(this.#rankOf(query.around ?? -1) / PAGE_ROWS);
    const page = Math.max(0, Math.min(wanted, Math.ceil(this.total / PAGE_ROWS) - 1));
    const first = page * PAGE_ROWS;
    const length = Math.min(PAGE_ROWS, this.total - first);
    const [places, keys, sorted] = [this.#places, this.#keys, this.#sorted];
    if (!places || !keys || !sorted) return { page, places: Array.from({ length }, (_, i) => first + i) };

    const [low, high] = [sorted[first], sorted[first + length - 1]];
    let earlierTies = first - sorted.indexOf(low);
    let lastTies = first + length - Math.max(first, sorted.indexOf(high));
    const found: number[] = [];
    for (let i = 0; i < keys.length && found.length < length; i++) {
      if (keys[i] < low || keys[i] > high || (keys[i] === low && earlierTies-- > 0)) continue;
      if (keys[i] < high || lastTies-- > 0) found.push(i);
    }
    found.sort((i, j) => (keys[i] === keys[j] ? i - j : keys[i] - keys[j]));
    return { page, places: found.map((i) => places[i]) };
  }

  /** Negative for a tensor that is not listed. */
  #rankOf(at: number): number {
    if (!this.#places || !this.#keys) return at;
    const own = this.#places.indexOf(at);
    if (own < 0) return own;
    const key = this.#keys[own];
    return this.#keys.reduce((rank, other, i) => (other < key || (other === key && i < own) ? rank + 1 : rank), 0);
  }
}
