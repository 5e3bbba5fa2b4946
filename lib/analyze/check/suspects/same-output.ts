// A model that gives the same output for different inputs: in different calls, or for the items of one batch.
import type { DumpTensor } from '../../../read/dump.js';
import { looksAlike } from '../../dataflow.js';
import type { ModelCall } from './calls.js';
import {
  DECISIONS,
  isConstant,
  isFloat,
  originLabel,
  type RuleResult,
  type SuspectRule,
  type ValueReader,
} from './suspect.js';

/** Undefined where the dump cannot tell. */
type SameTest = (tensor: DumpTensor) => boolean | undefined;

/** Values that agree this far, with the same statistics, are taken to be the same. */
const MOST_COMPARED = 2 ** 16;
/** Their output is the same for all values. */
const SHAPE_OPS = /^(shape|size|zeroslike|oneslike)$/i;

const indexes = (count: number): number[] => [...Array(Math.min(count, MOST_COMPARED)).keys()];

function areSame(a: DumpTensor, b: DumpTensor, values: ValueReader): boolean {
  if (!looksAlike(a, b) || String(a.shape) !== String(b.shape)) return false;
  const [x, y] = [a, b].map((tensor) => values.ask(tensor, (valueAt) => indexes(tensor.size).map(valueAt)));
  return !x || !y || x.every((value, at) => value === y[at] || Object.is(value, y[at]));
}

/** Whether the items along axis 0 are the same. Undefined if it has no such axis, or its values cannot be read. */
function itemsAreSame(tensor: DumpTensor, items: number, values: ValueReader): boolean | undefined {
  if (tensor.shape[0] !== items) return undefined;
  const length = tensor.size / items;
  return values.ask(tensor, (valueAt) => {
    const first = indexes(length).map(valueAt);
    return indexes(items).every((item) => first.every((value, at) => valueAt(item * length + at) === value));
  });
}

/** The last operation before an output that is given a difference and puts out none. */
function lastToLoseIt(output: DumpTensor, call: ModelCall, isSame: SameTest): DumpTensor | undefined {
  const waiting = new Map([[output.sequence, output]]);
  while (waiting.size > 0) {
    const tensor = waiting.get(Math.max(...waiting.keys())) as DumpTensor;
    waiting.delete(tensor.sequence);
    for (const parent of SHAPE_OPS.test(call.opOf(tensor)) ? [] : call.parentsOf(tensor)) {
      if (isSame(parent) === false) return tensor;
      waiting.set(parent.sequence, parent);
    }
  }
  return undefined;
}

function found(tensor: DumpTensor, call: ModelCall, what: string, isSame: SameTest): RuleResult[] {
  const origin = lastToLoseIt(tensor, call, isSame);
  // Two inputs may well lead to the same decision. A program's own last task may have nothing to do with its inputs.
  if (origin ? DECISIONS.test(call.opOf(origin)) : tensor.model === null) return [];
  const begins = origin
    ? `The difference is lost in ${originLabel(origin, call)}`
    : `Nothing that was recorded brings the difference to ${originLabel(tensor, call)}`;
  return [{ kind: 'same-output', tensor, origin: origin ?? tensor, what, begins }];
}

/** The output to speak of, unless it is one that another rule reports. One number alone is too often the same by chance. */
function mainOutput({ outputs }: ModelCall): DumpTensor | undefined {
  const floats = outputs.filter(isFloat);
  return floats.every(({ finite }) => finite) ? floats.find((it) => it.size > 1 && !isConstant(it)) : undefined;
}

/** One output that depends on only some inputs is usual, so all outputs of all calls must be the same. */
function acrossCalls([call, ...others]: readonly ModelCall[], values: ValueReader): RuleResult[] {
  const output = call && mainOutput(call);
  const agree = (a: readonly DumpTensor[], b: readonly DumpTensor[]) =>
    a.length === b.length && a.every((it, at) => areSame(it, b[at], values));
  if (!output || !others.every(({ outputs }) => agree(call.outputs, outputs))) return [];
  const other = others.find(({ inputs }) => !agree(call.inputs, inputs));
  if (!other) return [];
  // The two calls did the same work, so their tensors pair by their order.
  const [mine, theirs] = [call, other].map(({ inputs, computed }) => [...inputs, ...computed]);
  const partners = new Map(mine.map(({ sequence }, at) => [sequence, theirs[at]]));
  const isSame = (tensor: DumpTensor) => {
    const partner = partners.get(tensor.sequence);
    return partner?.series === tensor.series ? areSame(tensor, partner, values) : undefined;
  };
  const { step } = other.outputs[0];
  const when = step === output.step ? 'in two calls' : `at step ${step} as`;
  const what = `Although the inputs differ, ${output.name} is the same ${when}`;
  return found(output, call, what, isSame);
}

function acrossItems(call: ModelCall, values: ValueReader): RuleResult[] {
  const output = mainOutput(call);
  const items = output?.shape[0] ?? 0;
  const isSame = (tensor: DumpTensor) => itemsAreSame(tensor, items, values);
  if (!output || items < 2 || !call.outputs.filter(isFloat).every(isSame)) return [];
  // The first input is the data. The others may differ in ways that do not matter, as a mask's padding does.
  if (!call.feeds[0] || isSame(call.feeds[0]) !== false) return [];
  const what = `${output.name} is the same for all ${items} items of a batch whose inputs differ`;
  return found(output, call, what, isSame);
}

export const sameOutputs: SuspectRule = (calls, values) =>
  [...acrossCalls(calls, values), ...calls.flatMap((call) => acrossItems(call, values))].slice(0, 1);
