// Runs a model a second time, beside the program's own session, and hands every wanted value to a transcript.
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { messageOf } from '../../errors.js';
import { type Arguments, CONTROL_FLOW, type Pass } from './control.js';
import { boundedReads, type Details, detailsOf } from './details.js';
import { toValue, type Value } from './elements.js';
import type { Engine } from './engine.js';
import type { Graph, Model, Node } from './graph.js';
import { Plan, wantedInside } from './plan.js';
import type { Lookup, Workshop } from './stage.js';
import { SKIPPED, type Transcript } from './transcript.js';

/** The name of the outermost node that an error of ONNX Runtime blames. */
export const blamedNode = (error: unknown): string | undefined =>
  /Name:'(.*?)' Status Message/s.exec(messageOf(error))?.[1];

/** A node failed in the replay. Its task has been failed, and the values before it are recorded. */
export class NodeFailure extends Error {}

/** One run of one graph. */
interface Frame {
  readonly plan: Plan;
  readonly values: Map<string, Value>;
  readonly lookup: Lookup;
  readonly transcript: Transcript;
}

const WORTH_FREEING_BYTES = 2 ** 15;
let closedPort: MessagePort | undefined;

/** A buffer that is sent to a closed port is freed now. The garbage collector would let several steps' worth pile up. */
function free(buffers: ArrayBuffer[]): void {
  if (buffers.length === 0) return;
  if (!closedPort) {
    closedPort = new MessageChannel().port1;
    closedPort.close();
  }
  closedPort.postMessage(null, buffers);
}

const bytesIn = ({ data }: Value): number => (ArrayBuffer.isView(data) ? data.byteLength : 0);

export class Replayer {
  readonly #graph: Graph;
  readonly #workshop: Workshop;
  readonly #details = new Map<Node, Details>();
  /** By the inputs that are missing. */
  readonly #plans = new Map<Graph, Map<string, Plan>>();
  #wanted = new Set<string>();

  constructor({ graph, header }: Model, engine: Engine) {
    this.#graph = graph;
    this.#workshop = { engine, header };
  }

  async replay(transcript: Transcript, feeds: ReadonlyMap<string, Value>): Promise<void> {
    const graph = this.#graph;
    if (graph.names.some((name) => transcript.wants(name) !== this.#wanted.has(name))) {
      this.#wanted = new Set(graph.names.filter((name) => transcript.wants(name)));
      this.#plans.clear();
      await this.#workshop.engine.close();
    }
    await this.#run(
      { graph, inputs: graph.inputs.map((name) => feeds.get(name)), results: 0 },
      () => undefined,
      transcript,
    );
  }

  async #run({ graph, inputs, results }: Pass, outer: Lookup, transcript: Transcript): Promise<Arguments> {
    const values = named(graph.inputs, inputs);
    const lookup: Lookup = (name) => values.get(name) ?? (graph.inputs.includes(name) ? undefined : outer(name));
    const kept = graph.outputs.slice(0, results);
    const missing = [...graph.inputs, ...graph.captures].filter((name) => !lookup(name) && !graph.weight(name));
    const frame = { plan: this.#plan(graph, kept, missing), values, lookup, transcript };
    const { plan } = frame;
    if (plan.lost > 0) transcript.collector.skip(SKIPPED.afterSequence, plan.lost);

    const given = new Set(values.values());
    let bytesPerNode = [...given].reduce((largest, value) => Math.max(largest, bytesIn(value)), 0);
    for (let start = 0, end = 0; start < plan.nodes.length; start = end) {
      end = plan.end(start, bytesPerNode);
      await this.#runNodes(frame, start, end);
      const spent: ArrayBuffer[] = [];
      let bytes = 0;
      for (const [name, value] of values) {
        if (given.has(value)) continue;
        bytes += bytesIn(value);
        if (plan.isLive(name, end)) continue;
        values.delete(name);
        if (bytesIn(value) >= WORTH_FREEING_BYTES) spent.push((value.data as Uint8Array<ArrayBuffer>).buffer);
      }
      free(spent);
      bytesPerNode = bytes / (end - start);
    }
    return kept.map((name) => valueOrWeight(frame, name));
  }

  #plan(graph: Graph, results: readonly string[], missing: readonly string[]): Plan {
    const plans = this.#plans.get(graph) ?? new Map<string, Plan>();
    const key = JSON.stringify(missing);
    const plan = plans.get(key) ?? new Plan(graph, this.#wanted, results, missing);
    this.#plans.set(graph, plans.set(key, plan));
    return plan;
  }

