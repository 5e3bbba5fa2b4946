// A task as a report shows it.

import type { JsonNumber } from '../../json.js';
import { EAGER_MODEL } from '../../native/format.js';
import type { DumpTensor, TaskBegin } from '../../read/dump.js';
import { DTYPES } from '../../tensor/dtypes.js';
import type { Dataflow, Operation } from '../dataflow.js';
import { describeTensor, processOf } from '../describe.js';
import type { Between } from '../finding.js';
import { type Element, elementsIfKept, jsonElement } from '../values.js';
import type { TaskReport } from './report.js';
import type { UnendedTask } from './scan.js';

/** Shapes, axes and a few ids say more than their range does. */
const MOST_SHOWN_INTEGERS = 16;

function smallIntegers(tensor: DumpTensor): Element[] | undefined {
  const { kind } = DTYPES[tensor.dtype];
  const isShown = kind !== 'float' && kind !== 'complex' && tensor.size > 0 && tensor.size <= MOST_SHOWN_INTEGERS;
  return isShown ? elementsIfKept(tensor, 0, tensor.size) : undefined;
}

/** A graph's constant of one element is not recorded, but stands among the scalars under its name. */
export function constantOf(scalar: unknown): JsonNumber | null {
  const isNumber = typeof scalar === 'number' || scalar === 'NaN' || scalar === 'Infinity' || scalar === '-Infinity';
  return isNumber ? scalar : null;
}

/** Level `watch` stores a step's inputs ahead of the eager operations that made them, so their place tells nothing. */
const isKeptInputs = ({ stream, name, model, details }: TaskBegin): boolean =>
  stream.level === 'watch' && name === model && details.op === undefined;

/** Eager steps have a count of their own, which tells a user nothing. The steps of the models around them do. */
function betweenSteps(begin: TaskBegin, near: number, graph: Dataflow): Between | null {
  if (begin.model !== EAGER_MODEL || !begin.hasOwnCount) return null;
  const [earlier, later] = ([-1, 1] as const).map((direction) => {
    for (const event of graph.eventsFrom(begin.stream, near, direction)) {
      if (event.kind !== 'begin' || event.model === null || event.model === EAGER_MODEL) continue;
      if (direction > 0 || !isKeptInputs(event)) return event;
    }
    return undefined;
  });
  const model = (earlier ?? later)?.model;
  return model ? { model, after: earlier?.step ?? null, before: later?.model === model ? later.step : null } : null;
}

export function describeOperation({ begin, beginsAt, operands, outputs }: Operation, graph: Dataflow): TaskReport {
  const { op = null, module = null, python = null, phase = null, scalars = {} } = begin.details;
  return {
    name: begin.name,
    op,
    module,
    python,
    phase,
    model: begin.model,
    replayed: begin.replayed,
    step: begin.step,
    between: betweenSteps(begin, beginsAt, graph),
    rank: begin.stream.rank,
    process: processOf(begin.stream),
    scalars,
    inputs: operands.map(({ name, tensor, constant }) => ({
      name,
      tensor: tensor && describeTensor(tensor),
      constant: constant && { dtype: constant.dtype, shape: constant.shape },
      value: tensor ? null : constantOf(scalars[name]),
      values: (tensor && smallIntegers(tensor)?.map(jsonElement)) ?? null,
    })),
    outputs: outputs.map(describeTensor),
  };
}

/** A task that failed or never ended. Its outputs are what its buffers held then. */
export function openOperation({ begin, near, partial }: UnendedTask, graph: Dataflow): Operation {
  const unread = { begin, beginsAt: near, end: null, operands: [] };
  return { ...(graph.operation(begin.stream, begin.id, near) ?? unread), outputs: partial };
}
