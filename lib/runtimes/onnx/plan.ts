// Which nodes of a graph a replay runs, and in what stages. Stages keep the values in memory to a few tens of MB,
// which the allocator and the caches can reuse, and let the writer work on one while the next is computed.
import type { Value } from '../../onnx/elements.js';
import type { Node, Nodes } from '../../onnx/graph.js';
import { downstreamOf, upstreamOf } from '../../onnx/lineage.js';
import { bytesIn, type Frame } from './frame.js';
import { mayDivideIntegers } from './hazards.js';
import { Stage } from './stage.js';

const STAGE_BYTES = 8 * 2 ** 20;
/** Each stage is a session, with its threads. */
const MAX_STAGES = 64;
/** The inputs say little of what follows them: a few token ids can grow into gigabytes. */
const FIRST_STAGE_NODES = 64;

/** How many of the values in a node's subgraphs are wanted. */
export function wantedInside({ subgraphs }: Node, wanted: ReadonlySet<string>): number {
  return [...subgraphs.values()].flatMap((inner) => inner.names).filter((name) => wanted.has(name)).length;
}

const wantedIn = (nodes: readonly Node[], wanted: ReadonlySet<string>): number =>
  nodes.reduce(
    (sum, node) => sum + wantedInside(node, wanted) + node.outputs.filter((name) => wanted.has(name)).length,
    0,
  );

export class Plan {
  /** How many wanted values depend on a missing one. */
  readonly lost: number;
  /** The nodes whose subgraphs hold wanted values. */
  readonly entered: ReadonlySet<Node>;
  /** In execution order. */
  readonly #nodes: readonly Node[];
  /** What is fetched even if no later stage needs it. */
  readonly #fetched: ReadonlySet<string>;
  /** For each value, the index of the last node that makes or needs it. */
  readonly #lastUse = new Map<string, number>();
  /** Where the stage that starts at an index ends. The first run decides it. */
  readonly #ends = new Map<number, number>();
  readonly #stages = new Map<string, Stage>();

  /** `results` are needed after the graph has run. `missing` are the inputs and captures that are unavailable. */
  constructor(
    private readonly graph: Nodes,
    wanted: ReadonlySet<string>,
    results: readonly string[],
    missing: readonly string[],
  ) {
    const lacksInput = ({ needs }: Node) => needs.some((name) => missing.includes(name));
    const unavailable = downstreamOf(lacksInput, graph);
    const runnable = graph.nodes.filter(({ outputs }) => !outputs.some((name) => name && unavailable.has(name)));
    const entered = runnable.filter((node) => wantedInside(node, wanted) > 0);
    this.entered = new Set(entered);
    this.lost = wantedIn(graph.nodes, wanted) - wantedIn(runnable, wanted);
    this.#fetched = new Set([...wanted, ...results, ...entered.flatMap((node) => node.needs)]);
    const targets = [...this.#fetched, ...entered.flatMap((node) => node.outputs.filter(Boolean))];
    this.#nodes = upstreamOf(targets, { nodes: runnable }, () => false);
    this.#nodes.forEach((node, index) => {
      for (const name of [...node.needs, ...node.outputs]) this.#lastUse.set(name, index);
    });
    for (const name of results) this.#lastUse.set(name, Infinity);
  }

  /** Each stage, for the caller to run. The values that no later one needs then leave the frame and go to `free`. */
  *stages(frame: Frame, free?: (values: Value[]) => void): Generator<Stage, void> {
    const inputs = new Set(frame.values.values());
    let bytesPerNode = [...inputs].reduce((largest, value) => Math.max(largest, bytesIn(value)), 0);
    for (let start = 0; start < this.#nodes.length; ) {
      const end = this.#ends.get(start) ?? this.#endOfStage(start, bytesPerNode);
      this.#ends.set(start, end);
      yield this.#stageOf(start, end);
      const computed = [...frame.values].filter(([, value]) => !inputs.has(value));
      const dead = computed.filter(([name]) => !this.#isLive(name, end));
      bytesPerNode = computed.reduce((sum, [, value]) => sum + bytesIn(value), 0) / (end - start);
      for (const [name] of dead) frame.values.delete(name);
      free?.(dead.map(([, value]) => value));
      start = end;
    }
  }

  /** A stage for the nodes of another from index `from` up to `to`. */
  partOf(stage: Stage, from: number, to: number): Stage {
    const start = this.#nodes.indexOf(stage.nodes[0]);
    return this.#stageOf(start + from, start + to);
  }

  #stageOf(start: number, end: number): Stage {
    const known = this.#stages.get(`${start} ${end}`);
    if (known) return known;
    const nodes = this.#nodes.slice(start, end);
    const fetched = nodes
      .flatMap((node) => node.outputs)
      .filter((name) => name && this.graph.type(name).tensor && (this.#fetched.has(name) || this.#isLive(name, end)));
    const stage = new Stage(this.graph, nodes, fetched);
    this.#stages.set(`${start} ${end}`, stage);
    return stage;
  }

  /** Whether a value is still needed once the nodes before `index` have run. */
  #isLive(name: string, index: number): boolean {
    return (this.#lastUse.get(name) ?? -1) >= index;
  }

  #endOfStage(start: number, bytesPerNode: number): number {
    const { length } = this.#nodes;
    const fitting = Math.min(STAGE_BYTES / (bytesPerNode + 1), start === 0 ? FIRST_STAGE_NODES : length);
    let end = Math.min(length, start + Math.ceil(Math.max(fitting, length / MAX_STAGES)));
    const division = this.#nodes.slice(start + 1, end).findIndex((node) => mayDivideIntegers(this.graph, node));
    if (division >= 0) end = start + 1 + division;
    // A sequence cannot be handed from one stage to the next.
    for (let index = start; index < end; index++) {
      for (const name of this.#nodes[index].outputs) {
        if (!this.graph.type(name).tensor) end = Math.max(end, Math.min(length, (this.#lastUse.get(name) ?? 0) + 1));
      }
    }
    return end;
  }
}
