// A stretch of a graph's nodes as a model of its own, whose outputs are the values to be seen.
import type { Dtype } from '../../tensor/dtypes.js';
import { elementNumber, isCarried, isFetchable, type Value } from './elements.js';
import { type Engine, type Handler, runAtOnce, type Values } from './engine.js';
import type { Node, Nodes } from './graph.js';
import { rounding, unaryNode } from './rewrite.js';
import {
  ATTRIBUTE,
  type Chunks,
  GRAPH,
  intField,
  MODEL,
  messageField,
  NODE,
  stringField,
  TYPE,
  VALUE,
} from './wire.js';

/** What the stages of one model share. */
export interface Workshop {
  readonly engine: Engine;
  readonly header: Chunks;
  /** Whether each float16 value is rounded before the next node reads it, as on a device that computes in float16. */
  readonly rounds: boolean;
}

/** A value of the graph at the edge of a stage. */
interface Port {
  readonly name: string;
  /** Its name in the stage's session. */
  readonly key: string;
  readonly carries?: Dtype;
}

const INT_ATTRIBUTE = 2;

function port(name: string, side: string, type: string | undefined): Port {
  if (isCarried(type)) return { name, key: `tensordump.${side}.${name}`, carries: type };
  return { name, key: name };
}

function cast(from: string, to: string, type: Dtype): Chunks {
  // Saturation would turn an infinity into the largest finite value.
  const attributes = { to: elementNumber(type), ...(type.startsWith('float8_e5m2') && { saturate: 0 }) };
  return unaryNode(
    'Cast',
    from,
    to,
    ...Object.entries(attributes).map(([name, value]) =>
      messageField(
        NODE.attributes,
        stringField(ATTRIBUTE.name, name),
        intField(ATTRIBUTE.int, value),
        intField(ATTRIBUTE.type, INT_ATTRIBUTE),
      ),
    ),
  );
}

/** With no extents, so that one session serves every run. */
function input({ name, key, carries }: Port, { type, dims }: Value, withRank: boolean): Chunks {
  const shape = withRank ? messageField(TYPE.shape, ...dims.map(() => messageField(TYPE.dims))) : [];
  const tensorType = messageField(TYPE.tensor, intField(TYPE.element, elementNumber(type)), shape);
  const declared = messageField(GRAPH.inputs, stringField(VALUE.name, key), messageField(VALUE.type, tensorType));
  return carries ? [...declared, ...cast(key, name, carries)] : declared;
}

function output({ name, key, carries }: Port): Chunks {
  const declared = messageField(GRAPH.outputs, stringField(VALUE.name, key));
  return carries ? [...cast(name, key, 'float32'), ...declared] : declared;
}

/** Scan has to infer its body's ranks. Elsewhere they would only make a branch that is never taken fail inference. */
function needsRanks({ op, subgraphs }: Node): boolean {
  return op === 'Scan' || [...subgraphs.values()].some((inner) => inner.nodes.some(needsRanks));
}

export type Lookup = (name: string) => Value | undefined;

function required(lookup: Lookup, name: string): Value {
  const value = lookup(name);
  if (!value) throw new Error(`${name} is of a type that ONNX Runtime does not hand over`);
  return value;
}

export class Stage {
  private constructor(
    private readonly handler: Handler,
    private readonly inputs: readonly Port[],
    private readonly outputs: readonly Port[],
  ) {}

  /** `lookup` has the values that the nodes need from before, of which only the types count here. */
  static async open(
    workshop: Workshop,
    graph: Nodes,
    nodes: readonly Node[],
    shown: readonly string[],
    lookup: Lookup,
  ): Promise<Stage> {
    const made = new Set(nodes.flatMap((node) => node.outputs));
    const needed = [...new Set(nodes.flatMap((node) => node.needs))].filter((name) => !made.has(name));
    const inputs = needed
      .filter((name) => !graph.weight(name))
      .map((name) => port(name, 'in', required(lookup, name).carries));
    const outputs = shown.map((name) => port(name, 'out', graph.type(name).element));
    const withRanks = nodes.some(needsRanks);
    const body = messageField(
      MODEL.graph,
      stringField(GRAPH.name, 'tensordump'),
      inputs.flatMap((edge) => input(edge, required(lookup, edge.name), withRanks)),
      needed.flatMap((name) => graph.weight(name)?.definition ?? []),
      nodes.flatMap((node) => (workshop.rounds ? rounding(graph, node) : node.definition)),
      outputs.flatMap(output),
    );
    const handler = await workshop.engine.open(Buffer.concat([...workshop.header, ...body]));
    // The runtime has the last word on the types, since fetching a wrong one can abort the process.
    const refused = new Set(
      handler.outputMetadata?.filter(({ type = '' }) => !isFetchable(type)).map(({ name }) => name),
    );
    return new Stage(
      handler,
      inputs,
      outputs.filter(({ key }) => !refused.has(key)),
    );
  }

  /** Adds what it computes to `into`. */
  async run(lookup: Lookup, into: Map<string, Value>): Promise<void> {
    if (this.outputs.length === 0) return;
    const feeds: Values = Object.create(null);
    const fetches: Record<string, null> = Object.create(null);
    for (const { name, key } of this.inputs) feeds[key] = required(lookup, name);
    for (const { key } of this.outputs) fetches[key] = null;
    const results = await runAtOnce(this.handler, feeds, fetches);
    for (const { name, key, carries } of this.outputs) {
      const { type, dims, data } = results[key];
      into.set(name, { type, dims, data, location: 'cpu', carries });
    }
  }
}
