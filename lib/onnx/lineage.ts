// What a value of a graph was computed from.
import type { Graph, Node, Nodes } from './graph.js';
import { isRandomOp, TRAINING_MODE } from './random.js';
import { isFloat16 } from './rewrite.js';

type Trait = (node: Node, graph: Nodes) => boolean;

export const drawsRandomly: Trait = ({ op, inputs, callsRandom }, graph) => {
  const mode = inputs[TRAINING_MODE];
  return callsRandom || isRandomOp(op, () => Boolean(mode) && graph.weight(mode)?.read()?.data[0] !== 0);
};

/** None of its input's values go into its output. */
export const readsOnlyShape = (op: string | null): boolean => op === 'Shape' || op === 'Size';

export const quantizes: Trait = ({ op }) => /[Qq]uantiz|Integer|NBits|Bnb4|^Q[A-Z]/.test(op);

export const givesFloat16: Trait = ({ outputs }, graph) => outputs.some((name) => isFloat16(graph, name));

/** A loop that only computed values end. Exporters give a `while` loop the largest trip count that there is. */
export const loopsFreely: Trait = ({ op, inputs: [tripCount] }, graph) =>
  op === 'Loop' && Number(graph.weight(tripCount)?.read()?.data[0] ?? Infinity) >= 2 ** 31 - 1;

/** Not if only its values end a loop: rounded otherwise than in the real run, they might never end it. */
export const mayBeRounded = (graph: Graph): boolean => !graph.nodes.some((node) => has(loopsFreely, node, graph));

/** Whether the node, or one in its subgraphs, has the trait. */
export function has(trait: Trait, node: Node, graph: Nodes): boolean {
  if (trait(node, graph)) return true;
  return [...node.subgraphs.values()].some((inner) => inner.nodes.some((each) => has(trait, each, inner)));
}

/** The outputs of the nodes that have the trait, and the values that follow from them. */
export function downstreamOf(trait: Trait, graph: Nodes): Set<string> {
  const reached = new Set<string>();
  for (const node of graph.nodes) {
    if (!node.needs.some((name) => reached.has(name)) && !has(trait, node, graph)) continue;
    for (const name of node.outputs) reached.add(name);
  }
  return reached;
}

/** The nodes that lead to these values, as far back as the values for which `stopsAt` holds. In execution order. */
export function upstreamOf(
  names: Iterable<string>,
  graph: Pick<Graph, 'nodes'>,
  stopsAt: (name: string) => boolean,
): Node[] {
  const needed = new Set(names);
  const nodes: Node[] = [];
  for (const node of graph.nodes.toReversed()) {
    if (!node.outputs.some((name) => needed.has(name))) continue;
    nodes.push(node);
    for (const name of node.needs) if (!stopsAt(name)) needed.add(name);
  }
  return nodes.reverse();
}

export function producersIn({ nodes }: Nodes): Map<string, Node> {
  return new Map(nodes.flatMap((node) => node.outputs.filter(Boolean).map((name) => [name, node] as const)));
}

/** A graph and all those inside it. */
export const graphsIn = (graph: Graph): Graph[] => [
  graph,
  ...graph.nodes.flatMap((node) => [...node.subgraphs.values()].flatMap(graphsIn)),
];
