// What could end the process if a replay did it, although the program's own run did not.
import { unaryNode } from '../../onnx/build.js';
import type { Graph, Node, Nodes } from '../../onnx/graph.js';
import { graphsIn, loopsFreely } from '../../onnx/lineage.js';
import type { Chunks } from '../../onnx/wire.js';
import { DTYPES, isDtype } from '../../tensor/dtypes.js';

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

function mayDivideByZero({ op, standard, inputs }: Node, graph: Nodes): boolean {
  if (!standard || (op !== 'Div' && op !== 'Mod')) return false;
  const { element } = graph.type(inputs[0]);
  if (isDtype(element) && DTYPES[element].kind === 'float') return false;
  const divisor = graph.weight(inputs[1])?.read()?.data as Int32Array | undefined;
  // The lowest integer divided by -1 raises SIGFPE too.
  return !divisor || divisor.some((number) => Number(number) === 0 || Number(number) === -1);
}

/**
 * Whether other values than the real run's could make the graph crash or run for ever. A replay has other values if it
 * rounds otherwise, draws other random numbers, or gets past the node at which the real run failed. A function may
 * hold anything.
 */
export function isFragile(graph: Graph): boolean {
  return graphsIn(graph).some((each) =>
    each.nodes.some((node) => node.callsFunction || loopsFreely(node, each) || mayDivideByZero(node, each)),
  );
}
