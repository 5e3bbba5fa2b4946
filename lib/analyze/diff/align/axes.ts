// Which parts the two shapes of a value allow, and which one follows from the operation that made it.
import { sizeOf } from '../../../tensor/dtypes.js';
import { type AxisRange, type Both, isNarrowed, type Part, type Shapes, whole } from './part.js';

type MergedAxis = Part[number];

/** Rows, queries and keys. */
const MOST_MERGED = 3;
const MOST_PARTS = 32;

const extentsOf = ({ small, large }: Shapes): Both<number>[] =>
  small.map((extent, axis) => ({ small: extent, large: large[axis] }));

const spans = (axis: MergedAxis, extents: Both<number>): boolean =>
  (['small', 'large'] as const).every((run) => sizeOf(axis.map((range) => range[run])) === extents[run]);

const countRows = (part: Part): number => part.flat().filter(({ isRow }) => isRow).length;

/** The ways to merge some ranges and one whole extent into an axis. */
function axesOf(extents: Both<number>, ranges: readonly AxisRange[], before: MergedAxis = []): MergedAxis[] {
  const { small, large } = extents;
  if (small === large) {
    if (small === 1 || before.length === 0) return [before.length > 0 ? before : [whole(small)]];
    return Array.from({ length: before.length + 1 }, (_, at) => before.toSpliced(at, 0, whole(small)));
  }
  return ranges
    .filter((range) => before.length < MOST_MERGED && small % range.small === 0 && large % range.large === 0)
    .flatMap((range) => axesOf({ small: small / range.small, large: large / range.large }, ranges, [...before, range]));
}

/** All that the shapes allow. None if they are too many to try. */
export function possibleParts(shapes: Shapes, ranges: readonly AxisRange[]): Part[] {
  const choices = extentsOf(shapes).map((extents) => axesOf(extents, ranges));
  if (sizeOf(choices.map(({ length }) => length)) > MOST_PARTS ** 2) return [];
  const parts = choices.reduce<Part[]>((heads, axes) => heads.flatMap((head) => axes.map((it) => [...head, it])), [[]]);
  // The rows appear twice only where they are set against each other.
  const usual = parts.filter((part) => countRows(part) <= 1);
  const chosen = usual.length > 0 ? usual : parts.filter((part) => countRows(part) === 2);
  return chosen.length <= MOST_PARTS ? chosen : [];
}

const gcd = (x: number, y: number): number => (y === 0 ? x : gcd(y, x % y));

/** A reshape keeps the order of the values. Undefined if it cuts through a range. */
export function reshaped(part: Part, shapes: Shapes): Part | undefined {
  const waiting: AxisRange[] = [];
  for (const range of part.flat()) {
    const last = waiting.at(-1);
    if (last && !isNarrowed(last) && !isNarrowed(range)) waiting.splice(-1, 1, whole(last.small * range.small));
    else if (range.large !== 1) waiting.push(range);
  }
  const axes: MergedAxis[] = [];
  for (let { small, large } of extentsOf(shapes)) {
    const axis: AxisRange[] = [];
    while (large > 1) {
      const next = waiting.shift();
      const taken = next && !isNarrowed(next) ? whole(gcd(next.small, gcd(small, large))) : next;
      if (!next || !taken || taken.large === 1 || small % taken.small || large % taken.large) return undefined;
      if (taken.large < next.large) waiting.unshift(whole(next.large / taken.large));
      axis.push(taken);
      [small, large] = [small / taken.small, large / taken.large];
    }
    axes.push(axis);
  }
  return waiting.length === 0 ? axes : undefined;
}

/** `order` is a Transpose's `perm`. */
export function transposed(part: Part, order: unknown, shapes: Shapes): Part | undefined {
  const axes = Array.isArray(order) ? order.map((axis) => part.at(axis) ?? []) : [];
  const extents = extentsOf(shapes);
  return axes.length === extents.length && axes.every((axis, i) => spans(axis, extents[i])) ? axes : undefined;
}

/**
 * An axis is made up as the operands' axes of its extents are. Where those differ, as with 3 rows of 3 tokens, it goes
 * by the axis in its own place, if the operation `keepsPlaces`.
 */
export function inherited(operands: readonly Part[], shapes: Shapes, keepsPlaces: boolean): Part | undefined {
  const axes: MergedAxis[] = [];
  for (const [at, extents] of extentsOf(shapes).entries()) {
    const onlyOf = (among: readonly MergedAxis[]) => {
      const [first, ...others] = among.filter((axis) => spans(axis, extents));
      return others.every((axis) => JSON.stringify(axis) === JSON.stringify(first)) ? first : undefined;
    };
    const inPlace = operands.filter((part) => keepsPlaces && part.length === shapes.small.length).map((it) => it[at]);
    const axis =
      extents.small === extents.large ? [whole(extents.small)] : (onlyOf(operands.flat()) ?? onlyOf(inPlace));
    if (!axis) return undefined;
    axes.push(axis);
  }
  return countRows(axes) <= 1 ? axes : undefined;
}