  /** A failed run gives no values at all, so the nodes before the one that failed are run again without it. */
  async #runNodes(frame: Frame, start: number, end: number): Promise<void> {
    const { plan, values, lookup } = frame;
    const nodes = plan.nodes.slice(start, end);
    const stage = await plan.stage(this.#workshop, start, end, lookup);
    try {
      await stage?.run(lookup, values);
    } catch (error) {
      const blamed = blamedNode(error);
      if (blamed === undefined) throw error;
      const index = nodes.length === 1 ? 0 : nodes.findIndex((node) => node.name === blamed);
      if (index < 0) {
        // The runtime inlines a function, and blames a node of its body. The call is found by halving.
        const middle = (start + end) >>> 1;
        await this.#runNodes(frame, start, middle);
        return this.#runNodes(frame, middle, end);
      }
      await this.#runNodes(frame, start, start + index);
      // The dump blames a node only if the program's run failed too.
      if (frame.transcript.succeeded) throw error;
      return this.#fail(frame, nodes[index], error);
    }
    for (const node of nodes) {
      this.#recordWeights(frame, node);
      this.#recordNode(frame, node, plan.entered.has(node) ? await this.#enter(frame, node) : []);
    }
  }

  async #fail(frame: Frame, node: Node, error: unknown): Promise<never> {
    this.#recordWeights(frame, node);
    try {
      if (frame.plan.entered.has(node)) await this.#enter(frame, node);
    } finally {
      frame.transcript.begin(node.name, this.#detailsOf(frame, node)).fail(error);
    }
    throw new NodeFailure(messageOf(error));
  }

  /** Follows a node through its subgraphs. Returns the names in them that its outputs come from. */
  async #enter(frame: Frame, node: Node): Promise<readonly string[]> {
    const { transcript, lookup } = frame;
    const inputs = node.inputs.map((name) => valueOrWeight(frame, name));
    const passes = node.standard ? CONTROL_FLOW.get(node.op)?.(node, inputs) : undefined;
    let sources: readonly string[] = [];
    let next = passes?.next();
    for (let iteration = 0; passes && next && !next.done; iteration++) {
      const { graph, inputs } = next.value;
      const shown = graph.inputs.filter((name) => this.#wanted.has(name));
      if (shown.length > 0) {
        const reads = iteration === 0 ? this.#detailsOf(frame, node).reads : boundedReads(sources);
        transcript.pass(
          `${node.name}/iteration`,
          { op: node.op, reads, scalars: { iteration } },
          shown,
          named(graph.inputs, inputs),
        );
      }
      sources = graph.outputs;
      next = passes.next(await this.#run(next.value, lookup, transcript));
    }
    if (next?.value !== true) transcript.collector.skip(SKIPPED.closedNode, wantedInside(node, this.#wanted));
    return sources;
  }

  #recordWeights({ plan: { graph }, transcript }: Frame, node: Node): void {
    for (const name of node.inputs) {
      const weight = graph.weight(name);
      if (weight) transcript.weight(name, weight);
    }
  }

  #recordNode(frame: Frame, node: Node, sources: readonly string[]): void {
    const { plan, values, transcript } = frame;
    const shown = node.outputs.filter((name) => this.#wanted.has(name));
    if (shown.length === 0) return;
    if (node.hidden > 0) transcript.collector.skip(SKIPPED.inFunction, node.hidden);
    let details = this.#detailsOf(frame, node);
    // A NaN that comes out of a subgraph was born in there.
    if (sources.length > 0) details = { ...details, reads: boundedReads([...details.reads, ...sources]) };
    transcript.node(node.name, details, shown, values, plan.graph === this.#graph);
  }

  #detailsOf({ plan }: Frame, node: Node): Details {
    const details = this.#details.get(node) ?? detailsOf(plan.graph, node);
    this.#details.set(node, details);
    return details;
  }
}

function named(names: readonly string[], values: Arguments): Map<string, Value> {
  return new Map(names.flatMap((name, index) => (values[index] ? [[name, values[index]] as const] : [])));
}

function valueOrWeight({ plan, lookup }: Frame, name: string): Value | undefined {
  const value = lookup(name);
  const weight = value ? undefined : plan.graph.weight(name)?.read();
  return weight ? toValue(weight.dtype, weight.shape, weight.data) : value;
}
