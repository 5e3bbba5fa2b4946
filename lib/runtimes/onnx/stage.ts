// A stretch of a graph's nodes as a model of its own, whose outputs are the values to be seen.
import { messageOf } from '../../errors.js';
import { castNode, declaration } from '../../onnx/build.js';
import { carried, isCarried, isFetchable, toValue, type Value } from '../../onnx/elements.js';
import type { Node, Nodes } from '../../onnx/graph.js';
import { roundedIn, rounding } from '../../onnx/rewrite.js';
import { type Chunks, GRAPH, MODEL, messageField, stringField } from '../../onnx/wire.js';
import type { Dtype } from '../../tensor/dtypes.js';
import type { Handler, Values } from './backend.js';
import { type Engine, runAtOnce } from './engine.js';
import {
  demandingPlainType,
  mayBeOfAnyType,
  mayDivideIntegers,
  mayStayEmpty,
  reading,
  saysEmpty,
  traps,
} from './hazards.js';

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

function port(name: string, side: string, carries: Dtype | undefined): Port {
  return carries ? { name, key: `tensordump.${side}.${name}`, carries } : { name, key: name };
}

/** The type, if float32 has to carry it out of a session. */
function carriedType({ backend }: Engine, type: string | undefined): Dtype | undefined {
  return isCarried(type) || (type === 'float16' && !backend.hasFloat16) ? (type as Dtype) : undefined;
}

/** With no extents, so that one session serves every run. */
function input({ name, key, carries }: Port, { type, dims }: Value, withRank: boolean): Chunks {
  const declared = declaration(GRAPH.inputs, key, type, withRank ? dims.length : undefined);
  return carries ? [...declared, ...castNode(key, name, carries)] : declared;
}

function output({ name, key, carries }: Port): Chunks {
  const declared = declaration(GRAPH.outputs, key);
  return carries ? [...castNode(name, key, 'float32'), ...declared] : declared;
}

/** Scan has to infer its body's ranks. Elsewhere they would only make a branch that is never taken fail inference. */
function needsRanks({ op, subgraphs }: Node): boolean {
  return op === 'Scan' || [...subgraphs.values()].some((inner) => inner.nodes.some(needsRanks));
}

export type Lookup = (name: string) => Value | undefined;

export function valueOrWeight(graph: Nodes, lookup: Lookup, name: string): Value | undefined {
  const value = lookup(name);
  const weight = value ? undefined : graph.weight(name)?.read();
  return weight ? toValue(weight.dtype, weight.shape, weight.data) : value;
}

/** A value in the form in which a session takes it. */
function feed({ backend }: Engine, lookup: Lookup, name: string): Value {
  const value = lookup(name);
  if (!value) throw new Error(`${name} is of a type that ONNX Runtime does not hand over`);
  if (value.type !== 'float16') return value;
  // Where Node has a Float16Array, some versions give one and take none.
  const { buffer, byteOffset, byteLength } = value.data as ArrayBufferView;
  const bits = new Uint16Array(buffer, byteOffset, byteLength / 2);
  return (backend.hasFloat16 ? toValue : carried)('float16', value.dims, bits);
}

export class Stage {
  /** The outputs that their kernels turned out to leave empty. */
  readonly empty = new Set<string>();
  #handler!: Handler;
  #inputs: readonly Port[] = [];
  #outputs: readonly Port[] = [];

  private constructor(
    private readonly workshop: Workshop,
    private readonly graph: Nodes,
    private readonly nodes: readonly Node[],
    private readonly shown: readonly string[],
  ) {}

  /** `lookup` has the values that the nodes need from before, of which only the types count here. */
  static async open(
    workshop: Workshop,
    graph: Nodes,
    nodes: readonly Node[],
    shown: readonly string[],
    lookup: Lookup,
  ): Promise<Stage> {
    const stage = new Stage(workshop, graph, nodes, shown);
    await stage.#load(lookup);
    return stage;
  }

  /** Adds what it computes to `into`. */
  async run(lookup: Lookup, into: Map<string, Value>): Promise<void> {
    if (this.#outputs.length === 0) return;
    this.#refuseToTrap(lookup);
    const feeds: Values = Object.create(null);
    const fetches: Record<string, null> = Object.create(null);
    for (const { name, key } of this.#inputs) feeds[key] = feed(this.workshop.engine, lookup, name);
    for (const { key } of this.#outputs) fetches[key] = null;
    let results: Values;
    try {
      results = await runAtOnce(this.#handler, feeds, fetches);
    } catch (error) {
      const empty = this.#outputs.find(({ name }) => saysEmpty(messageOf(error), name));
      if (!empty) throw error;
      this.empty.add(empty.name);
      await this.workshop.engine.discard(this.#handler);
      this.#outputs = [];
      await this.#load(lookup);
      return this.run(lookup, into);
    }
    for (const { name, key, carries } of this.#outputs) {
      const { type, dims, data } = results[key];
      into.set(name, { type, dims, data, location: 'cpu', carries });
    }
  }

  async #load(lookup: Lookup): Promise<void> {
    const { graph, nodes } = this;
    const { engine, header, rounds } = this.workshop;
    const made = new Set(nodes.flatMap((node) => node.outputs));
    const needed = [...new Set(nodes.flatMap((node) => node.needs))].filter((name) => !made.has(name));
    const inputs = needed
      .filter((name) => !graph.weight(name))
      .map((name) => port(name, 'in', feed(engine, lookup, name).carries));
    const outputs = this.shown
      .filter((name) => !this.empty.has(name))
      .map((name) => port(name, 'out', carriedType(engine, graph.type(name).element)));
    if (outputs.length === 0) return;
    // The Cast of a carried value reads it, and gives it a known type.
    const direct = new Set(outputs.flatMap(({ name, carries }) => (carries ? [] : [name])));
    const fetchedOf = (doubtful: typeof mayStayEmpty) => nodes.flatMap(doubtful).filter((name) => direct.has(name));
    const unfetched = rounds && !engine.backend.hasFloat16 ? nodes.flatMap((node) => roundedIn(graph, node)) : [];
    const withRanks = nodes.some(needsRanks);
    const body = messageField(
      MODEL.graph,
      stringField(GRAPH.name, 'tensordump'),
      inputs.flatMap((edge) => input(edge, feed(engine, lookup, edge.name), withRanks)),
      needed.flatMap((name) => graph.weight(name)?.definition ?? []),
      nodes.flatMap((node) => (rounds ? rounding(graph, node) : node.definition)),
      fetchedOf(mayStayEmpty).flatMap(reading),
      engine.backend.hidesTypes ? fetchedOf(mayBeOfAnyType).flatMap(demandingPlainType) : [],
      outputs.flatMap(output),
      unfetched.flatMap((name) => output({ name, key: name })),
    );
    this.#handler = await engine.open(Buffer.concat([...header, ...body]));
    // The runtime has the last word on the types.
    const refused = new Set(
      this.#handler.outputMetadata?.filter(({ type = '' }) => !isFetchable(type)).map(({ name }) => name),
    );
    this.#inputs = inputs;
    this.#outputs = outputs.filter(({ key }) => !refused.has(key));
  }

  #refuseToTrap(lookup: Lookup): void {
    const [first] = this.nodes;
    if (!mayDivideIntegers(this.graph, first)) return;
    const [dividend, divisor] = first.inputs.map((name) => valueOrWeight(this.graph, lookup, name));
    if (traps(dividend, divisor)) throw new Error(`${first.name} would divide integers by zero, or overflow`);
  }
}
