// Which nodes of a graph a replay runs, and in what stages. Stages keep the values in memory to a few tens of MB,
// which the allocator and the caches can reuse, and let the writer work on one while the next is computed.
import type { Node, Nodes } from '../../onnx/graph.js';
import { mayDivideIntegers } from './hazards.js';
import { type Lookup, Stage, type Workshop } from './stage.js';

const STAGE_BYTES = 8 * 2 ** 20;
/** Each stage is a session, with its threads. */
const MAX_STAGES = 64;
/** The inputs say little of what follows them: a few token ids can grow into gigabytes. */
const FIRST_STAGE_NODES = 64;

/** How many of the values in a node's subgraphs are wanted. */
export function wantedInside({ subgraphs }: Node, wanted: ReadonlySet<string>): number {
  return [...subgraphs.values()].flatMap((inner) => inner.names).filter((name) => wanted.has(name)).length;
}

export class Plan {
  /** In execution order. */
  readonly nodes: readonly Node[];
  /** How many wanted values depend on a missing one. */
  readonly lost: number;
  /** The nodes whose subgraphs hold wanted values. */
  readonly entered = new Set<Node>();
  /** What is fetched even if no later stage needs it. */
  readonly #shown = new Set<string>();
  /** For each value, the index of the last node that makes or needs it. */
  readonly #lastUse = new Map<string, number>();
  readonly #ends = new Map<number, number>();
  readonly #stages = new Map<string, Promise<Stage> | undefined>();

  /** `results` are needed after the graph has run. `missing` are the inputs and captures that are not to be had. */
  constructor(
    readonly graph: Nodes,
    wanted: ReadonlySet<string>,
    results: readonly string[],
    missing: readonly string[],
  ) {
    const unavailable = new Set(missing);
    const runnable: Node[] = [];
    this.lost = 0;
    for (const node of graph.nodes) {
      const inside = wantedInside(node, wanted);
      if (node.needs.some((name) => unavailable.has(name))) {
        for (const name of node.outputs) unavailable.add(name);
        this.lost += inside + node.outputs.filter((name) => wanted.has(name)).length;
        continue;
      }
      runnable.push(node);
      if (inside > 0) this.entered.add(node);
    }

    for (const name of [...wanted, ...results, ...[...this.entered].flatMap((node) => node.needs)])
      this.#shown.add(name);
    const needed = new Set(this.#shown);
    const nodes: Node[] = [];
    for (const node of runnable.reverse()) {
      if (!this.entered.has(node) && !node.outputs.some((name) => needed.has(name))) continue;
      nodes.push(node);
      for (const name of node.needs) needed.add(name);
    }
    this.nodes = nodes.reverse();
    this.nodes.forEach((node, index) => {
      for (const name of [...node.needs, ...node.outputs]) this.#lastUse.set(name, index);
    });
    for (const name of results) this.#lastUse.set(name, Infinity);
  }

  /** Whether a value is still needed once the nodes before `index` have run. */
  isLive(name: string, index: number): boolean {
    return (this.#lastUse.get(name) ?? -1) >= index;
  }

  /** Where the stage that starts here ends. The first run decides it, from the bytes of a node just before. */
  end(start: number, bytesPerNode: number): number {
    let end = this.#ends.get(start);
    if (end !== undefined) return end;
    const { length } = this.nodes;
    const fitting = Math.min(STAGE_BYTES / (bytesPerNode + 1), start === 0 ? FIRST_STAGE_NODES : length);
    end = Math.min(length, start + Math.ceil(Math.max(fitting, length / MAX_STAGES)));
    const division = this.nodes.slice(start + 1, end).findIndex((node) => mayDivideIntegers(this.graph, node));
    if (division >= 0) end = start + 1 + division;
    // A sequence cannot be handed from one stage to the next.
    for (let index = start; index < end; index++) {
      for (const name of this.nodes[index].outputs) {
        if (!this.graph.type(name).tensor) end = Math.max(end, Math.min(length, (this.#lastUse.get(name) ?? 0) + 1));
      }
    }
    this.#ends.set(start, end);
    return end;
  }

  /** Undefined if those nodes have nothing to show. One that could not be opened is not tried again. */
  stage(workshop: Workshop, start: number, end: number, lookup: Lookup): Promise<Stage> | undefined {
    const key = `${start} ${end}`;
    if (!this.#stages.has(key)) {
      const nodes = this.nodes.slice(start, end);
      const shown = nodes
        .flatMap((node) => node.outputs)
        .filter((name) => name && this.graph.type(name).tensor && (this.#shown.has(name) || this.isLive(name, end)));
      this.#stages.set(key, shown.length > 0 ? Stage.open(workshop, this.graph, nodes, shown, lookup) : undefined);
    }
    return this.#stages.get(key);
  }
}
