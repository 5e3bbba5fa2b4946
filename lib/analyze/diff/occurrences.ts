// Pairs the nth occurrence with the nth, also where a hole has taken some of those before it.
import type { Catalog } from './catalog.js';
import { type Link, type Sides, UNCERTAIN } from './partners.js';
import type { Side } from './report.js';
import { SHIFT, type Track } from './track.js';

/** Part of a side's sorted positions. */
export interface Span {
  from: number;
  to: number;
}

export interface Counting {
  /** Occurrences are counted within each step, and only equal steps pair. */
  readonly byStep: boolean;
  /** Both sides are expected to have as many occurrences. A reference without steps has only the first. */
  readonly alike: boolean;
  /** A side may lack any occurrence without saying so, as an export of part of a run does. */
  readonly partial?: boolean;
  /** Whether two tensors have the same name, in A's terms. */
  sameName(inA: number, inB: number): boolean;
  /** The nth tensor that was offered is the partner of the nth, whatever their names. */
  readonly byOrdinal?: boolean;
}

export class Occurrences {
  readonly #isPlain: boolean;
  readonly #inStep: Sides<boolean>;
  readonly #lockstep = new Map<Track, Map<Track, boolean>>();

  constructor(
    private readonly catalogs: Sides<Catalog>,
    readonly lists: Sides<Int32Array>,
    private readonly counting: Counting,
  ) {
    const { a, b } = catalogs;
    this.#isPlain = !counting.partial && [...a.tracks, ...b.tracks].every(({ shifts }) => shifts === 0);
    this.#inStep = {
      a: counting.byStep || a.filter.step !== undefined,
      b: counting.byStep || b.filter.step !== undefined,
    };
  }

  /** Each span is of one stream, and in the order of its steps. */
  pair(inA: Span, inB: Span, link: Link): void {
    if (!this.counting.byStep) {
      this.#pairLevel(inA.from, inA.to, inB.from, inB.to, link);
      return;
    }
    const { catalogs, lists } = this;
    for (let i = inA.from, j = inB.from; i < inA.to && j < inB.to; ) {
      const step = Math.min(catalogs.a.stepAt(lists.a[i]), catalogs.b.stepAt(lists.b[j]));
      const [fromA, fromB] = [i, j];
      while (i < inA.to && catalogs.a.stepAt(lists.a[i]) === step) i++;
      while (j < inB.to && catalogs.b.stepAt(lists.b[j]) === step) j++;
      if (i > fromA && j > fromB) this.#pairLevel(fromA, i, fromB, j, link);
    }
  }

  /** Two spans with the same layout pair from first to last. A stream that lost tensors has none. */
  layoutOf(side: Side, { from, to }: Span): string | undefined {
    const [catalog, positions] = [this.catalogs[side], this.lists[side].subarray(from, to)];
    if (catalog.trackAt(positions[0]).shifts & SHIFT.lost) return undefined;
    return this.counting.byStep ? positions.map((position) => catalog.stepAt(position)).join() : `${to - from}`;
  }

  #pairLevel(fromA: number, toA: number, fromB: number, toB: number, link: Link): void {
    const { a, b } = this.lists;
    if (this.#isPlain) for (let i = fromA, j = fromB; i < toA && j < toB; ) link(a[i++], b[j++]);
    else this.#pairAcrossHoles(a.subarray(fromA, toA), b.subarray(fromB, toB), link);
  }

  #pairAcrossHoles(inA: Int32Array, inB: Int32Array, link: Link): void {
    const { alike, partial } = this.counting;
    const isEven = alike && inA.length === inB.length;
    // Two runs that skip the same tensors still count alike.
    const shifts = SHIFT.lost | (alike && !isEven ? SHIFT.skipped : 0);
    const [headA, headB] = [this.#headOf('a', inA, shifts), this.#headOf('b', inB, shifts)];
    const [trackA, trackB] = [this.catalogs.a.trackAt(inA[0]), this.catalogs.b.trackAt(inB[0])];
    const [isCutA, isCutB] = [headA < inA.length, headB < inB.length];
    if ((isCutA || isCutB) && alike && this.#areInLockstep(trackA, trackB)) {
      const present = new Set(inB);
      for (const position of inA) {
        const twin = trackB.find('ordinal', trackA.numberOf('ordinal', position));
        if (twin !== undefined && present.has(twin)) link(position, twin);
      }
      return;
    }
    // With as many as a whole run has, the hole took none of this name.
    const lostNone = isEven && ((!isCutA && trackA.isWholeToEnd) || (!isCutB && trackB.isWholeToEnd));
    const sure = lostNone ? inA.length : partial && alike && !isEven ? 0 : Math.min(headA, headB);
    for (let i = 0; i < sure; i++) link(inA[i], inB[i]);
    if (sure === Math.min(inA.length, inB.length)) return;
    for (const position of inA.subarray(sure)) link(position, UNCERTAIN);
    for (const position of inB.subarray(sure)) link(UNCERTAIN, position);
  }

  /** How many come before any hole that could have taken an earlier occurrence. */
  #headOf(side: Side, positions: Int32Array, shifts: number): number {
    const catalog = this.catalogs[side];
    const head = positions.findIndex((position, i) => {
      if ((catalog.shiftsAt(position, this.#inStep[side]) & shifts) !== 0) return true;
      const before = catalog.trackAt(positions[Math.max(0, i - 1)]);
      return before !== catalog.trackAt(position) && !before.isWholeToEnd;
    });
    return head < 0 ? positions.length : head;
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
    const lastSteps = new Map<number, number>();
    let spansSteps = false;
    for (let index = 0; index < trackA.count; index++) {
      const inA = trackA.positionAt(index);
      const inB = trackB.find('ordinal', trackA.numberOf('ordinal', inA));
      if (inB === undefined || !(a.isSelected(inA) || b.isSelected(inB))) continue;
      if (!a.isSelected(inA) || !b.isSelected(inB)) return false;
      const step = a.stepAt(inA);
      if (step !== b.stepAt(inB) || !this.counting.sameName(inA, inB)) return false;
      spansSteps ||= (lastSteps.get(a.scopeAt(inA)) ?? step) !== step;
      lastSteps.set(a.scopeAt(inA), step);
    }
    // A loop's names also agree if one stream is whole passes ahead. The start of a step, or the total, would show that.
    const shorter = trackA.offered < trackB.offered ? trackA : trackB;
    return spansSteps || trackA.offered === trackB.offered || shorter.stream?.status !== 'complete';
  }
}
