// A model that gives the same output for different inputs: in different calls, or for the items of one batch.
import type { DumpTensor } from '../../../read/dump.js';
import type { ModelCall } from './calls.js';
import { areSame, betweenCalls, betweenItems, type Difference, lastGiven, rowsAreSame } from './differences.js';
import {
  DECISIONS,
  isConstant,
  isFloat,
  originLabel,
  type RuleResult,
  type SuspectRule,
  type ValueReader,
} from './suspect.js';

function found(tensor: DumpTensor, call: ModelCall, what: string, difference: Difference): RuleResult[] {
  const last = lastGiven(tensor, call, difference);
  // Two inputs may well lead to the same decision. A program's own last task may have nothing to do with its inputs.
  if (last ? DECISIONS.test(call.opOf(last)) : tensor.model === null) return [];
  const result = (origin: DumpTensor | null, begins: string): RuleResult[] => [
    { kind: 'same-output', tensor, origin, what, begins },
  ];
  if (last && difference.isSame(last)) return result(last, `The difference is lost in ${originLabel(last, call)}`);
  if (difference.reached.has(tensor.sequence)) return result(null, 'The dump cannot tell where the difference is lost');
  return result(tensor, `Nothing that was recorded brings the difference to ${originLabel(tensor, call)}`);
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
  // The other inputs may be weights, which training changes between two calls.
  const byFeeds = others.find(({ feeds }) => !agree(call.feeds, feeds));
  const other = byFeeds ?? others.find(({ inputs }) => !agree(call.inputs, inputs));
  if (!other) return [];
  const { step } = other.outputs[0];
  const when = step === output.step ? 'in two calls' : `at step ${step} as`;
  const what = `Although the inputs ${byFeeds ? '' : 'or the weights '}differ, ${output.name} is the same ${when}`;
  return found(output, call, what, betweenCalls(call, other, byFeeds ? call.feeds : call.inputs, values));
}

function acrossItems(call: ModelCall, values: ValueReader): RuleResult[] {
  const output = mainOutput(call);
  const items = output?.shape[0] ?? 0;
  if (!output || items < 2 || !call.outputs.filter(isFloat).every((it) => rowsAreSame(it, items, values))) return [];
  const difference = betweenItems(items, call, values);
  // The output's items may lie on another axis, and differ there.
  if (!difference || difference.isSame(output) === false) return [];
  const what = `${output.name} is the same for all ${items} items of a batch whose inputs differ`;
  return found(output, call, what, difference);
}

export const sameOutputs: SuspectRule = (calls, values) =>
  [...acrossCalls(calls, values), ...calls.flatMap((call) => acrossItems(call, values))].slice(0, 1);
