// Finds the fewest nodes that show a symptom.
import type { Node } from '../../onnx/graph.js';
import { isControlFlow } from '../../runtimes/onnx/control.js';
import { type Cut, cutOut, type ShapeMode } from './cut.js';
import type { Case } from './symptom.js';
import type { NodeRun, StepTrace, TracedGraph } from './trace.js';

/** Of a subgraph or a node that ran many times, this many runs are tried. */
const MOST_RUNS = 64;

export interface SearchSettings {
  readonly trace: StepTrace;
  /** In the order in which to try them. */
  readonly shapes: readonly ShapeMode[];
  test(cut: Cut): Promise<Case | undefined>;
}

/** The nodes, with those that make their inputs and those that read their outputs. */
function withNeighbours(nodes: readonly Node[], { graph }: TracedGraph): Node[] {
  const touched = new Set(nodes.flatMap(({ needs, outputs }) => [...needs, ...outputs]));
  const made = new Set(nodes.flatMap(({ outputs }) => outputs));
  return graph.nodes.filter(
    ({ needs, outputs }) => outputs.some((name) => name && touched.has(name)) || needs.some((name) => made.has(name)),
  );
}

export class NodeSearch {
  constructor(private readonly settings: SearchSettings) {}

  /** These nodes as they are. */
  async #exactly(nodes: readonly Node[], run: TracedGraph): Promise<Case | undefined> {
    for (const shapes of this.settings.shapes) {
      const found = await this.#test(nodes, run, shapes);
      if (found) return found;
    }
    return undefined;
  }

  /** Starts from a node that is known to take part and from those of `others`, and takes in more until it shows. */
  async around(run: NodeRun, others: readonly string[] = []): Promise<Case | undefined> {
    let nodes = run.graph.nodes.filter((node) => node === run.node || others.includes(node.name));
    for (let reach = 1; ; reach *= 2) {
      const found = await this.#exactly(nodes, run);
      if (found) return this.#shrink(found, run.node);
      const before = nodes.length;
      for (let i = 0; i < reach; i++) nodes = withNeighbours(nodes, run);
      if (nodes.length === before) return undefined;
    }
  }

  /** Starts from a whole graph. If one If, Loop or Scan is left of it, goes on in that node's subgraphs. */
  async within(run: TracedGraph): Promise<Case | undefined> {
    const whole = await this.#exactly(run.graph.nodes, run);
    if (!whole) return undefined;
    const least = await this.#shrink(whole);
    for (const node of least.cut.nodes.filter(isControlFlow)) {
      for (const graph of node.subgraphs.values()) {
        for (const inner of firstRuns(this.settings.trace.runsOf(graph.nodes[0]?.name))) {
          const found = inner.graph === graph && (await this.within(inner));
          if (found) return found;
        }
      }
    }
    return least;
  }

  async #test(
    nodes: readonly Node[],
    run: TracedGraph,
    shapes: ShapeMode,
    fewerThan = Infinity,
  ): Promise<Case | undefined> {
    const cut = nodes.length > 0 && cutOut(nodes, run, shapes);
    return cut && cut.nodes.length < fewerThan ? this.settings.test(cut) : undefined;
  }

  /**
   * Delta debugging: takes away halves, then quarters, and so on until no single node can go. Later nodes go first,
   * so that of several faults the earliest stays.
   */
  async #shrink(start: Case, kept?: Node): Promise<Case> {
    const { run, shapes } = start.cut;
    let least = start;
    for (let size = Math.ceil(least.cut.nodes.length / 2); ; ) {
      const before = least.cut.nodes;
      for (let end = before.length; end > 0; end -= size) {
        const gone = new Set(before.slice(Math.max(0, end - size), end));
        const rest = least.cut.nodes.filter((node) => node === kept || !gone.has(node));
        least = (await this.#test(rest, run, shapes, least.cut.nodes.length)) ?? least;
      }
      if (size === 1 && least.cut.nodes === before) return least;
      size = Math.ceil(Math.min(size, least.cut.nodes.length) / 2);
    }
  }
}

export function* firstRuns(runs: Iterable<NodeRun>): Generator<NodeRun> {
  let count = 0;
  for (const run of runs) {
    yield run;
    if (++count === MOST_RUNS) return;
  }
}
