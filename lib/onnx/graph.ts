// An ONNX model as far as a replay needs to know it. Nodes and weights keep their own bytes.
import { isRandomOp, TRAINING_MODE } from './random.js';
import { declaredNdim, declaredType, type Operator, outputType, type ValueType } from './types.js';
import { constantContents, type ExternalData, sparseContents, tensorContents, Weight } from './weight.js';
import {
  ATTRIBUTE,
  type Chunks,
  FUNCTION,
  GRAPH,
  intField,
  type Message,
  MODEL,
  NODE,
  parseMessage,
  SPARSE,
  stringField,
  TENSOR,
  VALUE,
} from './wire.js';

export interface Node extends Operator {
  readonly name: string;
  /** Whether `op` is one of ONNX's own. */
  readonly standard: boolean;
  readonly outputs: readonly string[];
  /** The inputs, and what its subgraphs use from outside. */
  readonly needs: readonly string[];
  readonly subgraphs: ReadonlyMap<string, Graph>;
  readonly callsFunction: boolean;
  /** Whether a node of that function may draw random numbers. */
  readonly callsRandom: boolean;
  /** How many values the model-local function that it calls keeps to itself. */
  readonly hidden: number;
  /** The field of a graph that defines it, under `name`. */
  readonly definition: Chunks;
  readonly message: Message;
}

/** What it takes to run the nodes of a graph. */
export type Nodes = Pick<Graph, 'nodes' | 'type' | 'weight'>;

export interface Model {
  readonly bytes: Uint8Array;
  /** The fields that a model made of some of its nodes needs besides its graph. */
  readonly header: Chunks;
  readonly graph: Graph;
}

interface Surroundings {
  readonly external: ExternalData;
  readonly hiddenByFunction: ReadonlyMap<string, number>;
  readonly randomFunctions: ReadonlySet<string>;
}

/** In the file's order, except that a node comes after those that it needs, which ONNX Runtime does not insist on. */
function inExecutionOrder(nodes: readonly Node[]): Node[] {
  const producers = new Map(nodes.flatMap((node) => node.outputs.map((name) => [name, node] as const)));
  const entered = new Set<Node>();
  const ordered = new Set<Node>();
  const stack = nodes.toReversed();
  for (let node = stack.at(-1); node; node = stack.at(-1)) {
    if (entered.has(node)) {
      ordered.add(node);
      stack.pop();
      continue;
    }
    entered.add(node);
    for (const name of node.needs.toReversed()) {
      const producer = producers.get(name);
      if (producer && !entered.has(producer)) stack.push(producer);
    }
  }
  return [...ordered];
}

export class Graph {
  readonly inputs: readonly string[];
  /** As declared, and 0 where none is. */
  readonly inputNdims: readonly number[];
  readonly outputs: readonly string[];
  /** All but the Constant nodes, which count as weights. */
  readonly nodes: readonly Node[];
  /** What it uses of the graphs around it. */
  readonly captures: readonly string[];
  /** The values that it and its subgraphs compute or take as inputs. */
  readonly names: readonly string[];
  /** The fields that define its Constant nodes. */
  readonly constantNodes: Uint8Array[] = [];
  readonly #weights = new Map<string, Weight>();
  readonly #types = new Map<string, ValueType>();

