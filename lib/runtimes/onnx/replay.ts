// Runs a model a second time, beside the program's own session, and records every wanted value.
import { messageOf } from '../../errors.js';
import type { Graph, Model, Node } from '../../onnx/graph.js';
import { downstreamOf, givesFloat16, loopsFreely, mayBeRounded } from '../../onnx/lineage.js';
import { blamedNode } from '../../onnx/messages.js';
import { type SubgraphRun, subgraphRuns } from './control.js';
import { detailsOf, type NodeDetails, withOutputsOf } from './details.js';
import type { Feeds } from './feeds.js';
import { type Arguments, type Frame, mainFrame, type RunnableModel } from './frame.js';
import { reuseFreedMemory } from './memory.js';
import { Plan, wantedInside } from './plan.js';
import { type RunRecorder, SKIPPED } from './run-recorder.js';
import type { SessionPool } from './session-pool.js';
import type { Stage } from './stage.js';
import { ReplayStopped } from './stopped.js';

/** A node failed in the replay. Its task has been failed, and the values before it are recorded. */
export class NodeFailure extends Error {}

interface ReplayOptions {
  /** Whether the graph is likely to run again, in a later step or a later iteration. */
  readonly keepSessions: boolean;
  /** After this long, one stage is taken to hang. */
  readonly timeoutMs: number;
}

/** One run of one graph. */
interface GraphRun extends ReplayOptions {
  readonly frame: Frame;
  readonly plan: Plan;
  readonly recorder: RunRecorder;
}

/** To record a loop's iterations may take this many times as long as to run them. */
const RECORDING_FACTOR = 10;

export class Replayer {
  /** The nodes that ran on the CPU, as the session's provider does not take them. */
  readonly nodesOnCpu = new Set<Node>();
  #model: RunnableModel;
  readonly #inFloat16: ReadonlySet<string>;
  /** Whether rounding to float16 might keep one of its loops from ending. */
  readonly #mayNotEndIfRounded: boolean;
  readonly #details = new Map<Node, NodeDetails>();
  /** By graph, and then by the inputs that are missing. */
  readonly #plans = new Map<Graph, Map<string, Plan>>();
  #wanted = new Set<string>();

  constructor(model: Model, pool: SessionPool, rounds: boolean) {
    this.#model = { ...model, pool, rounds };
    this.#inFloat16 = downstreamOf(givesFloat16, model.graph);
    this.#mayNotEndIfRounded = this.#inFloat16.size > 0 && !mayBeRounded(model.graph);
  }

