// Some nodes of a graph, with all that they need to run without the others.
import { isFetchable } from '../../onnx/elements.js';
import type { Graph, Node } from '../../onnx/graph.js';
import { drawsRandomly, has, readsOnlyShape, upstreamOf } from '../../onnx/lineage.js';
import type { DumpTensor } from '../../read/dump.js';
import { isDtype } from '../../tensor/dtypes.js';
import type { TracedGraph } from './trace.js';

/**
 * How much the runtime is told while it loads a cut. Some optimizations need `fixed` shapes and constants. Some errors
 * need them `open`, or the model is refused before the node can fail.
 */
export type ShapeMode = 'fixed' | 'open';

export interface Cut {
  readonly run: TracedGraph;
  readonly shapes: ShapeMode;
  /** In execution order. */
  readonly nodes: readonly Node[];
  readonly inputs: ReadonlyMap<string, DumpTensor>;
  /** Recorded values that the whole model computes from its weights and its inputs' shapes. They become weights. */
  readonly constants: ReadonlyMap<string, DumpTensor>;
  readonly weights: readonly string[];
  readonly outputs: readonly string[];
}

/** The values that may change with the values of the graph's inputs. */
function variablesOf(graph: Graph): Set<string> {
  const variables = new Set([...graph.inputs, ...graph.captures.filter((name) => !graph.weight(name))]);
  for (const node of graph.nodes) {
    const follows = !readsOnlyShape(node.op) && node.needs.some((name) => variables.has(name));
    if (follows || has(drawsRandomly, node, graph)) for (const name of node.outputs) variables.add(name);
  }
  return variables;
}

function canFetch(graph: Graph, name: string): boolean {
  const { element, tensor } = graph.type(name);
  return tensor && (element === undefined || (isDtype(element) && isFetchable(element)));
}

const needsOf = (nodes: Iterable<Node>): Set<string> => new Set([...nodes].flatMap((node) => node.needs));

/** What the nodes give to the rest of the model. An optional output that nothing reads may be empty, and is left out. */
function resultsOf(nodes: readonly Node[], graph: Graph): string[] {
  const [inside, anywhere] = [needsOf(nodes), needsOf(graph.nodes)];
  const isResult = (name: string, index: number) =>
    graph.outputs.includes(name) || (name !== '' && !inside.has(name) && (index === 0 || anywhere.has(name)));
  return nodes.flatMap(({ outputs }) => outputs.filter(isResult));
}

/** Adds the nodes without which a value that cannot be fed or fetched, such as a sequence, would cross the cut. */
function completed(chosen: readonly Node[], run: TracedGraph): Node[] {
  const { graph } = run;
  const isAtHand = (name: string) => graph.weight(name) !== undefined || run.tensor(name) !== undefined;
  const lacking = [...needsOf(chosen)].filter((name) => !isAtHand(name));
  const members = new Set([...chosen, ...upstreamOf(lacking, graph, isAtHand)]);
  const nodes = graph.nodes.filter((node) => members.has(node));
  const results = resultsOf(nodes, graph);
  if (results.some((name) => canFetch(graph, name))) return nodes;
  const reader = graph.nodes.find((node) => !members.has(node) && node.needs.some((name) => results.includes(name)));
  return reader ? completed([...nodes, reader], run) : nodes;
}

/** The recorded draws stand in for random nodes, so that every run of a cut gives the same. A lone node is meant itself. */
function withoutDraws(chosen: readonly Node[], run: TracedGraph): readonly Node[] {
  const isReplaced = (node: Node) => !node.callsRandom && drawsRandomly(node, run.graph) && run.tensor(node.outputs[0]);
  return chosen.length > 1 ? chosen.filter((node) => !isReplaced(node)) : chosen;
}

/** Undefined if the nodes cannot stand alone. */
export function cutOut(chosen: readonly Node[], run: TracedGraph, shapes: ShapeMode): Cut | undefined {
  const { graph } = run;
  const nodes = completed(withoutDraws(chosen, run), run);
  const outputs = resultsOf(nodes, graph).filter((name) => canFetch(graph, name));
  const made = new Set(nodes.flatMap((node) => node.outputs));
  const variables = shapes === 'fixed' ? variablesOf(graph) : undefined;
  const [inputs, constants] = [new Map<string, DumpTensor>(), new Map<string, DumpTensor>()];
  const weights: string[] = [];
  for (const name of needsOf(nodes)) {
    if (made.has(name)) continue;
    const tensor = run.tensor(name);
    // A program may feed an input that has a weight as its default.
    if (graph.weight(name) && tensor?.role !== 'input') weights.push(name);
    else if (!tensor) return undefined;
    else (!variables || variables.has(name) || tensor.role === 'input' ? inputs : constants).set(name, tensor);
  }
  return outputs.length > 0 ? { run, shapes, nodes, inputs, constants, weights, outputs } : undefined;
}
