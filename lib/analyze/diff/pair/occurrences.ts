// Pairs the nth occurrence of a name with the nth, also where a hole has taken some of those before it.
import { bothSides, type Side, type Sides } from '../sides.js';
import type { Catalog } from './catalog.js';
import { type Entry, HOLE, type ModelScope, type Track } from './track.js';

export interface Counting {
  /** Occurrences are counted within each step, and only equal steps pair. */
  readonly byStep: boolean;
  /** Both sides are expected to have as many occurrences. A reference without steps has only the first. */
  readonly alike: boolean;
  /** A side may lack any occurrence without saying so, as an export of part of a run does. */
  readonly partial?: boolean;
  /** The nth tensor that was offered is the partner of the nth, whatever their names. */
  readonly byOrdinal?: boolean;
  /** Whether two tensors have the same name, in A's terms. */
  sameName(inA: Entry, inB: Entry): boolean;
}

/** Is told of each pair, and of each tensor whose partner a hole hides. */
export interface PairListener {
  paired(inA: Entry, inB: Entry): void;
  uncertain?(entry: Entry): void;
}

export class Occurrences {
  readonly #isWhole: boolean;
  readonly #holesKey: Sides<'holes' | 'holesInStep'>;
  readonly #lockstep = new Map<Track, Map<Track, boolean>>();

  constructor(
    private readonly catalogs: Sides<Catalog>,
    private readonly counting: Counting,
  ) {
    this.#isWhole = !counting.partial && [...catalogs.a.tracks, ...catalogs.b.tracks].every(({ holes }) => !holes);
    this.#holesKey = bothSides((side) =>
      counting.byStep || catalogs[side].filter.step !== undefined ? 'holesInStep' : 'holes',
    );
  }

  /** Each list is of one stream, and in the order of its steps. */
  pair(inA: readonly Entry[], inB: readonly Entry[], outcome: PairListener): void {
    const stepOf = (entry: Entry) => (this.counting.byStep ? entry.step : 0);
    for (let i = 0, j = 0; i < inA.length && j < inB.length; ) {
      const step = Math.min(stepOf(inA[i]), stepOf(inB[j]));
      let [fromA, fromB] = [i, j];
      while (i < inA.length && stepOf(inA[i]) === step) i++;
      while (j < inB.length && stepOf(inB[j]) === step) j++;
      if (this.#isWhole) while (fromA < i && fromB < j) outcome.paired(inA[fromA++], inB[fromB++]);
      else if (fromA < i && fromB < j) this.#pairAcrossHoles(inA.slice(fromA, i), inB.slice(fromB, j), outcome);
    }
  }

  #pairAcrossHoles(inA: readonly Entry[], inB: readonly Entry[], outcome: PairListener): void {
    const { alike, partial } = this.counting;
    const isEven = alike && inA.length === inB.length;
    // Two runs that skip the same tensors still count alike.
    const kinds = HOLE.lost | (alike && !isEven ? HOLE.skipped : 0);
    const [headA, headB] = [this.#countBeforeHole('a', inA, kinds), this.#countBeforeHole('b', inB, kinds)];
    const [trackA, trackB] = [inA[0].scope.track, inB[0].scope.track];
    const [isCutA, isCutB] = [headA < inA.length, headB < inB.length];
    if ((isCutA || isCutB) && alike && this.#areInLockstep(trackA, trackB)) {
      const present = new Set(inB);
      for (const entry of inA) {
        const twin = trackB.find('ordinal', entry.ordinal);
        if (twin && present.has(twin)) outcome.paired(entry, twin);
      }
      return;
    }
    // With as many as a whole run has, the hole took none of this name.
    const lostNone = isEven && ((!isCutA && trackA.isWholeToEnd) || (!isCutB && trackB.isWholeToEnd));
    const sure = lostNone ? inA.length : partial && alike && !isEven ? 0 : Math.min(headA, headB);
    for (let i = 0; i < sure; i++) outcome.paired(inA[i], inB[i]);
    if (sure === Math.min(inA.length, inB.length)) return;
    for (const entry of [...inA.slice(sure), ...inB.slice(sure)]) outcome.uncertain?.(entry);
  }

  /** How many come before any hole that could have taken an earlier occurrence. */
  #countBeforeHole(side: Side, entries: readonly Entry[], kinds: number): number {
    const count = entries.findIndex((entry, i) => {
      const before = entries[Math.max(0, i - 1)].scope.track;
      return entry[this.#holesKey[side]] & kinds || (before !== entry.scope.track && !before.isWholeToEnd);
    });
    return count < 0 ? entries.length : count;
  }

  #areInLockstep(trackA: Track, trackB: Track): boolean {
    const known = this.#lockstep.get(trackA) ?? new Map<Track, boolean>();
    if (!known.has(trackB)) this.#lockstep.set(trackA, known.set(trackB, this.#testLockstep(trackA, trackB)));
    return known.get(trackB) as boolean;
  }

  /**
   * A record says how many came before it. That number gives its partner if both streams recorded the same names in the
   * same order, which is tested wherever both still have their tensors.
   */
  #testLockstep(trackA: Track, trackB: Track): boolean {
    const { a, b } = this.catalogs;
    if (!trackA.hasOrdinals || !trackB.hasOrdinals || a.filter.step !== b.filter.step) return false;
    if (this.counting.byOrdinal) return true;
    const lastSteps = new Map<ModelScope, number>();
    let spansSteps = false;
    for (const inA of trackA.entries) {
      const inB = trackB.find('ordinal', inA.ordinal);
      const selected = Number(inA.excuse !== 'unselected') + Number(inB?.excuse !== 'unselected');
      if (!inB || selected === 0) continue;
      if (selected === 1 || inA.step !== inB.step || !this.counting.sameName(inA, inB)) return false;
      spansSteps ||= (lastSteps.get(inA.scope) ?? inA.step) !== inA.step;
      lastSteps.set(inA.scope, inA.step);
    }
    // A loop's names also agree if one stream is whole passes ahead. The start of a step, or the total, would show that.
    const shorter = trackA.offered < trackB.offered ? trackA : trackB;
    return spansSteps || trackA.offered === trackB.offered || shorter.stream?.status !== 'complete';
  }
}
