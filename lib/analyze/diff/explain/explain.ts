import type { Comparer } from '../compare/comparer.js';
import type { Tally } from '../compare/tally.js';
import type { DiffOptions } from '../options.js';
import { findJump, isBesideReplay, type Suspicion } from './blame.js';

/** Why the two sides differ, as far as the dumps can tell. */
export interface Explanation {
  readonly suspicion: Suspicion | null;
  /** Whether the first divergence is of an output of the programs that their replays do not account for. */
  readonly isBesideReplay: boolean;
}

export function explain({ first }: Tally, comparer: Comparer, options: DiffOptions): Explanation {
  if (!first) return { suspicion: null, isBesideReplay: false };
  const suspicion = findJump(first, comparer, options);
  const isBeside = isBesideReplay(first, comparer);
  // Then it is an output of the model's whole run, and the node that also gives it is innocent.
  if (isBeside) first.task = first.a.model ?? first.b.model;
  return { suspicion, isBesideReplay: isBeside };
}
