import type { Catalog } from './catalog.js';
import type { Side } from './report.js';

export type Sides<Value> = Readonly<Record<Side, Value>>;

/** For each side and each position in it, the position of the partner on the other side, or why there is none. */
export type Partners = Sides<Int32Array>;

export const NO_PARTNER = -1;
/** Its partner was evicted. */
export const EVICTED = -2;
/** A hole hides which occurrence of its name it is, or which is its partner. */
export const UNCERTAIN = -3;
/** It is of a process other than the one that was chosen on the other side. */
export const NOT_CHOSEN = -4;

export const SIDES = ['a', 'b'] as const;

export const otherSide = (side: Side): Side => (side === 'a' ? 'b' : 'a');

export const noPartners = ({ a, b }: Sides<Catalog>): Partners => ({
  a: new Int32Array(a.count).fill(NO_PARTNER),
  b: new Int32Array(b.count).fill(NO_PARTNER),
});

/** Takes two positions that are partners, or one and `UNCERTAIN`. */
export type Link = (inA: number, inB: number) => void;

export const linker =
  ({ a, b }: Partners): Link =>
  (inA, inB) => {
    if (inA >= 0) a[inA] = inB;
    if (inB >= 0) b[inB] = inA;
  };
