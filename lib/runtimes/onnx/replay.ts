// Runs a model a second time, beside the program's own session, and hands every wanted value to a transcript.
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { messageOf } from '../../errors.js';
import type { Value } from '../../onnx/elements.js';
import type { Graph, Model, Node } from '../../onnx/graph.js';
import { downstreamOf, givesFloat16, mayBeRounded } from '../../onnx/lineage.js';
import { type Arguments, CONTROL_FLOW, type Pass } from './control.js';
import { type Details, detailsOf, withOutputsOf } from './details.js';
import type { Engine } from './engine.js';
import { bytesIn, Frame, named } from './frame.js';
import { Plan, wantedInside } from './plan.js';
import type { Lookup, Workshop } from './stage.js';
import { SKIPPED, type Transcript } from './transcript.js';

/** The name of the outermost node that an error of ONNX Runtime blames. */
export const blamedNode = (error: unknown): string | undefined =>
  /Name:'(.*?)' Status Message/s.exec(messageOf(error))?.[1];

/** A node failed in the replay. Its task has been failed, and the values before it are recorded. */
export class NodeFailure extends Error {}

/** One run of one graph. */
interface Run {
  readonly frame: Frame;
  readonly plan: Plan;
  readonly transcript: Transcript;
}

const WORTH_FREEING_BYTES = 2 ** 15;
let closedPort: MessagePort | undefined;

/** A buffer that is sent to a closed port is freed now. The garbage collector would let several steps' worth pile up. */
function free(values: readonly Value[]): void {
  const large = values.filter((value) => bytesIn(value) >= WORTH_FREEING_BYTES);
  const buffers = large.map(({ data }) => (data as Uint8Array<ArrayBuffer>).buffer);
  if (buffers.length === 0) return;
  if (!closedPort) {
    closedPort = new MessageChannel().port1;
    closedPort.close();
  }
  closedPort.postMessage(null, buffers);
}

export class Replayer {
  readonly #graph: Graph;
  readonly #workshop: Workshop;
  readonly #loopsFreely: boolean;
  readonly #inFloat16: ReadonlySet<string>;
  readonly #details = new Map<Node, Details>();
  /** By the inputs that are missing. */
  readonly #plans = new Map<Graph, Map<string, Plan>>();
  #wanted = new Set<string>();

  constructor({ graph, header }: Model, engine: Engine, rounds: boolean) {
    this.#graph = graph;
    this.#loopsFreely = !mayBeRounded(graph);
    this.#workshop = { engine, header, rounds: rounds && !this.#loopsFreely };
    this.#inFloat16 = downstreamOf(givesFloat16, graph);
  }

