import type { DumpTensor } from '../../../read/dump.js';
import { DTYPES } from '../../../tensor/dtypes.js';
import { readElements } from '../../values.js';
import type { PairReport } from '../report.js';
import { FeedTracker } from './feeds.js';
import { type ComparedPair, describePair, errorOf, hasValues } from './pair.js';

type PairOutcome = Pick<PairReport, 'equal' | 'sameShape' | 'error'>;

const isWorse = (x: PairOutcome, y: PairOutcome): boolean => (x.equal === y.equal ? errorOf(x) > errorOf(y) : y.equal);

/** Ranks do not share a clock, so between them the step decides. */
const isEarlier = ({ lead: x }: ComparedPair, { lead: y }: ComparedPair): boolean =>
  x.rank !== y.rank && x.model === y.model && (x.step ?? 0) < (y.step ?? 0);

/** A file's statistics take a reading of all its values, so its first value is looked at before. */
function isAllNaN(tensor: DumpTensor): boolean {
  const isFloat = DTYPES[tensor.dtype].kind === 'float';
  const mayBe = tensor.stream ? !tensor.finite : isFloat && Number.isNaN(readElements(tensor, 0, 1)[0]);
  return mayBe && tensor.stats.nan > 0 && tensor.stats.min === null;
}

/** What is kept of the compared pairs, however many they are. */
export class PairTally {
  compared = 0;
  different = 0;
  byStatistics = 0;
  replayed = 0;
  /** How many pairs are outputs that no replay computed. */
  ownOutputs = 0;
  nanPairs = 0;
  /** How many tensors could not be compared, as their values are damaged. */
  readonly damaged = { a: 0, b: 0 };
  readonly feeds = new FeedTracker();
  firstAllNaN: ComparedPair | null = null;
  first: ComparedPair | null = null;
  largest: ComparedPair | null = null;
  /** The worst of each `perEntry` pairs in a row. They are plain data, as a tensor holds on to part of its index. */
  entries: PairReport[] = [];
  perEntry = 1;

  constructor(private readonly mostEntries: number) {}

  add(pair: ComparedPair): void {
    if (this.mostEntries > 0) this.#keep(pair);
    this.compared++;
    if (!hasValues(pair)) this.byStatistics++;
    if (errorOf(pair.result) > (this.largest ? errorOf(this.largest.result) : 0)) this.largest = pair;
    if (pair.a.replayed || pair.b.replayed) this.replayed++;
    else if (pair.lead.role === 'output') this.ownOutputs++;
    if (pair.result.equal && pair.result.maxAbs === 0 && isAllNaN(pair.lead) && this.nanPairs++ === 0)
      this.firstAllNaN = pair;
    if (pair.result.equal) return;
    this.different++;
    if (!this.first || isEarlier(pair, this.first)) this.first = pair;
  }

  #keep(pair: ComparedPair): void {
    if (this.compared === this.mostEntries * this.perEntry) {
      const finer = this.entries;
      this.entries = [];
      this.perEntry *= 2;
      finer.forEach((entry, i) => {
        if (this.#wins(i >> 1, entry)) this.entries[i >> 1] = entry;
      });
    }
    const at = Math.floor(this.compared / this.perEntry);
    if (this.#wins(at, pair.result)) this.entries[at] = describePair(pair);
  }

  #wins(at: number, candidate: PairOutcome): boolean {
    return at >= this.entries.length || isWorse(candidate, this.entries[at]);
  }
}
