// What could end the process if a replay did it, although the program's own run did not.

import { unaryNode } from '../../onnx/build.js';
import type { Value } from '../../onnx/elements.js';
import type { Node, Nodes } from '../../onnx/graph.js';
import type { Chunks } from '../../onnx/wire.js';
import { DTYPES, isDtype } from '../../tensor/dtypes.js';

/**
 * Some kernels leave an optional output empty, and fetching it is a segmentation fault. Reading it is only an error,
 * so a node is added that does.
 */
export const mayStayEmpty = ({ outputs }: Node): readonly string[] => (outputs.length > 1 ? outputs : []);

export const reading = (name: string): Chunks => unaryNode('Shape', name, `tensordump.filled.${name}`);

/** Whether an error says that this value was read, and was empty. */
export const saysEmpty = (message: string, name: string): boolean =>
  /Missing Input: (?:InsertedPrecisionFreeCast_|InsertedCast_)?(.*)/.exec(message)?.[1] === name;

/** The types that a function gives are not inferred. */
export const mayBeOfAnyType = ({ callsFunction, outputs }: Node): readonly string[] => (callsFunction ? outputs : []);

/** With this node a model loads only if the value is of a type that can be fetched. */
export const demandingPlainType = (name: string): Chunks =>
  unaryNode('SequenceConstruct', name, `tensordump.plain.${name}`);

/** Such a node begins a stage, so that its operands can be looked at first. */
export function mayDivideIntegers(graph: Nodes, { op, standard, inputs }: Node): boolean {
  if (!standard || (op !== 'Div' && op !== 'Mod')) return false;
  const { element } = graph.type(inputs[0]);
  if (isDtype(element) && DTYPES[element].kind === 'float') return false;
  const divisor = graph.weight(inputs[1])?.read();
  return !divisor || holds(divisor, 0) || holds(divisor, -1);
}

function holds({ data }: Pick<Value, 'data'>, number: number): boolean {
  return (data as Int32Array | BigInt64Array).some((element) => Number(element) === number);
}

/** Whether a division would raise SIGFPE, as one of integers by zero does, and that of the lowest by -1. */
export function traps(dividend: Value | undefined, divisor: Value | undefined): boolean {
  if (!dividend || !divisor || !isDtype(divisor.type) || !DTYPES[divisor.type].kind.endsWith('int')) return false;
  const { bits } = DTYPES[divisor.type];
  return holds(divisor, 0) || (bits >= 32 && holds(divisor, -1) && holds(dividend, -(2 ** (bits - 1))));
}
