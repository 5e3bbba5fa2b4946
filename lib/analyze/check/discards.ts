// Lists where one stream's NaNs were born. Those that come before the first NaN that matters count as discarded.
import type { Operation } from '../dataflow.js';
import type { Birth } from './births.js';

/** Births that are kept, each of another tensor name. The others are only counted. */
const MOST_LISTED = 20;

export interface Discard {
  readonly birth: Birth;
  guard?: Operation;
}

export interface Discarded {
  readonly count: number;
  readonly first: readonly Discard[];
}

/** A birth is known by its tensor's sequence number. */
export class Discards {
  readonly born: number[] = [];
  readonly #listed = new Map<number, Discard>();
  readonly #listedSeries = new Set<number>();
  readonly #guarded = new Set<number>();
  readonly #letThrough = new Set<number>();

  addBirth(birth: Birth): void {
    const { sequence, series } = birth.tensor;
    this.born.push(sequence);
    if (this.#listed.size === MOST_LISTED || this.#listedSeries.has(series)) return;
    this.#listedSeries.add(series);
    this.#listed.set(sequence, { birth });
  }

  addGuard(birth: number, guard: Operation, letsNaNThrough: boolean): void {
    (letsNaNThrough ? this.#letThrough : this.#guarded).add(birth);
    const listed = this.#listed.get(birth);
    if (listed && !letsNaNThrough) listed.guard ??= guard;
  }

  /** Whether a guard has discarded it at least once. */
  isGuarded(birth: number): boolean {
    return this.#guarded.has(birth);
  }

  /** `end` is the first birth that matters. What passed a guard beside that one may have gone on with it. */
  before(end: number): Discarded {
    const isDiscarded = (birth: number) => birth < end && (end === Infinity || !this.#letThrough.has(birth));
    const first = [...this.#listed].flatMap(([birth, discard]) => (isDiscarded(birth) ? discard : []));
    return { count: this.born.filter(isDiscarded).length, first };
  }
}
