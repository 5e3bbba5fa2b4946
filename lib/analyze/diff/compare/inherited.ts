// A float16 model often keeps float32 inputs and outputs. Those outputs, and what is made of them, have float16's errors.
import type { DumpTensor } from '../../../read/dump.js';
import { coarsenessOf, PRECISIONS, type Precision } from '../error.js';
import type { Catalog } from '../pair/catalog.js';
import type { Entry } from '../pair/table.js';
import { type ComparedPair, errorOf } from './pair.js';

/** For a pair that differs at the precision of its own dtypes, a coarser one to judge it by. It must see every pair, in order. */
export type PrecisionOf = (pair: ComparedPair) => Precision | undefined;

const [SINGLE, HALF] = [coarsenessOf('float32'), coarsenessOf('float16')];
const MOST_SEARCHED = 4096;
/** Stands for a tensor that is known to come from no narrower float. */
const NONE = -1;

/** Undefined if no replay computed in 16 bits. */
export function inheritedPrecision(leader: Catalog, other: Catalog): PrecisionOf | undefined {
  const hasHalves = [...leader.replayedDtypes, ...other.replayedDtypes].some((dtype) => /^b?float16$/.test(dtype));
  if (!hasHalves) return undefined;
  return leader.hasTasks ? byGraph(leader) : byModel();
}

/** Whether the pair is of wide floats, and differs by an amount that a coarser precision could explain. */
function mayInherit({ a, b, result }: ComparedPair): boolean {
  const isWide = [a, b].every(({ dtype }) => coarsenessOf(dtype) >= 0 && coarsenessOf(dtype) <= SINGLE);
  return !result.equal && isWide && errorOf(result) < Infinity;
}

/** For exports, which have no graph: a value may come from any earlier one of its model. */
function byModel(): PrecisionOf {
  const coarsestIn = new Map<string | null, number>();
  return (pair) => {
    const { a, b, lead } = pair;
    const ofReplays = [a, b].map(({ dtype, replayed }) => (replayed ? coarsenessOf(dtype) : NONE));
    const coarsest = Math.max(coarsestIn.get(lead.model) ?? NONE, ...ofReplays);
    coarsestIn.set(lead.model, coarsest);
    return coarsest >= HALF && mayInherit(pair) ? PRECISIONS[coarsest] : undefined;
  };
}

/** Finds the narrower float that a replayed model computed a wide one from, on either side. */
function byGraph(leader: Catalog): PrecisionOf {
  const known = new Map<Entry, number>();

  function search(start: DumpTensor): number {
    const waiting = [start];
    const seen = new Set<Entry>();
    for (let i = 0; i < waiting.length && i < MOST_SEARCHED; i++) {
      for (const parent of leader.graph.parentsOf(waiting[i])) {
        const entry = leader.entryOf(parent);
        if (!entry || seen.has(entry) || known.get(entry) === NONE) continue;
        const own = coarsenessOf(entry.error?.precision ?? parent.dtype);
        const coarseness = Math.max(own, known.get(entry) ?? NONE);
        if (coarseness >= HALF) return coarseness;
        // Whole numbers, such as shapes and token ids, carry no rounding.
        if (own >= 0 && seen.add(entry)) waiting.push(parent);
      }
    }
    for (const entry of seen) known.set(entry, NONE);
    return NONE;
  }

  return (pair) => {
    if (!mayInherit(pair)) return undefined;
    const { entry, replay } = pair.rows[pair.leading];
    const coarseness = search((replay && leader.tensorInGraph(replay)) ?? pair.lead);
    if (coarseness !== NONE) known.set(entry, coarseness);
    return PRECISIONS[coarseness];
  };
}
