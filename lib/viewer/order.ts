// The page of a saved report runs this too, so it uses nothing of Node's.
import { globMatcher } from '../glob.js';
import type { DumpTensor } from '../read/dump.js';
import { sizeOf } from '../tensor/dtypes.js';
import type { Listing, Match, RowQuery, SortKey } from './protocol.js';

export const PAGE_ROWS = 100;

type Listed = Pick<DumpTensor, 'name' | 'task' | 'step' | 'shape' | 'stats'>;

/** What is listed. */
export interface Population {
  readonly count: number;
  each(visit: (tensor: Listed, at: number) => void): void;
  matchAt(at: number): Match | undefined;
}

const faultsOf = ({ stats }: Listed): number => stats.nan + stats.posInf + stats.negInf;

type Key = (tensor: Listed, at: number, all: Population) => number | null;

const KEYS: Record<Exclude<SortKey, 'name'>, Key> = {
  at: (_, at) => at,
  step: ({ step }) => step,
  size: ({ shape }) => sizeOf(shape),
  min: ({ stats }) => stats.min,
  max: ({ stats }) => stats.max,
  mean: ({ stats }) => stats.mean,
  std: ({ stats }) => stats.std,
  faults: faultsOf,
  error: (_, at, all) => {
    const error = all.matchAt(at)?.error;
    return error === undefined ? null : Math.min(Number(error), Number.MAX_VALUE);
  },
};

export const SORT_KEYS = ['name', ...Object.keys(KEYS)] as readonly SortKey[];

function textTest(search: string): (text: string) => boolean {
  const wanted = search.toLowerCase();
  const glob = globMatcher(/[*?]/.test(wanted) ? wanted : []);
  return (text) => text.toLowerCase().includes(wanted) || glob(text.toLowerCase());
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
    const numberOf = ({ name }: Listed) => names.get(name) ?? names.set(name, names.size).size - 1;
    const keyOf = sort === 'name' ? numberOf : KEYS[sort];
    const has = search ? textTest(search) : undefined;
    const [places, keys] = [new Uint32Array(all.count), new Float64Array(all.count)];
    let total = 0;
    all.each((tensor, at) => {
      if (only === 'faults' && faultsOf(tensor) === 0) return;
      if (only === 'differing' && all.matchAt(at)?.equal !== false) return;
      if (has && !has(tensor.name) && !has(tensor.task ?? '')) return;
      places[total] = at;
      keys[total++] = keyOf(tensor, at, all) ?? Number.NaN;
    });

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