  constructor(
    readonly message: Message,
    surroundings: Surroundings,
    readonly parent?: Graph,
  ) {
    const [inputs, outputs, values] = [GRAPH.inputs, GRAPH.outputs, GRAPH.values].map((f) => message.messages(f));
    this.inputs = inputs.map((input) => input.string(VALUE.name));
    this.inputNdims = inputs.map((input) => declaredNdim(input.message(VALUE.type)));
    this.outputs = outputs.map((output) => output.string(VALUE.name));
    for (const value of [...values, ...outputs, ...inputs]) {
      const type = declaredType(value.message(VALUE.type));
      if (type) this.#types.set(value.string(VALUE.name), type);
    }
    for (const field of [GRAPH.weights, GRAPH.sparseWeights]) {
      for (const weight of message.messages(field)) {
        const tensor = field === GRAPH.weights ? weight : weight.message(SPARSE.values);
        const contents = (field === GRAPH.weights ? tensorContents : sparseContents)(weight, surroundings.external);
        this.#weights.set(tensor.string(TENSOR.name), new Weight(weight.asField(), contents));
      }
    }
    this.nodes = inExecutionOrder(message.messages(GRAPH.nodes).flatMap((node) => this.#add(node, surroundings)));

    const own = [...this.inputs, ...this.nodes.flatMap((node) => node.outputs.filter(Boolean))];
    const defined = new Set([...own, ...this.#weights.keys()]);
    const used = new Set([...this.nodes.flatMap((node) => node.needs), ...this.outputs]);
    this.captures = [...used].filter((name) => !defined.has(name));
    this.names = own.concat(this.nodes.flatMap((node) => [...node.subgraphs.values()].flatMap((inner) => inner.names)));
  }

  /** Of this graph or one around it. */
  weight(name: string): Weight | undefined {
    if (this.#weights.has(name) || this.inputs.includes(name)) return this.#weights.get(name);
    return this.parent?.weight(name);
  }

  type(name: string): ValueType {
    const known = this.#types.get(name);
    if (known) return known;
    const weight = this.#weights.get(name);
    return weight ? { element: weight.contents.type, tensor: true } : (this.parent?.type(name) ?? { tensor: true });
  }

  /** Fills in the types that the model does not declare. Those of the graphs around it must be known. */
  inferTypes(): void {
    for (const node of this.nodes) {
      for (const inner of node.subgraphs.values()) inner.inferTypes();
      node.outputs.forEach((name, index) => {
        if (name && !this.#types.has(name)) this.#types.set(name, outputType(this, node, index));
      });
    }
  }

  #add(message: Message, surroundings: Surroundings): Node[] {
    const op = message.string(NODE.op);
    const domain = message.string(NODE.domain);
    const outputs = message.strings(NODE.outputs);
    const standard = domain === '' || domain === 'ai.onnx';
    const listed = message.messages(NODE.attributes);
    if (standard && op === 'Constant') {
      const contents = constantContents(listed[0], surroundings.external);
      this.#weights.set(outputs[0], new Weight(message.asField(), contents, message.string(NODE.name)));
      this.constantNodes.push(...message.asField());
      return [];
    }
    const inputs = message.strings(NODE.inputs);
    const givenName = message.string(NODE.name);
    const attributes = new Map(listed.map((attribute) => [attribute.string(ATTRIBUTE.name), attribute]));
    const subgraphs = new Map<string, Graph>();
    for (const [key, attribute] of attributes) {
      if (!attribute.has(ATTRIBUTE.graph)) continue;
      subgraphs.set(key, new Graph(attribute.message(ATTRIBUTE.graph), surroundings, this));
    }
    const needs = [...inputs.filter(Boolean), ...[...subgraphs.values()].flatMap((inner) => inner.captures)];
    // An error names its node, so each needs a name. Outputs are unique, and outlast edits elsewhere in the graph.
    const name = givenName || `${op}:${outputs.find(Boolean)}`;
    const definition = message.asField(givenName ? undefined : stringField(NODE.name, name));
    const hidden = surroundings.hiddenByFunction.get(`${domain} ${op}`);
    const callsRandom = surroundings.randomFunctions.has(`${domain} ${op}`);
    const call = { callsFunction: hidden !== undefined, callsRandom, hidden: hidden ?? 0 };
    return [{ name, op, standard, inputs, outputs, needs, attributes, subgraphs, ...call, definition, message }];
  }
}

const keyOf = (fn: Message): string => `${fn.string(FUNCTION.domain)} ${fn.string(FUNCTION.name)}`;

function hiddenValues(fn: Message): [string, number] {
  const computed = fn.messages(FUNCTION.nodes).filter((node) => node.string(NODE.op) !== 'Constant');
  const count = computed.flatMap((node) => node.strings(NODE.outputs)).length - fn.strings(FUNCTION.outputs).length;
  return [keyOf(fn), Math.max(0, count)];
}

/** Those that may draw random numbers: themselves, in a subgraph, or through another function. */
function randomAmong(functions: readonly Message[]): Set<string> {
  const found = new Set<string>();
  const draws = (node: Message): boolean =>
    isRandomOp(node.string(NODE.op), () => Boolean(node.strings(NODE.inputs)[TRAINING_MODE])) ||
    found.has(`${node.string(NODE.domain)} ${node.string(NODE.op)}`) ||
    node.messages(NODE.attributes).some((each) => each.message(ATTRIBUTE.graph).messages(GRAPH.nodes).some(draws));
  for (let known = -1; known < found.size; ) {
    known = found.size;
    for (const fn of functions) if (fn.messages(FUNCTION.nodes).some(draws)) found.add(keyOf(fn));
  }
  return found;
}

export function parseModel(bytes: Uint8Array, external: ExternalData): Model {
  const model = parseMessage(bytes);
  const hiddenByFunction = new Map(model.messages(MODEL.functions).map(hiddenValues));
  const randomFunctions = randomAmong(model.messages(MODEL.functions));
  const graph = new Graph(model.message(MODEL.graph), { external, hiddenByFunction, randomFunctions });
  graph.inferTypes();
  const kept = [MODEL.opsets, MODEL.functions].flatMap((f) => model.messages(f).flatMap((part) => part.asField()));
  // Before version 4, every initializer had to be listed as an input too.
  return { bytes, header: [...intField(MODEL.irVersion, Math.max(4, model.int(MODEL.irVersion))), ...kept], graph };
}
