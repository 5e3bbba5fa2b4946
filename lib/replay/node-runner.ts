// Runs single nodes of a model, each in a session of its own.
import { identityModel, unaryNode } from '../onnx/build.js';
import type { Value } from '../onnx/elements.js';
import type { Graph, Node, Nodes } from '../onnx/graph.js';
import { drawsRandomly, has, upstreamOf } from '../onnx/lineage.js';
import { seeded } from '../onnx/rewrite.js';
import { Frame, type RunnableModel } from '../runtimes/onnx/frame.js';
import { nativeBackend } from '../runtimes/onnx/native.js';
import { SessionPool } from '../runtimes/onnx/session-pool.js';
import { ModelSource } from '../runtimes/onnx/source.js';
import { Stage } from '../runtimes/onnx/stage.js';
import { wasmBackend } from '../runtimes/onnx/wasm.js';
import { WeightFiles } from '../runtimes/onnx/weight-files.js';
import type { ModelJob } from './run-model.js';
import { loadRuntime, sessionArguments } from './runtime.js';

/** A node, with what it takes to run it. */
export interface NodeCall {
  readonly graph: Graph;
  readonly node: Node;
  /** The node, after those that make the sequences that it reads: no sequence can be fed to a session. */
  readonly nodes: readonly Node[];
  /** The values and weights that they read. */
  readonly needs: readonly string[];
  /** Whether it draws random numbers from seeds, so that it gives the same ones each time that it is run. */
  readonly isSeeded?: boolean;
}

export type NamedValues = ReadonlyMap<string, Value>;

export function callOf(graph: Graph, node: Node): NodeCall {
  const isTensor = (name: string) => graph.type(name).tensor;
  const containers = node.needs.filter((name) => !isTensor(name));
  const nodes = [...(containers.length > 0 ? upstreamOf(containers, graph, isTensor) : []), node];
  const made = new Set(nodes.flatMap(({ outputs }) => outputs));
  return {
    graph,
    node,
    nodes,
    needs: [...new Set(nodes.flatMap(({ needs }) => needs))].filter((name) => !made.has(name)),
  };
}

/** The call with new seeds, if it draws random numbers. */
export function withSeeds(call: NodeCall, nextSeed: () => number): NodeCall {
  const draws = (node: Node) => has(drawsRandomly, node, call.graph);
  if (!call.nodes.some(draws)) return call;
  const nodes = call.nodes.map((node) => (draws(node) ? { ...node, definition: seeded(node, nextSeed) } : node));
  return { ...call, nodes, isSeeded: true };
}

/** A Loop that gives only sequences is run for the length of one. Else its hang would be blamed on a later node. */
function lengthOf(loop: Node): Node {
  const [sequence, length] = [loop.outputs[0], 'tensordump.length'];
  const definition = unaryNode('SequenceLength', sequence, length);
  return { ...loop, op: 'SequenceLength', needs: [sequence], outputs: [length], subgraphs: new Map(), definition };
}

function stageOf({ graph, node, nodes }: NodeCall, given: NamedValues): Stage {
  const fed = new Set(given.keys());
  const view: Nodes = {
    nodes: graph.nodes,
    type: (name) => graph.type(name),
    weight: (name) => (fed.has(name) ? undefined : graph.weight(name)),
  };
  const fetched = node.outputs.filter((name) => name && graph.type(name).tensor);
  if (fetched.length > 0 || node.op !== 'Loop') return new Stage(view, nodes, fetched);
  const length = lengthOf(node);
  return new Stage(view, [...nodes, length], length.outputs);
}

export class NodeRunner {
  readonly #stages = new Map<NodeCall, Stage>();

  private constructor(readonly model: RunnableModel) {}

  static async open(job: ModelJob): Promise<NodeRunner> {
    const runtime = loadRuntime(job.runtime);
    // A loop keeps a session for each node of its body, and each would have threads of its own.
    const [model, options] = sessionArguments(job.runtime, job.model, { ...job.options, intraOpNumThreads: 1 });
    // This refuses a provider that the runtime lacks.
    const { handler } = await runtime.InferenceSession.create(identityModel('float32'), options);
    const isWeb = job.runtime.name === 'onnxruntime-web';
    const backend = isWeb ? wasmBackend(runtime) : nativeBackend(handler, runtime);
    const source = new ModelSource([model, options]);
    const weights = new WeightFiles(source);
    return new NodeRunner({ ...weights.parse(backend.kind), pool: new SessionPool(backend, source, weights) });
  }

  /** The node's outputs. A weight among `inputs` takes the place of the model's, and must be there at each call. */
  async run(call: NodeCall, inputs: NamedValues): Promise<Map<string, Value>> {
    const stage = this.#stages.get(call) ?? stageOf(call, inputs);
    // A session's next run would draw the numbers that come next.
    if (!call.isSeeded) this.#stages.set(call, stage);
    const frame = new Frame(this.model, call.graph, []);
    for (const [name, value] of inputs) frame.values.set(name, value);
    await stage.run(frame);
    if (call.isSeeded) await stage.close(frame);
    return new Map([...frame.values].filter(([name]) => call.node.outputs.includes(name)));
  }

  /** Frees the sessions, with their copies of the weights. */
  release(): Promise<void> {
    this.#stages.clear();
    return this.model.pool.close();
  }
}
