import type { JsonNumber } from '../../json.js';
import type { DumpTensor, TaskBegin } from '../../read/dump.js';
import { describeTensor } from '../describe.js';
import type { TaskReport } from './report.js';

/** The events of one stream that explain a finding, in the order recorded. */
export type Excerpt = readonly (DumpTensor | TaskBegin)[];

export interface Operand {
  readonly name: string;
  /** Null for a name that the task reads and that was never recorded. */
  readonly tensor: DumpTensor | null;
}

export interface Operation {
  readonly begin: TaskBegin;
  /** In the order of its arguments. */
  readonly inputs: Operand[];
  readonly outputs: DumpTensor[];
}

/** Whether this is the tensor that the task means by a name in its `reads`, provided that it came before the task. */
export function isReadAs(name: string, begin: TaskBegin, event: Excerpt[number]): event is DumpTensor {
  return event.kind === 'tensor' && event.step === begin.step && event.name === name && event.model === begin.model;
}

/** A task that begins after the events, with the inputs that it names found among them. */
export function startOperation(begin: TaskBegin, before: Excerpt): Operation {
  const inputs = (begin.details.reads ?? []).map((name) => ({
    name,
    tensor: before.findLast((event) => isReadAs(name, begin, event)) ?? null,
  }));
  return { begin, inputs, outputs: [] };
}

/** Adds one of the task's own tensors. */
export function addToOperation({ inputs, outputs }: Operation, tensor: DumpTensor): void {
  if (tensor.role === 'output') outputs.push(tensor);
  else if (tensor.role === 'input') inputs.push({ name: tensor.name, tensor });
}

/** The task of a tensor, if its start is in the excerpt. */
export function operationOf(tensor: DumpTensor, excerpt: Excerpt): Operation | null {
  const { taskId } = tensor;
  const at = excerpt.findLastIndex((event) => event.kind === 'begin' && event.id === taskId);
  if (at < 0) return null;
  const operation = startOperation(excerpt[at] as TaskBegin, excerpt.slice(0, at));
  for (const event of excerpt.slice(at)) {
    if (event.kind === 'tensor' && event.taskId === taskId) addToOperation(operation, event);
  }
  return operation;
}

/** A graph's constant of one element is not recorded, but stands among the scalars under its name. */
function constantOf(scalar: unknown): JsonNumber | null {
  const isNumber = typeof scalar === 'number' || scalar === 'NaN' || scalar === 'Infinity' || scalar === '-Infinity';
  return isNumber ? scalar : null;
}

export function describeOperation({ begin, inputs, outputs }: Operation): TaskReport {
  const { op = null, phase = null, scalars = {} } = begin.details;
  return {
    name: begin.name,
    op,
    phase,
    model: begin.model,
    step: begin.step,
    rank: begin.stream.rank,
    scalars,
    inputs: inputs.map(({ name, tensor }) => ({
      name,
      tensor: tensor && describeTensor(tensor),
      value: tensor ? null : constantOf(scalars[name]),
    })),
    outputs: outputs.map(describeTensor),
  };
}