  async replay(recorder: RunRecorder, options: ReplayOptions): Promise<void> {
    const { graph } = this.#model;
    if (graph.names.some((name) => recorder.wants(name) !== this.#wanted.has(name))) {
      this.#wanted = new Set(graph.names.filter((name) => recorder.wants(name)));
      await this.close();
    }
    if (!this.#wantsInnerValues()) return;
    if (options.keepSessions) reuseFreedMemory();
    if (this.#model.rounds && this.#mayNotEndIfRounded && (await this.#hangsOn(recorder.feeds))) {
      this.#model = { ...this.#model, rounds: false };
      await this.close();
    }
    recorder.setGraph(graph.outputs, this.#inFloat16, this.#model.pool.backend.compare);
    await this.#runGraph({ frame: mainFrame(this.#model, recorder.feeds), carried: [] }, recorder, options);
  }

  /** Frees the sessions, and with them the replay's copy of the weights. */
  close(): Promise<void> {
    this.#plans.clear();
    return this.#model.pool.close();
  }

  /** Runs the model, and records nothing. */
  async #hangsOn(feeds: Feeds): Promise<boolean> {
    const frame = mainFrame(this.#model, feeds);
    const plan = new Plan(frame.graph, new Set(), frame.graph.outputs, frame.missing);
    try {
      for await (const stage of plan.stages(frame)) await stage.run(frame);
      return false;
    } catch (error) {
      return error instanceof ReplayStopped && error.reason === 'hang';
    }
  }

  /** False if a filter leaves only inputs and outputs, which the program's own run has. */
  #wantsInnerValues(): boolean {
    const { names, inputs, outputs } = this.#model.graph;
    const ends = new Set([...inputs, ...outputs]);
    return names.every((name) => this.#wanted.has(name)) || [...this.#wanted].some((name) => !ends.has(name));
  }

  async #runGraph(
    { frame, carried }: SubgraphRun,
    recorder: RunRecorder,
    { keepSessions, timeoutMs }: ReplayOptions,
  ): Promise<Arguments> {
    const { graph, missing } = frame;
    const plans = this.#plans.get(graph) ?? new Map<string, Plan>();
    const plan = plans.get(JSON.stringify(missing)) ?? new Plan(graph, this.#wanted, carried, missing);
    this.#plans.set(graph, plans.set(JSON.stringify(missing), plan));
    recorder.collector.skip(SKIPPED.afterSequence, plan.lost);
    const run = { frame, plan, recorder, keepSessions, timeoutMs };
    for await (const stage of plan.stages(frame, { keepSessions, freeValues: true })) await this.#runStage(run, stage);
    return carried.map((name) => frame.valueOrWeight(name));
  }

  async #runStage(run: GraphRun, stage: Stage): Promise<void> {
    const { plan, frame, recorder } = run;
    try {
      await stage.run(frame);
    } catch (error) {
      return this.#runUpToFailure(run, stage, error);
    }
    for (const node of stage.nodes) {
      if (stage.nodesOnCpu?.has(node.name)) this.nodesOnCpu.add(node);
      this.#recordWeights(run, node);
      const subgraph = plan.entered.has(node) ? await this.#enter(run, node) : undefined;
      const names = node.outputs.filter((name) => this.#wanted.has(name) && !stage.empty.has(name));
      if (names.length === 0) continue;
      recorder.collector.skip(SKIPPED.inFunction, node.hidden);
      const own = this.#detailsOf(run, node);
      // The node reads its subgraph's outputs, so that a NaN is traced into the subgraph.
      const details = subgraph ? withOutputsOf(subgraph, own) : own;
      await recorder.recordNode(node.name, details, names, frame.values, !frame.outer);
    }
  }

  /** A failed stage gives no values at all, so the nodes before the one that failed are run again without it. */
  async #runUpToFailure(run: GraphRun, stage: Stage, error: unknown): Promise<void> {
    const { nodes } = stage;
    const runPart = (from: number, to: number) => {
      const part = run.plan.partOf(stage, from, to);
      return this.#runStage(run, part).finally(() => part.close(run.frame));
    };
    const blamed = blamedNode(error);
    if (blamed === undefined) throw error;
    const index = nodes.length === 1 ? 0 : nodes.findIndex((node) => node.name === blamed);
    if (index < 0) {
      // The runtime inlines a function, and blames a node of its body. The call is found by halving.
      await runPart(0, nodes.length >>> 1);
      return runPart(nodes.length >>> 1, nodes.length);
    }
    await runPart(0, index);
    // The dump blames a node only if the program's run failed too.
    if (run.recorder.succeeded) throw error;
    const node = nodes[index];
    this.#recordWeights(run, node);
    try {
      if (run.plan.entered.has(node)) await this.#enter(run, node);
    } finally {
      run.recorder.failNode(node.name, this.#detailsOf(run, node), error);
    }
    throw new NodeFailure(messageOf(error));
  }

  /** Follows a node through its subgraphs. Returns the one that its outputs come from. */
  async #enter(run: GraphRun, node: Node): Promise<Graph | undefined> {
    const { recorder, timeoutMs } = run;
    const options = { keepSessions: run.keepSessions || node.op !== 'If', timeoutMs };
    const deadline = loopsFreely(node, run.frame.graph) ? performance.now() + RECORDING_FACTOR * timeoutMs : Infinity;
    const runs = subgraphRuns(node, run.frame);
    let last: Graph | undefined;
    let next = runs.next();
    for (let iteration = 0; !next.done; iteration++) {
      if (performance.now() > deadline) throw new ReplayStopped('hang');
      const { graph, values } = next.value.frame;
      const names = graph.inputs.filter((name) => this.#wanted.has(name));
      if (names.length > 0) {
        const details = last ? withOutputsOf(last, { op: node.op, reads: [] }) : this.#detailsOf(run, node);
        await recorder.recordNode(
          `${node.name}/iteration`,
          { ...details, scalars: { iteration } },
          names,
          values,
          false,
        );
      }
      last = graph;
      next = runs.next(await this.#runGraph(next.value, recorder, options));
    }
    if (!next.value) recorder.collector.skip(SKIPPED.closedNode, wantedInside(node, this.#wanted));
    return last;
  }

  #recordWeights({ frame, recorder }: GraphRun, node: Node): void {
    for (const name of node.inputs) {
      const weight = frame.graph.weight(name);
      if (weight) recorder.recordWeight(name, weight, weight === frame.model.graph.weight(name));
    }
  }

  #detailsOf({ frame }: GraphRun, node: Node): NodeDetails {
    const details = this.#details.get(node) ?? detailsOf(frame.graph, node);
    this.#details.set(node, details);
    return details;
  }
}
