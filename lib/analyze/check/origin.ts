import { TensorDumpError } from '../../errors.js';
import { positionOf } from '../../format.js';
import { jsonNumber } from '../../json.js';
import type { DumpTensor } from '../../read/dump.js';
import type { Dtype } from '../../tensor/dtypes.js';
import { describeTensor } from '../describe.js';
import { readElements } from '../values.js';
import { causeOf, hasInf, kindOf, rangeOfStats, rangeOfValue, UNRECORDED } from './causes.js';
import { describeOperation, operationOf } from './excerpt.js';
import type { Surroundings } from './gather.js';
import type { Origin } from './report.js';
import type { Fault } from './scan.js';

const LARGEST: Partial<Record<Dtype, number>> = {
  float16: 65504,
  float64: Number.MAX_VALUE,
  complex128: Number.MAX_VALUE,
};
const LARGEST_FLOAT32 = 3.4028234663852886e38;

export interface Explanation {
  readonly origin: Origin;
  /** The input whose Inf caused the fault. */
  readonly infInput: DumpTensor | null;
}

export function indexOf(fault: Fault, tensor: DumpTensor): number {
  return (fault === 'NaN' ? tensor.stats.firstNaN : tensor.stats.firstInf) ?? 0;
}

/**
 * Explains a tensor's first bad element, given that no recorded input of its task has the same fault. `whole` says
 * that no tensor is missing before it.
 */
export function explain(fault: Fault, { tensor, excerpt }: Surroundings, whole: boolean): Explanation {
  const index = indexOf(fault, tensor);
  const operation = tensor.role === 'value' ? null : operationOf(tensor, excerpt);
  const task = operation && describeOperation(operation);
  const kind = tensor.role === 'input' ? 'fed' : 'seen';
  const origin: Origin = { kind, tensor: describeTensor(tensor), index, task, cause: null };
  // The buffer of a task that never finished may hold anything, so it shows nothing about the task.
  if (!operation || !task || tensor.role === 'input' || tensor.partial) return { origin, infInput: null };

  const inputs = operation.inputs.map((input) => input.tensor);
  const operationKind = kindOf(task.op ?? task.name);
  const ranges = inputs.map((input, i) => {
    if (!input) return task.inputs[i].value === null ? UNRECORDED : rangeOfValue(Number(task.inputs[i].value));
    const value = operationKind?.elementwise ? elementBehind(input, tensor, index) : null;
    if (value === null) return rangeOfStats(input.stats);
    task.inputs[i].value = jsonNumber(value);
    return rangeOfValue(value);
  });
  const informative = inputs.some((input) => whole || input !== null);
  const cause = informative ? causeOf(fault, operationKind, ranges, LARGEST[tensor.dtype] ?? LARGEST_FLOAT32) : null;
  const scalar = Object.keys(task.scalars).find((key) => isFault(fault, task.scalars[key]));
  origin.cause = cause?.text ?? (scalar === undefined ? null : `its argument ${scalar} is ${fault}`);
  // An input that is not there is a finite weight, unless the dump has holes: then it may have brought the fault.
  const inputsAreSound = inputs.length > 0 && (whole || !inputs.includes(null));
  if (inputsAreSound || origin.cause !== null) origin.kind = 'born';
  return { origin, infInput: cause?.needsInf ? inputs[ranges.findIndex(hasInf)] : null };
}

function isFault(fault: Fault, scalar: unknown): boolean {
  return (fault === 'NaN' ? ['NaN'] : ['Infinity', '-Infinity']).includes(String(scalar));
}

/** The element of an input that broadcasting pairs with one of the output, if it can be had. */
function elementBehind(input: DumpTensor, output: DumpTensor, index: number): number | null {
  const skipped = output.shape.length - input.shape.length;
  const broadcasts = input.shape.every((extent, axis) => extent === 1 || extent === output.shape[skipped + axis]);
  if (!input.stored || skipped < 0 || !broadcasts) return null;
  const position = positionOf(index, output.shape).slice(skipped);
  const flat = input.shape.reduce((sum, extent, axis) => sum * extent + (position[axis] % extent), 0);
  try {
    const [element] = readElements(input, flat, 1);
    return typeof element === 'object' ? null : Number(element);
  } catch (error) {
    // Damaged, or overwritten by now: the input's range still tells most of it.
    if (error instanceof TensorDumpError) return null;
    throw error;
  }
}
