// Follows an axis, such as the batch's, from an operand to an output. Equal lengths alone do not make two axes the same.
import type { DumpTensor } from '../../../read/dump.js';
import { sizeOf } from '../../../tensor/dtypes.js';
import type { ModelCall } from './calls.js';

/** A reshape may merge an axis with its neighbours, so it is known by the distance between its elements. */
export interface Axis {
  readonly length: number;
  readonly stride: number;
}

/** `gone` if the operation combines the values along the axis. Undefined if the dump cannot tell. */
type Outcome<Place> = Place | 'gone' | undefined;

/** These keep the values in their order. */
export const RESHAPES = /^(reshape|flatten|squeeze|unsqueeze|expanddims|identity|cast)$/i;
export const REDUCTIONS = /^(reduce\w*|sum|mean|prod|all|any|argmax|argmin|min|max)$/i;
const CUTS_AND_JOINS = /^(slice|stridedslice|splitv?|concat)$/i;
const MATRIX_PRODUCTS = /^(_?fused|batch)?(matmul|gemm)/i;
const CONVOLUTIONS = /^(fused|qlinear)?conv(\d|transpose|integer|$)/i;
/** These rearrange axes by rules that are not followed here. */
const OPAQUE = /^(einsum|dot|lstm|gru|rnn|gathernd)$/i;

export const axisAt = ({ shape }: DumpTensor, dim: number): Axis => ({
  length: shape[dim],
  stride: sizeOf(shape.slice(dim + 1)),
});

/** An operand and an output of one operation. */
interface Edge {
  readonly op: string;
  readonly scalars: Readonly<Record<string, unknown>>;
  readonly position: number;
  readonly from: readonly number[];
  readonly to: readonly number[];
  /** The shapes of the other operands. */
  readonly others: readonly (readonly number[])[];
}

/** The axes that an attribute lists, counted from the front. */
function dimsIn(attribute: unknown, ndim: number): number[] {
  return [attribute ?? []].flat().map((dim) => (Number(dim) + ndim) % ndim);
}

function throughProduct(dim: number, { scalars, position, from, to }: Edge): Outcome<number> {
  if (from.length < 2 || to.length < from.length) return undefined;
  const fromEnd = from.length - dim;
  if (fromEnd > 2 || position > 1) return to.length - fromEnd;
  const isTransposed = position === 0 ? scalars.transposeA || scalars.transA : scalars.transposeB || scalars.transB;
  const summed = isTransposed ? 2 - position : 1 + position;
  return fromEnd === summed ? 'gone' : to.length - 2 + position;
}

function throughGather(dim: number, { scalars, position, from, to, others }: Edge): Outcome<number> {
  if (scalars.batchDims) return undefined;
  const axis = Number(scalars.axis ?? 0);
  if (position > 0) return (axis < 0 ? axis + (others[0]?.length ?? Number.NaN) : axis) + dim;
  const [gathered] = dimsIn(axis, from.length);
  return dim === gathered ? undefined : dim < gathered ? dim : dim + to.length - from.length;
}

/** For an operation that drops axes or adds some. */
function throughOtherNdim(dim: number, { op, scalars, from, to, others }: Edge): Outcome<number> {
  const longer = from.length > to.length ? from : to;
  const named = dimsIn(scalars.axis ?? scalars.axes, longer.length);
  if (named.length === Math.abs(from.length - to.length)) {
    const kept = [...longer.keys()].filter((it) => !named.includes(it));
    return longer === to ? kept[dim] : named.includes(dim) ? 'gone' : kept.indexOf(dim);
  }
  // Otherwise the length settles it only if it can have come from nowhere else.
  const count = (shape: readonly number[]) => shape.filter((length) => length === from[dim]).length;
  if (count(to) === 0 && REDUCTIONS.test(op)) return 'gone';
  return count(to) === 1 && count([from, ...others].flat()) === 1 ? to.indexOf(from[dim]) : undefined;
}

function dimAfter(dim: number, edge: Edge): Outcome<number> {
  const { op, scalars, position, from, to } = edge;
  if (OPAQUE.test(op)) return undefined;
  if (/^transpose$/i.test(op)) return scalars.perm ? dimsIn(scalars.perm, to.length).indexOf(dim) : to.length - 1 - dim;
  if (MATRIX_PRODUCTS.test(op)) return throughProduct(dim, edge);
  if (/^gather(v2)?$/i.test(op)) return throughGather(dim, edge);
  if (CONVOLUTIONS.test(op) && Number(scalars.group ?? 1) === 1) return position === 0 && dim === 0 ? 0 : 'gone';
  if (from.length !== to.length) return throughOtherNdim(dim, edge);
  return REDUCTIONS.test(op) && to[dim] === 1 ? 'gone' : dim;
}

/** Where an axis of `parent` lies in `tensor`. It must be longer than 1. A slice or a concatenation may change its length. */
export function axisAfter(axis: Axis, parent: DumpTensor, tensor: DumpTensor, call: ModelCall): Outcome<Axis> {
  const op = call.opOf(tensor);
  const operands = call.operandsOf(tensor).map((operand) => operand.tensor);
  const position = operands.findIndex((it) => it?.sequence === parent.sequence);
  // A parent that is no operand is what an outer task hands on.
  if (position < 0 || RESHAPES.test(op)) return position <= 0 && parent.size === tensor.size ? axis : undefined;

  const dim = parent.shape.findIndex((_, at) => {
    const { length, stride } = axisAt(parent, at);
    return axis.stride % stride === 0 && (length * stride) % (axis.length * axis.stride) === 0;
  });
  if (dim < 0) return undefined;
  const others = operands.flatMap((it, at) => (it && at !== position ? [it.shape] : []));
  const edge = { op, scalars: call.scalarsOf(tensor), position, from: parent.shape, to: tensor.shape, others };
  const found = dimAfter(dim, edge);
  if (typeof found !== 'number') return found;
  const [before, after] = [axisAt(parent, dim), axisAt(tensor, found)];
  if (before.length === after.length) return { ...axis, stride: (axis.stride / before.stride) * after.stride };
  return CUTS_AND_JOINS.test(op) && before.length === axis.length ? after : undefined;
}
