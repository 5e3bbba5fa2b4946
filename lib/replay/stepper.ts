// Runs a graph one node at a time. A node's task is open while it runs, so a crash or a hang leaves its name.
import { MAX_NAME_BYTES } from '../layout.js';
import type { DenseTensor } from '../native/comparison.js';
import { toTensor, type Value } from '../onnx/elements.js';
import type { Graph, Node } from '../onnx/graph.js';
import { downstreamOf } from '../onnx/lineage.js';
import type { Weight } from '../onnx/weight.js';
import type { NamedTensor, Step, StepSource, TaskOptions } from '../record/recorder.js';
import { isControlFlow, subgraphRuns } from '../runtimes/onnx/control.js';
import { detailsOf, withOutputsOf } from '../runtimes/onnx/details.js';
import { bytesIn, type Frame } from '../runtimes/onnx/frame.js';
import { fits, reasonToSkip, SKIPPED } from '../runtimes/onnx/run-recorder.js';
import { callOf, type NamedValues, type NodeCall, type NodeRunner, withSeeds } from './node-runner.js';

/** How a node's outputs are computed: as the model is written, or as a float16 device would. */
export interface Arithmetic {
  run(call: NodeCall, inputs: NamedValues): Promise<NamedValues>;
  /** Is told of the values that a node of control flow takes in and hands on. */
  onHandedOn?(node: Node, values: readonly Value[]): void;
}

export interface StepperSettings {
  readonly runner: NodeRunner;
  readonly arithmetic: Arithmetic;
  readonly collector: StepSource;
  readonly step: Step;
  readonly timeoutMs: number;
  /** Called before each node, with how many different ones have run. */
  onNode(done: number): void;
}

// A loop is followed only so far, since one that never ends would fill the disk. Then the runtime runs it whole.
const MOST_ITERATIONS = 10_000;
const MOST_LOOP_BYTES = 2 ** 30;

/** A call, and the values that no later one needs. */
type Scheduled = readonly [call: NodeCall, spent: readonly string[]];

function schedule({ graph, missing }: Frame): Scheduled[] {
  const unavailable = downstreamOf(({ needs }) => needs.some((name) => missing.includes(name)), graph);
  const runnable = graph.nodes.filter(({ outputs }) => !outputs.some((name) => name && unavailable.has(name)));
  const live = new Set(graph.outputs);
  const backwards = runnable.toReversed().map((node): Scheduled => {
    const call = callOf(graph, node);
    const spent = [...call.needs, ...node.outputs].filter((name) => !live.has(name));
    for (const name of call.needs) live.add(name);
    return [call, spent];
  });
  return backwards.reverse();
}

function valuesIn(frame: Frame, names: readonly string[]): Map<string, Value> {
  return new Map(names.flatMap((name) => (frame.get(name) ? [[name, frame.get(name) as Value]] : [])));
}

export class Stepper {
  /** By graph, and then by the inputs that are missing. */
  readonly #schedules = new Map<Graph, Map<string, Scheduled[]>>();
  readonly #seen = new Set<Node | Weight>();
  #done = 0;
  #recordedBytes = 0;
  /** How many loops are being followed. Their nodes will run again, so their sessions are kept. */
  #loops = 0;
  #seeds = 0;
  /** The runtime's generator starts alike from seeds that are close, so these are far apart. A float32 holds each. */
  readonly #nextSeed = (): number => Math.imul(++this.#seeds, 0x9e3779b1) >>> 8;

  constructor(private readonly settings: StepperSettings) {}

