// Finds where each Inf of a stream begins, tells masks from overflows, and traces the Inf behind a NaN.
import type { DumpTensor } from '../../read/dump.js';
import { isOnnxRun } from '../../read/evidence.js';
import { DTYPES } from '../../tensor/dtypes.js';
import { fillRangeOf } from '../../tensor/mask.js';
import type { Dataflow, Operation } from '../dataflow.js';
import { holdsInf } from '../describe.js';
import { elementsIfKept } from '../values.js';
import { hasMore, opNameOf } from './births.js';
import { kindOf } from './causes.js';
import { explainFault, type Scanned } from './explain.js';
import { constantOf } from './operation.js';
import type { Origin } from './report.js';

const READ_AT_ONCE = 2 ** 16;
/** Operations that take a +Inf as a bound or a fill, or make it ready for one that does. */
const TAKES_BOUND = /clip|clamp|min(?!us)|(?<!soft)max|where|select|equal|less|greater|pad|fill|cast|expand|neg/i;

/** Whether it has an Inf that its parents did not bring: more of them, or a +Inf where they had only -Inf. */
function hasNewInf(tensor: DumpTensor, parents: readonly DumpTensor[], graph: Dataflow): boolean {
  const operation = tensor.role === 'output' && !graph.sourceOf(tensor) && graph.operationOf(tensor);
  if (!operation) return false;
  const kind = kindOf(opNameOf(operation));
  // Once a parent has overflowed, further Infs are taken to follow from that.
  if (parents.some(({ stats }) => stats.posInf > 0)) return false;
  const { posInf, negInf } = tensor.stats;
  if (posInf > 0 && !(kind?.changesSigns && (negInf === 0 || !kind.elementwise))) return true;
  return kind?.elementwise === true && hasMore(tensor, parents, (stats) => stats.posInf + stats.negInf);
}

/** The parents whose Inf it holds, those with a +Inf first. None if an Inf begins in it. */
export function infParents(tensor: DumpTensor, graph: Dataflow, reach?: number): DumpTensor[] {
  const parents = graph.parentsOf(tensor, reach).filter(holdsInf);
  if (parents.length === 0 || hasNewInf(tensor, parents, graph)) return [];
  return parents.sort((a, b) => Math.sign(b.stats.posInf) - Math.sign(a.stats.posInf));
}

function hasFillOperand({ begin, operands }: Operation): boolean {
  const { scalars = {} } = begin.details;
  const lowest = [
    ...operands.map(({ tensor }) => tensor?.stats.min),
    ...Object.values(scalars).map((scalar) => Number(constantOf(scalar))),
  ];
  return lowest.some((value) => typeof value === 'number' && fillRangeOf(value) !== undefined);
}

/** The log of ones and zeros is a mask if it is added to scores, and a loss if it is multiplied or summed. */
function isUsedAsMask(tensor: DumpTensor, graph: Dataflow): boolean {
  const [reader] = graph.readersOf(tensor);
  const kind = reader && kindOf(opNameOf(reader));
  return reader !== undefined && (kind === undefined || kind === kindOf('add') || kind === kindOf('cast'));
}

/** Whether a tensor that is all Inf is a model's fill or bound. Outside a model it is more likely a loss. */
function isFillOrBound(tensor: DumpTensor, graph: Dataflow): boolean {
  const { model, size, role, stats } = tensor;
  if (model === null) return false;
  if (size > 1) return stats.posInf === 0;
  const [reader] = role === 'input' ? [graph.operationOf(tensor)] : graph.readersOf(tensor);
  if (!reader) return tensor.replayed;
  // One value that the program feeds to a graph is a setting or data, and no constant.
  if (isOnnxRun(reader.begin)) return false;
  return stats.posInf === 0 || TAKES_BOUND.test(opNameOf(reader));
}

/** Whether the Inf that begins in this tensor was put there on purpose. */
export function isMask(tensor: DumpTensor, graph: Dataflow): boolean {
  const { posInf, min, max, zeros } = tensor.stats;
  const hasNothingElse = (min ?? 0) === 0 && (max ?? 0) === 0;
  const operation = tensor.role === 'output' ? graph.operationOf(tensor) : null;
  const isComputed = operation?.operands.some(({ tensor: given }) => !given || DTYPES[given.dtype].kind === 'float');
  if (!isComputed && hasNothingElse && (zeros > 0 ? posInf === 0 : isFillOrBound(tensor, graph))) return true;
  if (!operation || posInf > 0) return false;
  const op = opNameOf(operation);
  if (op === 'ConstantOfShape') return true;
  if (kindOf(op) === kindOf('log')) return hasNothingElse && zeros > 0 && isUsedAsMask(tensor, graph);
  // A finite mask that is added to another, scaled or narrowed may leave its dtype's range.
  return hasFillOperand(operation);
}

/** The first element of an overflow that shares its tensor with a mask. Undefined if the tensor's first Inf will do. */
function indexPastMask(tensor: DumpTensor, graph: Dataflow): number | undefined {
  const hasMask = tensor.stats.negInf > 0 && graph.parentsOf(tensor).some(holdsInf);
  for (let first = 0; hasMask && tensor.stored && first < tensor.size; first += READ_AT_ONCE) {
    const at = elementsIfKept(tensor, first, READ_AT_ONCE)?.indexOf(Infinity) ?? -1;
    if (at >= 0) return first + at;
  }
  return undefined;
}

export function infOriginOf(tensor: DumpTensor, scanned: Scanned): Origin {
  const { graph } = scanned;
  const { origin } = explainFault('Inf', tensor, scanned, indexPastMask(tensor, graph));
  const isMaskBeyondRange = origin.cause === 'overflow' && isMask(tensor, graph);
  return isMaskBeyondRange ? { ...origin, cause: `a mask that is too low for ${tensor.dtype}` } : origin;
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
