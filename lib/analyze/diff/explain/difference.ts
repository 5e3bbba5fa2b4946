// How the two tensors of the first divergence differ.

import { canAlign } from '../align/align.js';
import { unlessDamaged } from '../compare/batch.js';
import type { Comparer } from '../compare/comparer.js';
import { type ComparedPair, hasValues } from '../compare/pair.js';
import type { DiffOptions } from '../options.js';
import { mayBeRelated, relationOf } from '../relation/relation.js';
import type { Relation } from '../report.js';
import { bothSides } from '../sides.js';

export interface Difference {
  readonly relation: Relation | null;
  /** Their shapes differ, and the option `align` would compare them. */
  readonly wouldAlign: boolean;
}

/** A slighter difference, in decibels, is within what a rule may leave. It is not worth reading the values again. */
const MOST_SNR = 80;

function relationIn(pair: ComparedPair): Relation | null {
  const isSlight = pair.result.sameShape && (pair.result.snr ?? 0) > MOST_SNR;
  if (isSlight || !hasValues(pair) || !mayBeRelated(pair)) return null;
  return relationOf(
    bothSides((side) => ({ dtype: pair[side].dtype, shape: pair[side].shape, data: pair[side].read() })),
  );
}

export function describeDifference(first: ComparedPair | null, comparer: Comparer, options: DiffOptions): Difference {
  const { catalogs } = comparer;
  const mayAlign = first && !first.result.sameShape && !options.align && !options.snapshot;
  return {
    relation: first && unlessDamaged(() => relationIn(first)),
    wouldAlign: !!mayAlign && !!unlessDamaged(() => canAlign(catalogs, first.rows)),
  };
}
