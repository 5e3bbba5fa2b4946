// One operation of a runtime, as plain data, and how it is stored as a task.
import { hasKind } from '../../errors.js';
import { CallSite, type Locatable } from '../../record/call-site.js';
import type { Unread } from '../../record/edges.js';
import type { Task, TaskOptions } from '../../record/recorder.js';
import type { TensorData } from '../../tensor/tensor.js';

export interface EagerTensor {
  readonly shape: readonly number[];
  readonly dtype: string;
}

/** A tensor under its name in the dump. */
export type OperandValues = readonly [name: string, values: TensorData | Unread];

interface Heading {
  readonly task: string;
  readonly options: Pick<TaskOptions, 'scalars' | 'phase'> & { readonly op: string };
  /** The line of the user's code that answers for it. Undefined if that is the one on the stack. */
  readonly site?: Locatable;
}

/** An operation that the runtime is about to run. */
export interface OperationCall extends Heading {
  /** Of its output. */
  readonly name: string;
  readonly inputs: readonly (readonly [name: string, tensor: EagerTensor])[];
  /** Stands in if `site` has no line. */
  readonly caller?: Locatable;
  readonly compiled?: Compiled;
}

/** An operation that has run, with its values. */
export interface Finished extends Heading {
  readonly inputs: readonly OperandValues[];
  readonly outputs: readonly OperandValues[];
  readonly error?: { readonly thrown: unknown };
  /** The operations that a compiled function is made of. */
  parts?: readonly Finished[];
}

/** A compiled function, which can be run again one operation at a time. */
export interface Compiled {
  /** Whether one of its constants is -Inf. */
  hasMaskConstant(): boolean;
  /** `origin` names the part that made the outputs bad. Undefined if the parts do not give the same fault. */
  replay(call: Pick<Finished, 'inputs' | 'outputs' | 'site'>): { parts: Finished[]; origin: string } | undefined;
}

type BeginTask = (name: string, options: TaskOptions) => Task;

/** To be called while the operation's caller is on the stack. */
export function siteOf({ site = new CallSite(), caller }: OperationCall): Locatable {
  return caller ? { source: () => site.source() ?? caller.source() } : site;
}

export const outputsOf = (outcome: unknown, threw: boolean): EagerTensor[] =>
  threw ? [] : Array.isArray(outcome) ? outcome : [outcome as EagerTensor];

export const outputName = (name: string, index: number, count: number): string =>
  count === 1 ? name : `${name}.${index}`;

/** Attributes too long to store, such as the sizes of a split into thousands, must not cost the tensors. */
export function begin(beginTask: BeginTask, { task, options }: Heading, inputs: readonly OperandValues[]): Task {
  const { op, scalars, phase } = options;
  try {
    return beginTask(task, { inputs, op, scalars, phase });
  } catch (error) {
    if (!hasKind(error, 'LIMIT')) throw error;
    return beginTask(task, { inputs, op, scalars: { omitted: 'the attributes were too long to store' }, phase });
  }
}

export function store(beginTask: BeginTask, operation: Finished): void {
  const { inputs, outputs, error, site, parts = [] } = operation;
  const task = begin(beginTask, operation, inputs);
  if (site) task.locate(site);
  for (const part of parts) store(beginTask, part);
  if (error) task.fail(error.thrown);
  else task.end(outputs);
}