  /** `sameFeeds` says that the real run had these very values. */
  async replay(transcript: Transcript, feeds: ReadonlyMap<string, Value>, sameFeeds: () => boolean): Promise<void> {
    const graph = this.#graph;
    if (this.#loopsFreely && !sameFeeds()) throw new Error('a feed changed, and a Loop might never end on the old one');
    if (graph.names.some((name) => transcript.wants(name) !== this.#wanted.has(name))) {
      this.#wanted = new Set(graph.names.filter((name) => transcript.wants(name)));
      this.#plans.clear();
      await this.#workshop.engine.close();
    }
    transcript.knowOutputs(graph.outputs, this.#inFloat16);
    await this.#run(
      { graph, inputs: graph.inputs.map((name) => feeds.get(name)), results: 0 },
      () => undefined,
      transcript,
    );
  }

  async #run({ graph, inputs, results }: Pass, outer: Lookup, transcript: Transcript): Promise<Arguments> {
    const frame = new Frame(graph, inputs, outer);
    const kept = graph.outputs.slice(0, results);
    const plan = this.#plan(graph, kept, frame.missing);
    if (plan.lost > 0) transcript.collector.skip(SKIPPED.afterSequence, plan.lost);
    for (const [start, end] of frame.stages(plan, free)) await this.#runNodes({ frame, plan, transcript }, start, end);
    return kept.map((name) => frame.valueOrWeight(name));
  }

  #plan(graph: Graph, results: readonly string[], missing: readonly string[]): Plan {
    const plans = this.#plans.get(graph) ?? new Map<string, Plan>();
    const key = JSON.stringify(missing);
    const plan = plans.get(key) ?? new Plan(graph, this.#wanted, results, missing);
    this.#plans.set(graph, plans.set(key, plan));
    return plan;
  }

  /** A failed run gives no values at all, so the nodes before the one that failed are run again without it. */
  async #runNodes(run: Run, start: number, end: number): Promise<void> {
    const { plan, frame } = run;
    const nodes = plan.nodes.slice(start, end);
    const stage = await plan.stage(this.#workshop, start, end, frame.lookup);
    try {
      await stage?.run(frame.lookup, frame.values);
    } catch (error) {
      const blamed = blamedNode(error);
      if (blamed === undefined) throw error;
      const index = nodes.length === 1 ? 0 : nodes.findIndex((node) => node.name === blamed);
      if (index < 0) {
        // The runtime inlines a function, and blames a node of its body. The call is found by halving.
        const middle = (start + end) >>> 1;
        await this.#runNodes(run, start, middle);
        return this.#runNodes(run, middle, end);
      }
      await this.#runNodes(run, start, start + index);
      // The dump blames a node only if the program's run failed too.
      if (run.transcript.succeeded) throw error;
      return this.#fail(run, nodes[index], error);
    }
    for (const node of nodes) {
      this.#recordWeights(run, node);
      const shown = node.outputs.filter((name) => this.#wanted.has(name) && !stage?.empty.has(name));
      this.#recordNode(run, node, shown, plan.entered.has(node) ? await this.#enter(run, node) : undefined);
    }
  }

  async #fail(run: Run, node: Node, error: unknown): Promise<never> {
    this.#recordWeights(run, node);
    try {
      if (run.plan.entered.has(node)) await this.#enter(run, node);
    } finally {
      run.transcript.failNode(node.name, this.#detailsOf(run, node), error);
    }
    throw new NodeFailure(messageOf(error));
  }

  /** Follows a node through its subgraphs. Returns the one that its outputs come from. */
  async #enter(run: Run, node: Node): Promise<Graph | undefined> {
    const { transcript, frame } = run;
    const inputs = node.inputs.map((name) => frame.valueOrWeight(name));
    const passes = node.standard ? CONTROL_FLOW.get(node.op)?.(node, inputs) : undefined;
    let last: Graph | undefined;
    let next = passes?.next();
    for (let iteration = 0; passes && next && !next.done; iteration++) {
      const { graph, inputs } = next.value;
      const shown = graph.inputs.filter((name) => this.#wanted.has(name));
      if (shown.length > 0) {
        const details = last ? withOutputsOf(last, { op: node.op, reads: [] }) : this.#detailsOf(run, node);
        transcript.node(
          `${node.name}/iteration`,
          { ...details, scalars: { iteration } },
          shown,
          named(graph.inputs, inputs),
          false,
        );
      }
      last = graph;
      next = passes.next(await this.#run(next.value, frame.lookup, transcript));
    }
    if (next?.value !== true) transcript.collector.skip(SKIPPED.closedNode, wantedInside(node, this.#wanted));
    return last;
  }

  #recordWeights({ frame: { graph }, transcript }: Run, node: Node): void {
    for (const name of node.inputs) {
      const weight = graph.weight(name);
      if (weight) transcript.weight(name, weight, weight === this.#graph.weight(name));
    }
  }

  #recordNode(run: Run, node: Node, shown: readonly string[], subgraph: Graph | undefined): void {
    const { frame, transcript } = run;
    if (shown.length === 0) return;
    if (node.hidden > 0) transcript.collector.skip(SKIPPED.inFunction, node.hidden);
    const own = this.#detailsOf(run, node);
    // A NaN that comes out of a subgraph was born in there.
    const details = subgraph ? withOutputsOf(subgraph, own) : own;
    transcript.node(node.name, details, shown, frame.values, frame.graph === this.#graph);
  }

  #detailsOf({ frame }: Run, node: Node): Details {
    const details = this.#details.get(node) ?? detailsOf(frame.graph, node);
    this.#details.set(node, details);
    return details;
  }
}
