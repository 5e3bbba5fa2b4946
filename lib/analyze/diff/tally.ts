import { type ComparedPair, errorOf, hasValues } from './pair.js';

const isWorse = (x: ComparedPair, y: ComparedPair): boolean =>
  x.result.equal === y.result.equal ? errorOf(x) > errorOf(y) : y.result.equal;

/** Ranks do not share a clock, so between them the step decides. */
const isEarlier = ({ lead: x }: ComparedPair, { lead: y }: ComparedPair): boolean =>
  x.rank !== y.rank && x.model === y.model && (x.step ?? 0) < (y.step ?? 0);

/** What is kept of the compared pairs, however many they are. */
export class Tally {
  compared = 0;
  different = 0;
  byStatistics = 0;
  first: ComparedPair | null = null;
  largest: ComparedPair | null = null;
  /** The worst of each `perEntry` pairs in a row. */
  entries: ComparedPair[] = [];
  perEntry = 1;

  constructor(private readonly mostEntries: number) {}

  add(pair: ComparedPair): void {
    if (this.mostEntries > 0) this.#keep(pair);
    this.compared++;
    if (!hasValues(pair)) this.byStatistics++;
    if (errorOf(pair) > (this.largest ? errorOf(this.largest) : 0)) this.largest = pair;
    if (pair.result.equal) return;
    this.different++;
    if (!this.first || isEarlier(pair, this.first)) this.first = pair;
  }

  #keep(pair: ComparedPair): void {
    if (this.compared === this.mostEntries * this.perEntry) {
      const finer = this.entries;
      this.entries = [];
      this.perEntry *= 2;
      for (const [i, entry] of finer.entries()) this.#offer(i >> 1, entry);
    }
    this.#offer(Math.floor(this.compared / this.perEntry), pair);
  }

  #offer(at: number, pair: ComparedPair): void {
    if (at === this.entries.length || isWorse(pair, this.entries[at])) this.entries[at] = pair;
  }
}
