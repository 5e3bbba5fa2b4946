// Follows a difference between inputs through a call, to the operation that loses it.
import type { DumpTensor } from '../../../read/dump.js';
import { looksAlike } from '../../dataflow.js';
import { type Axis, axisAfter, axisAt, REDUCTIONS } from './axes.js';
import type { ModelCall } from './calls.js';
import { ancestry, isConstant, SHAPE_OPS, type ValueReader } from './suspect.js';

/** A difference in the inputs, on its way through a call. */
export interface Difference {
  /** The sequence numbers of those inputs, and of all that is computed from their values. */
  readonly reached: { has(sequence: number): boolean };
  /** Undefined where the dump cannot tell. */
  isSame(tensor: DumpTensor): boolean | undefined;
}

/** Values that agree this far, with the same statistics, are taken to be the same. */
const MOST_COMPARED = 2 ** 16;

const indexes = (count: number): number[] => [...Array(Math.min(count, MOST_COMPARED)).keys()];

export function areSame(a: DumpTensor, b: DumpTensor, values: ValueReader): boolean {
  if (!looksAlike(a, b) || String(a.shape) !== String(b.shape)) return false;
  const [x, y] = [a, b].map((tensor) => values.ask(tensor, (valueAt) => indexes(tensor.size).map(valueAt)));
  return !x || !y || x.every((value, at) => value === y[at] || Object.is(value, y[at]));
}

/** Whether the items along an axis are the same. Undefined if its values cannot be read. */
function itemsAreSame(tensor: DumpTensor, { length, stride }: Axis, values: ValueReader): boolean | undefined {
  const perItem = Math.min(tensor.size / length, MOST_COMPARED);
  // The values are read in their order, as the reader holds only a part of them at a time.
  return values.ask(tensor, (valueAt) =>
    indexes(Math.ceil(perItem / stride)).every((block) => {
      const start = block * length * stride;
      const first = indexes(stride).map((at) => valueAt(start + at));
      return indexes(length).every((item) => first.every((value, at) => valueAt(start + item * stride + at) === value));
    }),
  );
}

function reachedParents(tensor: DumpTensor, call: ModelCall, reached: Difference['reached']): DumpTensor[] {
  return SHAPE_OPS.test(call.opOf(tensor)) ? [] : call.parentsOf(tensor).filter((it) => reached.has(it.sequence));
}

/** The last operation before an output that is given the difference. It has lost it, if it is known to put out none. */
export function lastGiven(
  output: DumpTensor,
  call: ModelCall,
  { reached, isSame }: Difference,
): DumpTensor | undefined {
  const parentsOf = (tensor: DumpTensor) => reachedParents(tensor, call, reached);
  for (const tensor of ancestry(output, parentsOf))
    if (parentsOf(tensor).some((it) => isSame(it) === false)) return tensor;
  return undefined;
}

/** Two calls that did the same work have tensors that pair by their order. */
function paired(mine: readonly DumpTensor[], theirs: readonly DumpTensor[]): [number, DumpTensor][] {
  return mine.length === theirs.length ? mine.map(({ sequence }, at) => [sequence, theirs[at]]) : [];
}

/** `inputs` are those of the first call to start from. */
export function betweenCalls(
  call: ModelCall,
  other: ModelCall,
  inputs: readonly DumpTensor[],
  values: ValueReader,
): Difference {
  const partners = new Map([...paired(call.inputs, other.inputs), ...paired(call.computed, other.computed)]);
  const isSame = (tensor: DumpTensor) => {
    const partner = partners.get(tensor.sequence);
    return partner?.series === tensor.series ? areSame(tensor, partner, values) : undefined;
  };
  const reached = new Set(inputs.filter((it) => !isSame(it)).map((it) => it.sequence));
  for (const tensor of call.computed)
    if (reachedParents(tensor, call, reached).length > 0) reached.add(tensor.sequence);
  return { reached, isSame };
}

/** Where the items of a batch lie in a tensor. It is `lost` once nothing is left of their difference. */
type Items = Axis | 'lost' | 'unknown';

/** Follows axis 0 of a feed to all that is computed from it. */
function followItems(feed: DumpTensor, call: ModelCall, values: ValueReader): Map<number, Items> {
  const copies = call.feeds.filter((it) => areSame(it, feed, values));
  const reached = new Map<number, Items>(copies.map((it) => [it.sequence, axisAt(it, 0)]));
  for (const tensor of call.computed) {
    const parents = reachedParents(tensor, call, reached);
    if (parents.length === 0) continue;
    // What differs after that, such as attention under a mask, has its difference from another input.
    const isLost = isConstant(tensor) || parents.every((it) => reached.get(it.sequence) === 'lost');
    reached.set(tensor.sequence, isLost ? 'lost' : 'unknown');
    const parent = parents.find((it) => typeof reached.get(it.sequence) === 'object');
    if (!parent) continue;
    const before = reached.get(parent.sequence) as Axis;
    const after = axisAfter(before, parent, tensor, call);
    if (after === 'gone' && REDUCTIONS.test(call.opOf(tensor))) reached.set(tensor.sequence, 'lost');
    if (typeof after !== 'object') continue;
    // A large batch is run in parts, and one of those may have no difference to lose.
    const isPlainPart = after.length < before.length && (after.length < 2 || itemsAreSame(tensor, after, values));
    if (isPlainPart) reached.delete(tensor.sequence);
    else if (!isLost) reached.set(tensor.sequence, after);
  }
  return reached;
}

/** Whether it has so many items on axis 0, all the same. Undefined if it has no such axis, or cannot be read. */
export const rowsAreSame = (tensor: DumpTensor, items: number, values: ValueReader): boolean | undefined =>
  tensor.shape[0] === items ? itemsAreSame(tensor, axisAt(tensor, 0), values) : undefined;

/** Undefined unless the call was given a batch of so many items, which differ. */
export function betweenItems(items: number, call: ModelCall, values: ValueReader): Difference | undefined {
  // The first input is the data. The others may differ in ways that do not matter, as a mask's padding does.
  const [feed] = call.feeds;
  if (!feed || rowsAreSame(feed, items, values) !== false) return undefined;
  const reached = followItems(feed, call, values);
  const isSame = (tensor: DumpTensor) => {
    const where = reached.get(tensor.sequence);
    if (where === 'lost') return true;
    return typeof where === 'object' ? itemsAreSame(tensor, where, values) : undefined;
  };
  return { reached, isSame };
}
