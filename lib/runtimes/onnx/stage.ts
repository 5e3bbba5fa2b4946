// Consecutive nodes of a graph as a model of their own, whose outputs are the values to be fetched.
import { messageOf } from '../../errors.js';
import { castNode, declaration } from '../../onnx/build.js';
import { carried, isCarried, isFetchable, toValue, type Value } from '../../onnx/elements.js';
import type { Node, Nodes } from '../../onnx/graph.js';
import { roundedIn, rounding } from '../../onnx/rewrite.js';
import { type Chunks, GRAPH, MODEL, messageField, stringField } from '../../onnx/wire.js';
import type { Dtype } from '../../tensor/dtypes.js';
import { type Handler, runHandler } from './backend.js';
import type { Frame } from './frame.js';
import { emptyValueIn, fetchGuards } from './hazards.js';

/** An input or output of a stage. */
interface Port {
  readonly name: string;
  /** Its name in the stage's session. */
  readonly key: string;
  /** Its type in the graph, if it crosses into or out of the session as float32. */
  readonly carries?: Dtype;
}

interface StageSession {
  readonly handler: Handler;
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
}

function port(name: string, side: string, carries: Dtype | undefined): Port {
  return carries ? { name, key: `tensordump.${side}.${name}`, carries } : { name, key: name };
}

/** Declared with no extents, so that one session serves every run. */
function input({ name, key, carries }: Port, { type, dims }: Value, withNdim: boolean): Chunks {
  const declared = declaration(GRAPH.inputs, key, type, withNdim ? dims.length : undefined);
  return carries ? [...declared, ...castNode(key, name, carries)] : declared;
}

function output({ name, key, carries }: Port): Chunks {
  const declared = declaration(GRAPH.outputs, key);
  return carries ? [...castNode(name, key, 'float32'), ...declared] : declared;
}

/** Scan needs its inputs' counts of axes. Elsewhere they would only make a branch that is never taken fail inference. */
function needsNdims({ op, subgraphs }: Node): boolean {
  return op === 'Scan' || [...subgraphs.values()].some((inner) => inner.nodes.some(needsNdims));
}

const isHeavy = ({ op, subgraphs }: Node): boolean =>
  /MatMul|Gemm|Conv|Attention|Einsum|LSTM|GRU/.test(op) || subgraphs.size > 0;

export class Stage {
  /** The outputs that their kernels turned out to leave empty. */
  readonly empty = new Set<string>();
  /** The outputs of a constant stage, once it has run. */
  readonly constants = new Map<string, Value>();
  /** The names of the nodes that the provider left to the CPU, where the back end tells. */
  nodesOnCpu?: ReadonlySet<string>;
  /** Opened by the first run, which gives the types of the inputs. One that fails to open is not tried again. */
  #session?: Promise<StageSession>;

  constructor(
    private readonly graph: Nodes,
    readonly nodes: readonly Node[],
    private readonly fetched: readonly string[],
    private readonly isConstant = false,
  ) {}

  /** Adds the fetched values to the frame. */
  async run(frame: Frame): Promise<void> {
    if (!this.isConstant) {
      await this.#compute(frame, frame.values);
      return frame.model.pool.isOverfull ? this.#closeSession(frame) : undefined;
    }
    if (this.constants.size === 0) await this.#compute(frame, this.constants).finally(() => this.#closeSession(frame));
    for (const [name, value] of this.constants) frame.values.set(name, value);
  }

  /** Frees its copy of the weights. Another run makes another. */
  close(frame: Frame): Promise<void> {
    this.constants.clear();
    return this.#closeSession(frame);
  }

  async #compute(frame: Frame, into: Map<string, Value>): Promise<void> {
    if (this.fetched.length === this.empty.size) return;
    this.#session ??= this.#open(frame);
    const { handler, inputs, outputs } = await this.#session;
    if (outputs.length === 0) return;
    const feeds = inputs.map(({ name, key }) => [key, this.#feed(frame, name)] as const);
    const keys = outputs.map(({ key }) => key);
    try {
      const results = await runHandler(handler, feeds, keys);
      this.nodesOnCpu = handler.nodesOnCpu;
      for (const { name, key, carries } of outputs) {
        const { type, dims, data } = results[key];
        into.set(name, { type, dims, data, location: 'cpu', carries });
      }
    } catch (error) {
      const empty = outputs.find(({ name }) => name === emptyValueIn(messageOf(error)));
      if (!empty) throw error;
      this.empty.add(empty.name);
      await this.#closeSession(frame);
      await this.#compute(frame, into);
    }
  }

  async #closeSession({ model }: Frame): Promise<void> {
    const session = await this.#session?.catch(() => undefined);
    if (!session) return;
    this.#session = undefined;
    await model.pool.discard(session.handler);
  }

  async #open(frame: Frame): Promise<StageSession> {
    const { graph, nodes } = this;
    const { pool, header, rounds } = frame.model;
    const { hasFloat16, hidesTypes } = pool.backend;
    const made = new Set(nodes.flatMap((node) => node.outputs));
    const needed = [...new Set(nodes.flatMap((node) => node.needs))].filter((name) => !made.has(name));
    const inputs = needed
      .filter((name) => !graph.weight(name))
      .map((name) => port(name, 'in', this.#feed(frame, name).carries));
    const outputs = this.fetched
      .filter((name) => !this.empty.has(name))
      .map((name) => {
        const type = graph.type(name).element;
        return port(name, 'out', isCarried(type) || (type === 'float16' && !hasFloat16) ? (type as Dtype) : undefined);
      });
    // A carried value needs no guard: its Cast reads it, and gives it a known type.
    const guarded = new Set(outputs.flatMap(({ name, carries }) => (carries ? [] : [name])));
    const guardsOf = (node: Node) =>
      node.outputs.flatMap((name) => (guarded.has(name) ? fetchGuards(node, name, hidesTypes) : []));
    const unfetched = rounds && !hasFloat16 ? nodes.flatMap((node) => roundedIn(graph, node)) : [];
    const withNdims = nodes.some(needsNdims);
    const body = messageField(
      MODEL.graph,
      stringField(GRAPH.name, 'tensordump'),
      inputs.flatMap((each) => input(each, this.#feed(frame, each.name), withNdims)),
      needed.flatMap((name) => graph.weight(name)?.definition ?? []),
      nodes.flatMap((node) => (rounds ? rounding(graph, node) : node.definition)),
      nodes.flatMap(guardsOf),
      outputs.flatMap(output),
      unfetched.flatMap((name) => output({ name, key: name })),
    );
    const handler = await pool.open(Buffer.concat([...header, ...body]), nodes.some(isHeavy));
    // The runtime has the last word on the types.
    const refused = new Set(
      handler.outputMetadata?.filter(({ type = '' }) => !isFetchable(type)).map(({ name }) => name),
    );
    return { handler, inputs, outputs: outputs.filter(({ key }) => !refused.has(key)) };
  }

  /** A value in the form in which a session takes it. */
  #feed(frame: Frame, name: string): Value {
    const value = frame.get(name);
    if (!value) throw new Error(`${name} is of a type that ONNX Runtime does not hand over`);
    if (value.type !== 'float16') return value;
    // Where Node has a Float16Array, some versions give one and take none.
    const { buffer, byteOffset, byteLength } = value.data as ArrayBufferView;
    const bits = new Uint16Array(buffer, byteOffset, byteLength / 2);
    return (frame.model.pool.backend.hasFloat16 ? toValue : carried)('float16', value.dims, bits);
  }
}
