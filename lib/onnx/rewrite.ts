// Changes to the nodes that a replay runs. The program's own model is never touched.
import { numberAttribute, unaryNode } from './build.js';
import type { Graph, Model, Node, Nodes } from './graph.js';
import { isRandomOp, TRAINING_MODE } from './random.js';
import { ATTRIBUTE, type Chunks, GRAPH, MODEL, messageField, NODE, stringField } from './wire.js';

/** The node's definition with other names for its outputs, and perhaps other attributes. */
export function redefined(node: Node, outputs: readonly string[], attributes?: Chunks): Chunks {
  return messageField(
    GRAPH.nodes,
    node.message.without(NODE.name, NODE.outputs, ...(attributes ? [NODE.attributes] : [])),
    stringField(NODE.name, node.name),
    outputs.flatMap((name) => stringField(NODE.outputs, name)),
    attributes ?? [],
  );
}

type Rewrite = (graph: Nodes, node: Node) => Chunks;

function graphWith(rewrite: Rewrite, graph: Graph, field: number): Chunks {
  const nodes = graph.nodes.flatMap((node) => rewrite(graph, node));
  return messageField(field, graph.message.without(GRAPH.nodes), graph.constantNodes, nodes);
}

/** The node's attributes, with the nodes of its subgraphs rewritten. */
function attributesWith(rewrite: Rewrite, node: Node): Chunks {
  return [...node.attributes].flatMap(([key, attribute]) => {
    const inner = node.subgraphs.get(key);
    if (!inner) return attribute.asField();
    return messageField(
      NODE.attributes,
      attribute.without(ATTRIBUTE.graph),
      graphWith(rewrite, inner, ATTRIBUTE.graph),
    );
  });
}

/** The node's definition, with a seed for it and for each node in its subgraphs that draws random numbers. */
export function seeded(node: Node, nextSeed: () => number): Chunks {
  if (!node.standard || !isRandomOp(node.op, () => Boolean(node.inputs[TRAINING_MODE]))) {
    const attributes = attributesWith((_, inner) => seeded(inner, nextSeed), node);
    return redefined(node, node.outputs, attributes);
  }
  const others = [...node.attributes].flatMap(([key, attribute]) => (key === 'seed' ? [] : attribute.asField()));
  const seed = numberAttribute('seed', node.op === 'Dropout' ? 'int' : 'float', nextSeed());
  return redefined(node, node.outputs, [...others, ...seed]);
}

export function isFloat16(graph: Nodes, name: string): boolean {
  const { element, tensor } = graph.type(name);
  return name !== '' && tensor && element === 'float16';
}

const namesRead = new WeakMap<Nodes, ReadonlySet<string>>();

function isRead(graph: Nodes, name: string): boolean {
  const names = namesRead.get(graph) ?? new Set(graph.nodes.flatMap((node) => node.needs));
  namesRead.set(graph, names);
  return names.has(name);
}

/** Its float16 outputs, but for optional ones that nothing reads, which may be left empty. */
const halvesOf = (graph: Nodes, { outputs }: Node): string[] =>
  outputs.filter((name, index) => isFloat16(graph, name) && (index === 0 || isRead(graph, name)));

const rounded = (name: string): string => `tensordump.rounded.${name}`;

/** Version 1.14 computes even two nodes in a row in float32, unless these values are among the graph's outputs. */
export const roundedIn = (graph: Nodes, node: Node): string[] => halvesOf(graph, node).map(rounded);

/**
 * The node's definition, such that whatever reads a float16 output of it gets the rounded value.
 *
 * The CPU has few float16 kernels. ONNX Runtime puts Casts around the other nodes and removes those that cancel, so a
 * chain is computed in float32. It treats a lone node that has a kernel in the same way, but not two in a row.
 */
export function rounding(graph: Nodes, node: Node): Chunks {
  const halves = halvesOf(graph, node);
  if (halves.length === 0 && node.subgraphs.size === 0) return node.definition;
  const computed = (name: string) => (halves.includes(name) ? `tensordump.computed.${name}` : name);
  const attributes = attributesWith(rounding, node);
  return [
    ...redefined(node, node.outputs.map(computed), attributes),
    ...halves.flatMap((name) => [
      ...unaryNode('Identity', computed(name), rounded(name)),
      ...unaryNode('Identity', rounded(name), name),
    ]),
  ];
}

const castsInVain = (graph: Nodes, { op, inputs, outputs }: Node): boolean =>
  op === 'Cast' && isFloat16(graph, inputs[0]) && isFloat16(graph, outputs[0]);

const withoutVainCasts: Rewrite = (graph, node) => {
  if (castsInVain(graph, node)) return unaryNode('Identity', node.inputs[0], node.outputs[0]);
  return redefined(node, node.outputs, attributesWith(withoutVainCasts, node));
};

/** The model, such that it loads with no optimization. ONNX Runtime fails on a Cast from float16 to float16 there. */
export function loadableAsWritten({ header, graph }: Model): Uint8Array {
  return Buffer.concat([...header, ...graphWith(withoutVainCasts, graph, MODEL.graph)]);
}
