// Which nodes of a graph a replay runs, and in what stages. All the values of a stage are in memory at once, so a
// stage whose values would be large is run in halves, down to single nodes.
import type { Node, Nodes } from '../../onnx/graph.js';
import { downstreamOf, readsOnlyShape, upstreamOf } from '../../onnx/lineage.js';
import { sizeOf } from '../../tensor/dtypes.js';
import { bytesIn, type Frame } from './frame.js';
import { free } from './memory.js';
import { Stage } from './stage.js';

const STAGE_BYTES = 8 * 2 ** 20;
const STAGE_NODES = 64;
/** The runtime has each value, and so has JavaScript, in a child process too. */
const VALUE_COPIES = 3;
const LARGE_WEIGHT_ELEMENTS = 2 ** 20;

/** The nodes from `start` up to `end`. */
interface Range {
  readonly start: number;
  readonly end: number;
  readonly stage: Stage;
  /** Present if its last run was in halves. */
  halves?: readonly Range[];
  /** Whether it always runs in halves from now on. */
  isSplit?: boolean;
}

/**
 * Whether a node's output can be out of all proportion to its inputs, as embeddings are to token ids, and attention
 * scores to queries and keys. A stage ends there, so that the size is known before more values of that size are made.
 */
function mayGrow(graph: Nodes, { op, inputs }: Node): boolean {
  const weights = inputs.map((name) => graph.weight(name));
  if (op.startsWith('Gather')) return (weights[0]?.contents.shape.length ?? 0) > 1;
  return /^((Fused)?MatMul|Einsum)$/.test(op) && !weights.some(Boolean);
}

/**
 * As a decoder does with its embeddings, to get its logits. The optimizer does that once, and so does a replay: the
 * node is a stage of its own, which keeps its output in place of a session.
 */
function transposesAWeight(graph: Nodes, { op, standard, inputs }: Node): boolean {
  return (
    standard && op === 'Transpose' && sizeOf(graph.weight(inputs[0])?.contents.shape ?? []) >= LARGE_WEIGHT_ELEMENTS
  );
}

/** The bytes of the nodes' outputs, if each is as large as its node's largest input. */
function estimatedBytes(nodes: readonly Node[], frame: Frame): number {
  const sizes = new Map<string, number>();
  let total = 0;
  for (const { op, needs, outputs } of nodes) {
    if (readsOnlyShape(op)) continue;
    let bytes = needs.reduce((most, name) => Math.max(most, sizes.get(name) ?? bytesIn(frame.get(name))), 0);
    // A weight counts only where it alone is read, as when it is transposed or dequantized into float32.
    if (bytes === 0 && needs.length > 0 && needs.every((name) => frame.graph.weight(name))) {
      bytes = 4 * sizeOf(frame.graph.weight(needs[0])?.contents.shape ?? []);
    }
    for (const name of outputs) sizes.set(name, bytes);
    total += bytes;
  }
  return total;
}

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
  readonly #ranges: Range[] = [];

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
    for (let start = 0; start < this.#nodes.length; start = (this.#ranges.at(-1) as Range).end) {
      this.#ranges.push(this.#rangeOf(start, this.#endOfStage(start)));
    }
  }

  /**
   * Each stage, for the caller to run. Afterwards the values that no later stage needs leave the frame, and the stage's
   * session is closed, unless `keepSessions` says that the graph is likely to run again.
   */
  async *stages(frame: Frame, { keepSessions = false, freeValues = false } = {}): AsyncGenerator<Stage, void> {
    const borrowed = new Set(frame.values.values());
    for (const whole of this.#ranges) {
      for await (const { stage, end } of this.#fitted(whole, frame, keepSessions)) {
        yield stage;
        if (keepSessions) for (const value of stage.constants.values()) borrowed.add(value);
        const dead = [...frame.values].filter(([name, value]) => !borrowed.has(value) && !this.#isLive(name, end));
        for (const [name] of dead) frame.values.delete(name);
        if (freeValues) free(dead.map(([, { data }]) => data));
      }
    }
  }

  /** A stage for the nodes of another from index `from` up to `to`, for the caller to close. */
  partOf(stage: Stage, from: number, to: number): Stage {
    const start = this.#nodes.indexOf(stage.nodes[0]);
    return this.#rangeOf(start + from, start + to).stage;
  }

  /**
   * The range, or parts of it that are small enough for the values in the frame. Either the range or its halves keep
   * sessions, never both, so each weight is held once. The halves take over at the second large run in a row, so one
   * long prompt among short runs leaves nothing behind.
   */
  async *#fitted(range: Range, frame: Frame, keepSessions: boolean): AsyncGenerator<Range, void> {
    const { start, end, stage } = range;
    const bytes = range.isSplit ? Infinity : estimatedBytes(stage.nodes, frame);
    const isLarge = end - start > 1 && bytes > STAGE_BYTES;
    const middle = isLarge ? this.#afterSequences(start, (start + end) >>> 1) : end;
    if (middle < end) {
      range.isSplit = range.halves !== undefined;
      if (range.isSplit) await stage.close(frame);
      range.halves ??= [this.#rangeOf(start, middle), this.#rangeOf(middle, end)];
      for (const half of range.halves) yield* this.#fitted(half, frame, keepSessions && range.isSplit);
      return;
    }
    range.halves = undefined;
    if (bytes > STAGE_BYTES) frame.model.pool.requireMemory(VALUE_COPIES * bytes);
    try {
      yield range;
    } finally {
      if (!keepSessions) await stage.close(frame);
    }
  }

  #rangeOf(start: number, end: number): Range {
    const nodes = this.#nodes.slice(start, end);
    const fetched = nodes
      .flatMap((node) => node.outputs)
      .filter((name) => name && this.graph.type(name).tensor && (this.#fetched.has(name) || this.#isLive(name, end)));
    return {
      start,
      end,
      stage: new Stage(this.graph, nodes, fetched, nodes.length === 1 && transposesAWeight(this.graph, nodes[0])),
    };
  }

  /** Whether a value is still needed once the nodes before `index` have run. */
  #isLive(name: string, index: number): boolean {
    return (this.#lastUse.get(name) ?? -1) >= index;
  }

  #endOfStage(start: number): number {
    const { graph } = this;
    const limit = Math.min(this.#nodes.length, start + STAGE_NODES);
    const isLast = (node: Node) => mayGrow(graph, node) || transposesAWeight(graph, node);
    let end = start + 1;
    while (end < limit && !isLast(this.#nodes[end - 1]) && !transposesAWeight(graph, this.#nodes[end])) end++;
    return this.#afterSequences(start, end);
  }

  /** A sequence cannot be handed from one stage to the next, so a stage goes on to its last reader. */
  #afterSequences(start: number, earliest: number): number {
    let end = earliest;
    for (let index = start; index < end; index++) {
      for (const name of this.#nodes[index].outputs) {
        if (this.graph.type(name).tensor) continue;
        end = Math.max(end, Math.min(this.#nodes.length, (this.#lastUse.get(name) ?? 0) + 1));
      }
    }
    return end;
  }
}
