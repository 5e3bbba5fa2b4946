// Whether a difference between a reference's tensor and a run's value is real, or only shows that they are no pair.
import type { Comparison } from '../../../native/comparison.js';
import type { DumpTensor } from '../../../read/dump.js';
import { rmsOf } from '../compare/pair.js';
import { isIntegral } from '../error.js';
import { hookOf } from './module-values.js';
import type { StepGraph } from './step-graph.js';
import type { Entry } from './table.js';

/** A tensor of the reference, and the run's value that it may be. */
export interface Claim {
  readonly saved: Entry;
  readonly value: Entry;
  readonly rms: number;
  readonly agrees: boolean;
  /** The two are near, or rise and fall together. */
  readonly resembles: boolean;
  /** Its name leaves open which of the module's values it is, so it is the nearest that it resembles. */
  readonly isGuess?: boolean;
}

/** Two tensors resemble each other below this relative error, or above this correlation of enough values. */
const NEAR = 0.1;
const LEAST_CORRELATION = 0.5;
const FEWEST_CORRELATED = 16;
/** An error that is this many times as large as any that follows from it was never there. */
const VANISHES = 1000;
/** For a guess, this many times is enough. */
const GUESS_VANISHES = 10;

export const isNear = ({ rms, agrees }: Claim): boolean => agrees || rms < NEAR;

/** Many values of a model correlate, so a guess that is not near yields to any claim that a name supports. */
export function isBetter(claim: Claim, than: Claim): boolean {
  const [isWeak, isOtherWeak] = [claim, than].map((it) => it.isGuess === true && !isNear(it));
  return isWeak === isOtherWeak ? claim.rms < than.rms : isOtherWeak;
}

export const nearest = (claims: readonly Claim[]): Claim | undefined =>
  claims.reduce<Claim | undefined>((best, claim) => (!best || isBetter(claim, best) ? claim : best), undefined);

/** By Pearson's correlation. The cosine alone is high for any two tensors of positive values, such as masks. */
export function resemble(x: DumpTensor, y: DumpTensor, result: Comparison): boolean {
  if (result.equal || rmsOf(result) < NEAR) return true;
  const [a, b] = [x, y].map(({ stats }) => ({ mean: stats.mean ?? 0, std: stats.std ?? 0 }));
  const meanProduct = (result.cosine ?? 0) * Math.hypot(a.mean, a.std) * Math.hypot(b.mean, b.std);
  const spread = a.std * b.std;
  return x.size >= FEWEST_CORRELATED && spread > 0 && meanProduct - a.mean * b.mean > LEAST_CORRELATION * spread;
}

/** An export changes the width of a dtype, but makes no booleans of integers, and no integers of floats. */
export const areOfOneKind = (x: DumpTensor, y: DumpTensor): boolean =>
  isIntegral(x) === isIntegral(y) && (x.dtype === 'bool') === (y.dtype === 'bool');

/** What the program got is compared whatever follows from it, and so is an input that has the argument's name. */
const isSettled = ({ saved, value, isGuess }: Claim): boolean =>
  !isGuess && !value.replayed && (value.role !== 'input' || value.name === hookOf(saved.name).key);

/** Whether the pairs that are computed from a value show that its error is not there. */
function isRefuted(claim: Claim, next: readonly Claim[]): boolean {
  const { rms, resembles, isGuess } = claim;
  if (isGuess) return next.some((it) => it.agrees && it.rms * GUESS_VANISHES < rms);
  return next.length > 0 && next.every((it) => it.agrees && (!resembles || it.rms * VANISHES < rms));
}

/** The nearest claims on what is computed from a value. None of its values go into a shape. */
function claimsAfter(value: Entry, graph: StepGraph, claimOn: (value: Entry) => Claim | null): Claim[] {
  const later = new Set([value]);
  const next: Claim[] = [];
  for (const entry of later) {
    const found = entry !== value && claimOn(entry);
    if (found) next.push(found);
    else
      for (const { op, outputs } of graph.readersOf(entry))
        if (op !== 'Shape') for (const output of outputs) later.add(output);
  }
  return next;
}

/**
 * A value that differs, while what is computed from it agrees, is not what the hook saw: the export rewrote it.
 * `claimByName` gives the pair of a value that already has a partner.
 */
export function withoutRefuted(
  claims: readonly Claim[],
  graphs: readonly StepGraph[],
  claimByName: (value: Entry) => Claim | null,
): Claim[] {
  // The claims on one value are of identical tensors, and one that is no guess speaks for all.
  const guessesFirst = claims.toSorted((x, y) => Number(!x.isGuess) - Number(!y.isGuess));
  const byValue = new Map(guessesFirst.map((claim) => [claim.value, claim]));
  for (const claim of guessesFirst) if (claim.value.replay) byValue.set(claim.value.replay, claim);
  for (const graph of graphs) {
    for (const value of graph.entries.toReversed()) {
      const claim = byValue.get(value);
      if (!claim || claim.agrees || isSettled(claim)) continue;
      const next = claimsAfter(value, graph, (entry) => byValue.get(entry) ?? claimByName(entry));
      if (isRefuted(claim, next)) byValue.delete(value);
    }
  }
  return claims.filter(({ value }) => byValue.has(value));
}