  /** Leaves the graph's outputs in the frame. */
  async runGraph(frame: Frame): Promise<void> {
    const known = this.#schedules.get(frame.graph) ?? new Map<string, Scheduled[]>();
    const calls = known.get(JSON.stringify(frame.missing)) ?? schedule(frame);
    this.#schedules.set(frame.graph, known.set(JSON.stringify(frame.missing), calls));
    this.settings.collector.skip(SKIPPED.afterSequence, frame.graph.nodes.length - calls.length);
    for (const [call, spent] of calls) {
      await this.#runNode(call, frame);
      for (const name of spent) frame.values.delete(name);
      if (this.#loops === 0) await this.settings.runner.release();
    }
  }

  /** Those that a dump can hold. The others are counted as skipped. */
  tensorsOf(values: NamedValues): NamedTensor[] {
    return [...values].flatMap(([name, value]): NamedTensor[] => {
      const reason = reasonToSkip(name, value);
      if (reason) this.settings.collector.skip(reason);
      else this.#recordedBytes += bytesIn(value);
      return reason ? [] : [[name, toTensor(value)]];
    });
  }

  async #runNode(call: NodeCall, frame: Frame): Promise<void> {
    const { node, graph } = call;
    const { arithmetic, collector, onNode } = this.settings;
    onNode(this.#done);
    if (!this.#seen.has(node)) this.#recordBadWeights(call);
    const followed = isControlFlow(node) ? await this.#follow(node, frame) : undefined;
    const own = detailsOf(graph, node);
    const details = followed ? withOutputsOf(followed.graph, own) : own;
    const results = frame.outer ? [] : node.outputs.filter((name) => graph.outputs.includes(name));
    await this.#inTask(node.name, { ...details, results }, async () => {
      const handedOn = followed?.outputs ?? new Map<string, Value>();
      const inputs = valuesIn(frame, call.needs);
      onNode(this.#done);
      const isComplete = followed && node.outputs.every((name) => !name || handedOn.has(name));
      const outputs = new Map([
        ...(isComplete ? [] : await arithmetic.run(withSeeds(call, this.#nextSeed), inputs)),
        ...handedOn,
      ]);
      if (followed) arithmetic.onHandedOn?.(node, [...inputs.values(), ...handedOn.values()]);
      for (const [name, value] of outputs) frame.values.set(name, value);
      return outputs;
    });
    collector.skip(SKIPPED.inFunction, node.hidden);
    if (!this.#seen.has(node)) this.#done++;
    this.#seen.add(node);
  }

  async #inTask(name: string, options: TaskOptions, work: () => Promise<NamedValues>): Promise<void> {
    const short = fits(name) ? name : name.slice(0, MAX_NAME_BYTES / 4);
    const task = this.settings.step.beginTask(short, { ...options, replayed: true });
    try {
      task.end(this.tensorsOf(await work()));
    } catch (error) {
      task.fail(error);
      throw error;
    }
  }

  /** Runs a node's subgraphs. If it comes to their end, gives the last one and the node's outputs that it holds. */
  async #follow(node: Node, outer: Frame): Promise<{ graph: Graph; outputs: NamedValues } | undefined> {
    const { collector, timeoutMs } = this.settings;
    const [deadline, byteLimit] = [performance.now() + timeoutMs, this.#recordedBytes + MOST_LOOP_BYTES];
    const runs = subgraphRuns(node, outer);
    let last: { frame: Frame; carried: readonly string[] } | undefined;
    let next = runs.next();
    for (let iteration = 0; !next.done; iteration++) {
      if (iteration >= MOST_ITERATIONS || performance.now() > deadline || this.#recordedBytes > byteLimit) {
        collector.note(`${node.name} was followed node by node for ${iteration} iterations, and then run whole`);
        return undefined;
      }
      await this.#runSubgraph(node, outer, next.value.frame, iteration);
      last = next.value;
      next = runs.next(last.carried.map((name) => last?.frame.valueOrWeight(name)));
    }
    if (!next.value || !last) return undefined;
    const { frame, carried } = last;
    // The first value that a Loop carries is its condition.
    const names = node.op === 'If' ? frame.graph.outputs : carried.slice(node.op === 'Loop' ? 1 : 0);
    const pairs = names.map((name, index) => [node.outputs[index], frame.valueOrWeight(name)] as const);
    return {
      graph: frame.graph,
      outputs: new Map(pairs.filter(([name, value]) => name && value) as [string, Value][]),
    };
  }

  async #runSubgraph(node: Node, outer: Frame, frame: Frame, iteration: number): Promise<void> {
    const isLoop = node.op !== 'If';
    const scalars = isLoop ? { iteration } : undefined;
    if (isLoop) {
      const reads =
        iteration > 0 ? withOutputsOf(frame.graph, { op: node.op, reads: [] }) : detailsOf(outer.graph, node);
      await this.#inTask(`${node.name}/iteration`, { ...reads, scalars }, async () => frame.values);
    }
    this.#loops += Number(isLoop);
    // This task records nothing. If a node of the subgraph never ends, it tells where that node ran.
    await this.#inTask(node.name, { op: node.op, scalars }, () => this.runGraph(frame).then(() => new Map()));
    this.#loops -= Number(isLoop);
  }

  #recordBadWeights({ graph, node }: NodeCall): void {
    for (const name of node.inputs) {
      const weight = graph.weight(name);
      if (!weight || this.#seen.has(weight) || weight.finite || !fits(name)) continue;
      this.#seen.add(weight);
      this.settings.step.record(name, weight.read() as DenseTensor);
    }
  }
}
