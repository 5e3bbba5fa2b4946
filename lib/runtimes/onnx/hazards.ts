// What could end the process if a replay did it, although the program's own run did not.
import { unaryNode } from '../../onnx/build.js';
import type { Value } from '../../onnx/elements.js';
import type { Node, Nodes } from '../../onnx/graph.js';
import type { Chunks } from '../../onnx/wire.js';
import { DTYPES, isDtype } from '../../tensor/dtypes.js';
import type { Frame } from './frame.js';

/**
 * Nodes that turn a crash on fetching one of this node's outputs into an error.
 *
 * Some kernels leave an optional output empty. Fetching it is a segmentation fault, but reading it is only an error.
 * And a function may give a type that aborts the process when it is fetched, but that no sequence can hold.
 */
export function fetchGuards({ outputs, callsFunction }: Node, name: string, backendHidesTypes: boolean): Chunks {
  return [
    ...(outputs.length > 1 ? unaryNode('Shape', name, `tensordump.filled.${name}`) : []),
    ...(callsFunction && backendHidesTypes ? unaryNode('SequenceConstruct', name, `tensordump.plain.${name}`) : []),
  ];
}

/** The value that an error says was read, and was empty. */
export const emptyValueIn = (message: string): string | undefined =>
  /Missing Input: (?:InsertedPrecisionFreeCast_|InsertedCast_)?(.*)/.exec(message)?.[1];

function includes({ data }: Pick<Value, 'data'>, number: number): boolean {
  return (data as Int32Array | BigInt64Array).some((element) => Number(element) === number);
}

/** Such a node begins a stage, so that its operands can be checked first. */
export function mayDivideIntegers(graph: Nodes, { op, standard, inputs }: Node): boolean {
  if (!standard || (op !== 'Div' && op !== 'Mod')) return false;
  const { element } = graph.type(inputs[0]);
  if (isDtype(element) && DTYPES[element].kind === 'float') return false;
  const divisor = graph.weight(inputs[1])?.read();
  return !divisor || includes(divisor, 0) || includes(divisor, -1);
}

/** Whether a node would raise SIGFPE, as a division of integers by zero does, and that of the lowest by -1. */
export function wouldTrap(node: Node, frame: Frame): boolean {
  if (!mayDivideIntegers(frame.graph, node)) return false;
  const [dividend, divisor] = node.inputs.map((name) => frame.valueOrWeight(name));
  if (!dividend || !divisor || !isDtype(divisor.type) || !DTYPES[divisor.type].kind.endsWith('int')) return false;
  const { bits } = DTYPES[divisor.type];
  return includes(divisor, 0) || (bits >= 32 && includes(divisor, -1) && includes(dividend, -(2 ** (bits - 1))));
}
