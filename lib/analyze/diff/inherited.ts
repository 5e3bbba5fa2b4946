// A float16 model often keeps float32 inputs and outputs. Those outputs, and what is made of them, have float16's errors.
import type { DumpTensor } from '../../read/dump.js';
import type { Catalog } from './catalog.js';
import { coarsenessOf, type PairErrors, PRECISIONS, type Precision } from './errors.js';
import { type ComparedPair, errorOf } from './pair.js';

const [SINGLE, HALF] = [coarsenessOf('float32'), coarsenessOf('float16')];
const MOST_SEARCHED = 4096;
/** Stands for a tensor that is known to come from no narrower float. */
const NONE = -1;

/** Whether the pair is of wide floats, and differs by an amount that a coarser precision could explain. */
function mayInherit({ a, b, result }: ComparedPair): boolean {
  const isWide = [a, b].every(({ dtype }) => coarsenessOf(dtype) >= 0 && coarsenessOf(dtype) <= SINGLE);
  return !result.equal && isWide && errorOf(result) < Infinity;
}

/** For exports, which have no graph: a value may come from any earlier one of its model. It must see every pair, in order. */
export class ModelPrecision {
  readonly #coarsest = new Map<string | null, number>();

  of(_position: number, pair: ComparedPair): Precision | undefined {
    const { a, b, lead } = pair;
    const ofReplays = [a, b].map(({ dtype, replayed }) => (replayed ? coarsenessOf(dtype) : NONE));
    const coarsest = Math.max(this.#coarsest.get(lead.model) ?? NONE, ...ofReplays);
    this.#coarsest.set(lead.model, coarsest);
    return coarsest >= HALF && mayInherit(pair) ? PRECISIONS[coarsest] : undefined;
  }
}

/** Finds the narrower float that a replayed model computed a wide one from, on either side. */
export class InheritedPrecision {
  /** A place in `PRECISIONS` or `NONE` by position, and 0 where it is not known. */
  readonly #known: Int8Array;

  constructor(
    private readonly leader: Catalog,
    private readonly errors: PairErrors,
  ) {
    this.#known = new Int8Array(leader.count);
  }

  /** For a pair that differs at the precision of its own dtypes, a coarser one to judge it by. */
  of(position: number, pair: ComparedPair): Precision | undefined {
    if (!mayInherit(pair)) return undefined;
    const coarseness = this.#search(this.leader.replayOf(position, pair.lead) ?? pair.lead);
    if (coarseness !== NONE) this.#known[position] = coarseness;
    return PRECISIONS[coarseness];
  }

  #search(start: DumpTensor): number {
    const waiting = [start];
    const seen = new Set<number>();
    for (let i = 0; i < waiting.length && i < MOST_SEARCHED; i++) {
      for (const parent of this.leader.graph.parentsOf(waiting[i])) {
        const at = this.leader.positionOf(parent);
        if (at === undefined || seen.has(at) || this.#known[at] === NONE) continue;
        const own = coarsenessOf(this.errors.at(at)?.precision ?? parent.dtype);
        const coarseness = Math.max(own, this.#known[at]);
        if (coarseness >= HALF) return coarseness;
        // Whole numbers, such as shapes and token ids, carry no rounding.
        if (own >= 0 && seen.add(at)) waiting.push(parent);
      }
    }
    for (const at of seen) this.#known[at] = NONE;
    return NONE;
  }
}
