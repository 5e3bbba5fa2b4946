// The simple ways in which one tensor's values may be laid out in another.
import { sameShape } from '../../../native/comparison.js';
import { sizeOf } from '../../../tensor/dtypes.js';
import { otherSide, type Side, type Sides } from '../sides.js';

/** An axis of the base side, with its stride in the values of each side. */
export interface Axis extends Sides<number> {
  readonly index: number;
  readonly extent: number;
}

/** Which value of A goes with which of B. Axes of extent 1 are left out. */
export interface Arrangement {
  /** The side whose shape tells the truth about its values. */
  readonly base: Side;
  readonly axes: readonly Axis[];
  readonly start: Sides<number>;
  /** The base's axes, in the order in which the other side holds them. */
  readonly order?: readonly number[];
  readonly reversed?: Axis;
  /** A's value at an index is B's at that index plus `by`. */
  readonly shift?: { readonly axis: Axis; readonly by: 1 | -1 };
}

type SideShapes = Sides<readonly number[]>;

const MOST_PERMUTED_AXES = 5;
export const COLORS = 3;

const longAxes = (shape: readonly number[]): number[] => [...shape.keys()].filter((axis) => shape[axis] > 1);

function permutations(items: readonly number[]): number[][] {
  if (items.length <= 1) return [[...items]];
  return items.flatMap((item, i) => permutations(items.toSpliced(i, 1)).map((rest) => [item, ...rest]));
}

function permuted(base: Side, shape: readonly number[], order: readonly number[]): Arrangement {
  const axes = longAxes(shape).map((index) => {
    const own = sizeOf(shape.slice(index + 1));
    const other = sizeOf(order.slice(order.indexOf(index) + 1).map((axis) => shape[axis]));
    return { index, extent: shape[index], ...(base === 'a' ? { a: own, b: other } : { a: other, b: own }) };
  });
  return { base, axes, start: { a: 0, b: 0 } };
}

function reversing(plain: Arrangement, reversed: Axis): Arrangement {
  const axes = plain.axes.map((axis) => (axis === reversed ? { ...axis, b: -axis.b } : axis));
  return { ...plain, axes, start: { a: 0, b: (reversed.extent - 1) * reversed.b }, reversed };
}

/** Each value in its own place. */
export const inPlace = ({ b }: SideShapes): Arrangement => permuted('b', b, longAxes(b));

/** Swapped axes, a reversed axis, or both as for an image. The simplest come first. */
export function rearrangements(shapes: SideShapes): Arrangement[] {
  const swaps = (['b', 'a'] as const).flatMap((base) => {
    const [shape, other] = [shapes[base], shapes[otherSide(base)]];
    const long = longAxes(shape);
    const orders = long.length <= MOST_PERMUTED_AXES ? permutations(long).slice(1) : [];
    // With the same shape on both sides, one of them was filled in the wrong order.
    const isPossible = (order: number[]) =>
      sameShape(shape, other) ||
      sameShape(
        order.map((axis) => shape[axis]),
        other.filter((extent) => extent > 1),
      );
    return orders.filter(isPossible).map((order) => ({ ...permuted(base, shape, order), order }));
  });
  const plain = inPlace(shapes);
  return [
    ...(sameShape(shapes.a, shapes.b) ? plain.axes.map((axis) => reversing(plain, axis)) : []),
    ...swaps,
    ...swaps.flatMap((swap) => swap.axes.filter(({ extent }) => extent === COLORS).map((it) => reversing(swap, it))),
  ];
}

/** A shift by one along an axis. The values at the two ends have no partner, so most must lie between. */
export function shifts(shapes: SideShapes): Arrangement[] {
  const plain = inPlace(shapes);
  const movable = sameShape(shapes.a, shapes.b) ? plain.axes.filter(({ extent }) => extent > 2) : [];
  return movable.flatMap((axis) => {
    const axes = plain.axes.map((it) => (it === axis ? { ...it, extent: it.extent - 1 } : it));
    return [
      { ...plain, axes, start: { a: 0, b: axis.b }, shift: { axis, by: 1 as const } },
      { ...plain, axes, start: { a: axis.a, b: 0 }, shift: { axis, by: -1 as const } },
    ];
  });
}
