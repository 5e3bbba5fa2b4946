// Explains the tensor in which a NaN or an Inf first shows.

import { positionOf } from '../../format.js';
import { jsonNumber } from '../../json.js';
import type { DumpTensor } from '../../read/dump.js';
import { type Dtype, FLOAT16_LARGEST } from '../../tensor/dtypes.js';
import type { NonFinite } from '../../tensor/stats.js';
import type { Dataflow, Operand } from '../dataflow.js';
import { describeTensor, holdsNaN } from '../describe.js';
import { elementsIfKept } from '../values.js';
import { causeInHalf, causeOf, hasInf, kindOf, rangeOfStats, rangeOfValue, UNRECORDED } from './causes.js';
import { describeOperation } from './operation.js';
import type { Origin } from './report.js';
import type { Scan } from './scan.js';

const LARGEST: Partial<Record<Dtype, number>> = {
  float16: FLOAT16_LARGEST,
  float64: Number.MAX_VALUE,
  complex128: Number.MAX_VALUE,
};
const MOST_SEARCHED = 2 ** 12;
const LARGEST_FLOAT32 = 3.4028234663852886e38;

/** A dump after the scan, with its graph. Every explanation is drawn from these two. */
export interface Scanned {
  readonly scan: Scan;
  readonly graph: Dataflow;
}

export interface ExplainedFault {
  readonly origin: Origin;
  /** The operands whose Inf caused the fault. */
  readonly infOperands: readonly DumpTensor[];
}

export function indexOf(fault: NonFinite, tensor: DumpTensor): number {
  return (fault === 'NaN' ? tensor.stats.firstNaN : tensor.stats.firstInf) ?? 0;
}

/** Explains a bad element of a tensor, given that no operand of its task in the dump has brought it. */
export function explainFault(
  fault: NonFinite,
  tensor: DumpTensor,
  scanned: Scanned,
  index = indexOf(fault, tensor),
): ExplainedFault {
  const { scan, graph } = scanned;
  const operation = graph.operationOf(tensor);
  const task = operation && describeOperation(operation, graph);
  const kind = tensor.role === 'input' && operation && !graph.hasLostSource(tensor) ? 'fed' : 'seen';
  const origin: Origin = { kind, tensor: describeTensor(tensor), index, task, cause: null };
  // The buffer of a task that never finished may hold anything, so it shows nothing about the task.
  if (!operation || !task || tensor.role === 'input' || tensor.partial) return { origin, infOperands: [] };

  // A name that was never recorded is a finite weight, unless tensors were left out: then it may have brought the fault.
  const mayHide = scan.mayHideOperands(tensor);
  const isUnknown = ({ name, tensor: given, constant, missing }: Operand, at: number) =>
    missing || (mayHide && !given && !constant && name !== '' && task.inputs[at].value === null);
  const isUnlisted = mayHide && tensor.stream?.format === 1 && !operation.begin.details.reads;
  if (isUnlisted || operation.operands.some(isUnknown)) return { origin, infOperands: [] };

  const inputs = operation.operands.map((operand) => operand.tensor);
  const operationKind = kindOf(task.op ?? task.name);
  const ranges = inputs.map((input, i) => {
    if (!input) return task.inputs[i].value === null ? UNRECORDED : rangeOfValue(Number(task.inputs[i].value));
    const value = operationKind?.elementwise ? elementBehind(input, tensor, index)?.value : undefined;
    if (value === undefined) return rangeOfStats(input.stats);
    task.inputs[i].value = jsonNumber(value);
    return rangeOfValue(value);
  });
  const largest = LARGEST[tensor.dtype] ?? LARGEST_FLOAT32;
  const inHalf = tensor.dtype === 'float32' && scan.of(tensor.stream).isHalf;
  const cause = inputs.length > 0 ? (inHalf ? causeInHalf : causeOf)(fault, operationKind, ranges, largest) : null;
  const scalar = Object.keys(task.scalars).find((key) => isFault(fault, task.scalars[key]));
  origin.cause = cause?.text ?? (scalar === undefined ? null : `its argument ${scalar} is ${fault}`);
  if (inputs.length > 0 || origin.cause !== null) origin.kind = 'born';
  return {
    origin,
    infOperands: cause?.needsInf ? inputs.flatMap((input, i) => (input && hasInf(ranges[i]) ? input : [])) : [],
  };
}

/** The first NaN of an elementwise operation's output that no operand has brought, as far as the values tell. */
export function indexOfOwnNaN(tensor: DumpTensor, { graph }: Scanned): number | undefined {
  const parents = graph.parentsOf(tensor).filter(holdsNaN);
  const isOwn = (index: number) => parents.every((it) => !Number.isNaN(elementBehind(it, tensor, index)?.value ?? 0));
  const elements = parents.length > 0 ? elementsIfKept(tensor, 0, MOST_SEARCHED) : null;
  const index = elements?.findIndex((element, at) => Number.isNaN(element) && isOwn(at)) ?? -1;
  return index < 0 ? undefined : index;
}

function isFault(fault: NonFinite, scalar: unknown): boolean {
  return (fault === 'NaN' ? ['NaN'] : ['Infinity', '-Infinity']).includes(String(scalar));
}

/** The element of an input that broadcasting pairs with one of the output, if it can be had. */
export function elementBehind(
  input: DumpTensor,
  output: DumpTensor,
  index: number,
): { index: number; value: number } | null {
  const skipped = output.shape.length - input.shape.length;
  const broadcasts = input.shape.every((extent, axis) => extent === 1 || extent === output.shape[skipped + axis]);
  if (skipped < 0 || !broadcasts) return null;
  const position = positionOf(index, output.shape).slice(skipped);
  const flat = input.shape.reduce((sum, extent, axis) => sum * extent + (position[axis] % extent), 0);
  const element = elementsIfKept(input, flat, 1)?.[0];
  return element === undefined || typeof element === 'object' ? null : { index: flat, value: Number(element) };
}
