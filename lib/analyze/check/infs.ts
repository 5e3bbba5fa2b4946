// Finds where each Inf of a stream begins, tells masks from overflows, and traces the Inf behind a NaN.
import type { DumpTensor } from '../../read/dump.js';
import { isMaskValue } from '../../tensor/mask.js';
import type { Dataflow, Operation } from '../dataflow.js';
import { opOf } from './births.js';
import { kindOf } from './causes.js';
import { constantOf, elementsIfKept } from './operation.js';

/** A trace through more tensors than this is given up, and the dump then cannot tell. */
const MOST_TRACED = 2 ** 15;
const READ_AT_ONCE = 2 ** 16;

export const holdsInf = ({ finite, stats }: DumpTensor): boolean => !finite && stats.posInf + stats.negInf > 0;

/** The parents whose Inf it holds. A +Inf that follows only a -Inf is new, unless the operation can change a sign. */
export function infParents(tensor: DumpTensor, graph: Dataflow, reach?: number): DumpTensor[] {
  const parents = graph.parentsOf(tensor, reach).filter(holdsInf);
  const { posInf, negInf } = tensor.stats;
  if (parents.length === 0 || posInf === 0) return parents;
  const positive = parents.filter((parent) => parent.stats.posInf > 0);
  if (positive.length > 0) return [...positive, ...parents.filter((parent) => !positive.includes(parent))];
  const operation = graph.operationOf(tensor);
  const kind = operation ? kindOf(opOf(operation)) : undefined;
  return kind?.changesSigns && (negInf === 0 || !kind.elementwise) ? parents : [];
}

function hasMaskOperand({ begin, operands }: Operation): boolean {
  const { scalars = {} } = begin.details;
  const lowest = [
    ...operands.map(({ tensor }) => tensor?.stats.min),
    ...Object.values(scalars).map((scalar) => Number(constantOf(scalar))),
  ];
  return lowest.some((value) => typeof value === 'number' && isMaskValue(value));
}

/** Whether the Inf that begins in this tensor was put there on purpose. */
export function isMask(tensor: DumpTensor, graph: Dataflow): boolean {
  const { posInf, min, max, zeros } = tensor.stats;
  const hasNothingElse = (min ?? 0) === 0 && (max ?? 0) === 0;
  const operation = tensor.role === 'output' ? graph.operationOf(tensor) : null;
  // A model's constant that is all Inf is a fill or a bound. A program's own value that is, is more likely a loss.
  if (!operation?.operands.length && hasNothingElse) {
    if (zeros > 0 ? posInf === 0 : tensor.model !== null && (posInf === 0 || tensor.size === 1)) return true;
  }
  if (!operation || posInf > 0) return false;
  const kind = kindOf(opOf(operation));
  // The log of ones and zeros is a mask. So is a finite mask that is added to another, scaled or narrowed.
  if (kind?.names.startsWith('log ')) return hasNothingElse && zeros > 0;
  return (kind?.elementwise === true || operation.operands.length === 0) && hasMaskOperand(operation);
}

/** The first element of an overflow that shares its tensor with a mask. Undefined if the tensor's first Inf will do. */
export function indexPastMask(tensor: DumpTensor, graph: Dataflow): number | undefined {
  const hasMask = tensor.stats.negInf > 0 && graph.parentsOf(tensor).some(holdsInf);
  for (let first = 0; hasMask && tensor.stored && first < tensor.size; first += READ_AT_ONCE) {
    const at = elementsIfKept(tensor, first, READ_AT_ONCE)?.indexOf(Infinity) ?? -1;
    if (at >= 0) return first + at;
  }
  return undefined;
}

/** Tensors in which an Inf begins, of which the first stands for the others of its name and kind. */
export interface InfStart {
  readonly tensor: DumpTensor;
  readonly mask: boolean;
  count: number;
}

export function infStarts(tensors: Iterable<DumpTensor>, graph: Dataflow): InfStart[] {
  const starts = new Map<number, InfStart>();
  for (const tensor of tensors) {
    if (infParents(tensor, graph).length > 0) continue;
    const mask = isMask(tensor, graph);
    const key = mask ? -1 - tensor.series : tensor.series;
    const known = starts.get(key);
    if (known) known.count++;
    else starts.set(key, { tensor, mask, count: 1 });
  }
  return [...starts.values()];
}

/** What lies behind some tensors, as far as `parentsOf` leads. */
export class Ancestry {
  /** By sequence number, each with the tensor that it was reached from. */
  readonly reached = new Map<number, { readonly tensor: DumpTensor; readonly child: DumpTensor | null }>();
  /** Those with no parents, in the order found. */
  readonly roots: DumpTensor[] = [];
  readonly isWhole: boolean;

  constructor(from: readonly DumpTensor[], parentsOf: (tensor: DumpTensor) => readonly DumpTensor[]) {
    const stack = from.toReversed().map((tensor) => ({ tensor, child: null as DumpTensor | null }));
    while (stack.length > 0 && this.reached.size < MOST_TRACED) {
      const [next] = stack.splice(-1);
      if (this.reached.has(next.tensor.sequence)) continue;
      this.reached.set(next.tensor.sequence, next);
      const parents = parentsOf(next.tensor);
      if (parents.length === 0) this.roots.push(next.tensor);
      for (const tensor of parents.toReversed()) stack.push({ tensor, child: next.tensor });
    }
    this.isWhole = stack.length === 0;
  }

  /** The tensors that lead from a root to where the trace began, without that root. */
  pathFrom(root: DumpTensor): DumpTensor[] {
    const path: DumpTensor[] = [];
    for (let at = this.reached.get(root.sequence)?.child; at; at = this.reached.get(at.sequence)?.child) path.push(at);
    return path;
  }
}
