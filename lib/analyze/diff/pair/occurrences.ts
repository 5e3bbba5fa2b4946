// Pairs the nth occurrence of a name with the nth, also where a hole has taken some of those before it.
import { bothSides, type Side, type Sides } from '../sides.js';
import type { Catalog } from './catalog.js';
import { type DiffRow, isSelected } from './table.js';
import { HOLE, type ModelScope, type Track } from './track.js';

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
  sameName(inA: DiffRow, inB: DiffRow): boolean;
}

/** Is told of each pair, and of each tensor whose partner a hole hides. */
export interface PairListener {
  paired(inA: DiffRow, inB: DiffRow): void;
  uncertain?(row: DiffRow): void;
}

export class Occurrences {
  readonly #isWhole: boolean;
  /** Whether only the holes in a tensor's own step matter. */
  readonly #isInStep: Sides<boolean>;
  readonly #lockstep = new Map<Track, Map<Track, boolean>>();

  constructor(
    private readonly catalogs: Sides<Catalog>,
    private readonly counting: Counting,
  ) {
    this.#isWhole = !counting.partial && [...catalogs.a.tracks, ...catalogs.b.tracks].every(({ holes }) => !holes);
    this.#isInStep = bothSides((side) => counting.byStep || catalogs[side].filter.step !== undefined);
  }

  /** Each list is of one stream, and in the order of its steps. */
  pair(inA: readonly DiffRow[], inB: readonly DiffRow[], outcome: PairListener): void {
    const stepOf = (row: DiffRow) => (this.counting.byStep ? row.step : 0);
    for (let i = 0, j = 0; i < inA.length && j < inB.length; ) {
      const step = Math.min(stepOf(inA[i]), stepOf(inB[j]));
      let [fromA, fromB] = [i, j];
      while (i < inA.length && stepOf(inA[i]) === step) i++;
      while (j < inB.length && stepOf(inB[j]) === step) j++;
      if (this.#isWhole) while (fromA < i && fromB < j) outcome.paired(inA[fromA++], inB[fromB++]);
      else if (fromA < i && fromB < j) this.#pairAcrossHoles(inA.slice(fromA, i), inB.slice(fromB, j), outcome);
    }
  }

  #pairAcrossHoles(inA: readonly DiffRow[], inB: readonly DiffRow[], outcome: PairListener): void {
    const { alike, partial } = this.counting;
    const isEven = alike && inA.length === inB.length;
    // Two runs that skip the same tensors still count alike.
    const kinds = HOLE.lost | (alike && !isEven ? HOLE.skipped : 0);
    const [headA, headB] = [this.#countBeforeHole('a', inA, kinds), this.#countBeforeHole('b', inB, kinds)];
    const [trackA, trackB] = [inA[0].scope.track, inB[0].scope.track];
    const [isCutA, isCutB] = [headA < inA.length, headB < inB.length];
    if ((isCutA || isCutB) && alike && this.#areInLockstep(trackA, trackB)) {
      const present = new Set(inB.map(({ position }) => position));
      for (const row of inA) {
        const twin = trackB.find('ordinal', row.ordinal);
        if (twin && present.has(twin.position)) outcome.paired(row, twin);
      }
      return;
    }
    // With as many as a whole run has, the hole took none of this name.
    const lostNone = isEven && ((!isCutA && trackA.isWholeToEnd) || (!isCutB && trackB.isWholeToEnd));
    const sure = lostNone ? inA.length : partial && alike && !isEven ? 0 : Math.min(headA, headB);
    for (let i = 0; i < sure; i++) outcome.paired(inA[i], inB[i]);
    if (sure === Math.min(inA.length, inB.length)) return;
    for (const row of [...inA.slice(sure), ...inB.slice(sure)]) outcome.uncertain?.(row);
  }

  /** How many come before any hole that could have taken an earlier occurrence. */
  #countBeforeHole(side: Side, rows: readonly DiffRow[], kinds: number): number {
    const count = rows.findIndex((row, i) => {
      const before = rows[Math.max(0, i - 1)].scope.track;
      return row.holes(this.#isInStep[side]) & kinds || (before !== row.scope.track && !before.isWholeToEnd);
    });
    return count < 0 ? rows.length : count;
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
    for (const inA of trackA.rows()) {
      const inB = trackB.find('ordinal', inA.ordinal);
      if (!inB || !(isSelected(inA) || isSelected(inB))) continue;
      if (isSelected(inA) !== isSelected(inB) || inA.step !== inB.step || !this.counting.sameName(inA, inB))
        return false;
      spansSteps ||= (lastSteps.get(inA.scope) ?? inA.step) !== inA.step;
      lastSteps.set(inA.scope, inA.step);
    }
    // A loop's names also agree if one stream is whole passes ahead. The start of a step, or the total, would show that.
    const shorter = trackA.offered < trackB.offered ? trackA : trackB;
    return spansSteps || trackA.offered === trackB.offered || shorter.stream?.status !== 'complete';
  }
}
