// An output that is constant or all zeros, and a call whose batch is empty.
import { formatNumber, formatShape } from '../../../format.js';
import { EAGER_MODEL } from '../../../native/format.js';
import type { DumpTensor } from '../../../read/dump.js';
import type { ModelCall } from './calls.js';
import { betweenItems, lastGiven } from './differences.js';
import {
  ancestry,
  DECISIONS,
  isConstant,
  isData,
  isFloat,
  originLabel,
  type RuleResult,
  SHAPE_OPS,
  type SuspectRule,
  traceBack,
  type ValueReader,
} from './suspect.js';

/** A detector that finds nothing puts out zeros through one of these, or through a decision. */
const PROBABILITIES = /sigmoid$/i;
/** One operand of zeros makes all of their output zeros. */
const PRODUCTS = /mul|gemm|conv/i;
/** The length of their output depends on the values, and is 0 where nothing was found. */
const SEARCHES = /^(nonzero|nonmaxsuppression|compress|unique|where|topk)/i;

const varies = (tensor: DumpTensor): boolean => tensor.size > 1 && !isConstant(tensor);
const isZeros = (tensor: DumpTensor): boolean => tensor.size > 0 && tensor.stats.zeros === tensor.size;

/** The operands that are not weights. Integers that go into floats are shapes, axes and indexes. */
function dataOf(tensor: DumpTensor, call: ModelCall): DumpTensor[] {
  return call.parentsOf(tensor).filter((it) => isData(it, call) && (isFloat(it) || it.size >= tensor.size));
}

const losesData = (tensor: DumpTensor, call: ModelCall): boolean => dataOf(tensor, call).some(varies);

/** The operands that explain why it is constant. */
function constantParents(tensor: DumpTensor, call: ModelCall): DumpTensor[] {
  const data = dataOf(tensor, call);
  if (!data.some(varies)) return data.filter(isConstant);
  return PRODUCTS.test(call.opOf(tensor)) ? data.filter(isZeros) : [];
}

/** With one value for each item, an output is constant as soon as the items are the same, which may be far earlier. */
function whereItemsMerge(output: DumpTensor, call: ModelCall, values: ValueReader): DumpTensor | undefined {
  const difference = output.size === output.shape[0] ? betweenItems(output.size, call, values) : undefined;
  const last = difference && lastGiven(output, call, difference);
  return last && difference.isSame(last) ? last : undefined;
}

function constantOutput(
  tensor: DumpTensor,
  call: ModelCall,
  isAlwaysConstant: boolean,
  values: ValueReader,
): RuleResult[] {
  const path = traceBack(tensor, (it) => constantParents(it, call)[0]);
  // A fill, such as the first state of a recurrent layer, is constant in a healthy model too. So another cause goes first.
  const isCause = (it: DumpTensor) =>
    constantParents(it, call).length === 0 && !SHAPE_OPS.test(call.opOf(it)) && losesData(it, call);
  const cause = [...ancestry(tensor, (it) => constantParents(it, call))].find(isCause);
  const merged = cause && whereItemsMerge(tensor, call, values);
  const origin = merged && merged.sequence < cause.sequence ? merged : (cause ?? path[path.length - 1]);
  const op = origin.role === 'output' ? call.opOf(origin) : '';
  if (DECISIONS.test(op) || (PROBABILITIES.test(op) && isZeros(origin))) return [];
  // An input that is constant only at times is a warm-up or silence. Where no data is lost, the output is a fill.
  const isGiven = origin.role !== 'output' || origin.task === origin.model;
  if (isGiven ? !isAlwaysConstant : !cause && !path.some((it) => losesData(it, call))) return [];
  const kind = isZeros(tensor) ? 'zeros' : 'constant';
  const what = `${tensor.name} is all ${kind === 'zeros' ? 'zeros' : formatNumber(tensor.stats.min)}`;
  return [{ kind, tensor, origin, what, begins: `It begins in ${originLabel(origin, call)}` }];
}

export const constantOutputs: SuspectRule = (calls, values) => {
  const isAlwaysConstant = calls.every(({ outputs }) => !outputs.filter(isFloat).some(varies));
  return calls.flatMap((call) =>
    call.outputs
      .filter((it) => isFloat(it) && isConstant(it))
      .flatMap((it) => constantOutput(it, call, isAlwaysConstant, values)),
  );
};

const allAreEmpty = (tensors: readonly DumpTensor[]): boolean =>
  tensors.length > 0 && tensors.every(({ size }) => size === 0);

/** One empty tensor among others is usual: a cache before the first token, say. */
function emptyBatch(call: ModelCall): RuleResult[] {
  const feeds = call.feeds.filter(({ shape }) => shape.length > 0);
  const [tensor] = allAreEmpty(feeds) ? feeds : allAreEmpty(call.outputs) ? call.outputs : [];
  // Outside a model, it may be the list of what a detector did not find.
  if (!tensor || tensor.model === EAGER_MODEL) return [];
  const path = traceBack(tensor, (it) => call.parentsOf(it).find(({ size }) => size === 0));
  const origin = path[path.length - 1];
  if (origin.role === 'output' && (SEARCHES.test(call.opOf(origin)) || origin.task === origin.model)) return [];
  const what = `The batch is empty: ${tensor.name} has the shape ${formatShape(tensor.shape)}`;
  return [{ kind: 'empty-batch', tensor, origin, what, begins: `It begins in ${originLabel(origin, call)}` }];
}

export const emptyBatches: SuspectRule = (calls) => calls.flatMap(emptyBatch);
