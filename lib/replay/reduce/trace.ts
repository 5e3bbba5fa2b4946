// The values of a recorded step, by the run of the graph that they belong to. A Loop's body has many runs.
import { isSampling } from '../../analyze/finding.js';
import { groupBy } from '../../analyze/group.js';
import { programName } from '../../names.js';
import { isFetchable } from '../../onnx/elements.js';
import type { Graph, Node } from '../../onnx/graph.js';
import { graphsIn, producersIn } from '../../onnx/lineage.js';
import type { Dump, DumpTensor, TaskBegin } from '../../read/dump.js';
import type { RecordedStep } from '../recorded-step.js';

/** One run of the main graph or of a subgraph. */
export interface TracedGraph {
  readonly graph: Graph;
  /** Undefined unless it was recorded, and is of a type that a session can be fed. */
  tensor(name: string): DumpTensor | undefined;
}

/** One run of a node. */
export interface NodeRun extends TracedGraph {
  readonly node: Node;
}

/** `position` counts the step's events. */
type Placed<Event> = { readonly position: number; readonly event: Event };

export class StepTrace {
  /** Whether the step has the nodes of this graph, each with all its values. */
  readonly isWhole: boolean;
  readonly #tensors: Map<string, Placed<DumpTensor>[]>;
  readonly #tasks: Map<string, Placed<TaskBegin>[]>;
  readonly #producers = new Map<Graph, Map<string, Node>>();

  constructor(
    dump: Dump,
    step: RecordedStep,
    readonly graph: Graph,
  ) {
    const { task } = step;
    const tensors: Placed<DumpTensor>[] = [];
    const tasks: Placed<TaskBegin>[] = [];
    let [position, runs, lacksValues] = [0, 0, false];
    for (const event of dump.events()) {
      if (event.stream?.id !== task.stream.id) continue;
      if (event.kind === 'hole') lacksValues ||= event.cause !== 'skipped' && !isSampling(event);
      if (event.kind !== 'tensor' && event.kind !== 'begin') continue;
      if (event.step !== task.step || event.model !== task.model || event.name.endsWith(' (optimized)')) continue;
      position++;
      if (event.kind === 'tensor') tensors.push({ position, event });
      else if (event.replayed) tasks.push({ position, event });
      else if (event.name === task.name) runs++;
    }
    this.#tensors = groupBy(tensors, ({ event }) => (event.replayed ? programName(event.name) : event.name));
    this.#tasks = groupBy(tasks, ({ event }) => event.name);
    this.isWhole = runs === 1 && !lacksValues && tensors.every(({ event }) => event.stored) && this.#isOfGraph();
  }

  /** The run of the main graph. */
  get main(): TracedGraph {
    const [first] = this.graph.nodes;
    return this.#around(this.graph, first, this.#tasks.get(first?.name)?.[0].position ?? Infinity);
  }

  /** The runs of the nodes of this name, in the order in which they began, or the last first. */
  *runsOf(name: string, order: 'first' | 'last' = 'first'): Generator<NodeRun> {
    const tasks = this.#tasks.get(name) ?? [];
    for (const { position } of order === 'first' ? tasks : tasks.toReversed()) {
      for (const graph of this.#graphsTaken(this.graph, position)) {
        const node = graph.nodes.find((each) => each.name === name);
        if (node) yield this.#around(graph, node, position);
      }
    }
  }

  /** Not if the step was recorded with no inner values, or with those of the optimized graph. */
  #isOfGraph(): boolean {
    const nodes = graphsIn(this.graph).flatMap((graph) => graph.nodes);
    const known = new Set(nodes.flatMap(({ name, op }) => [`${op} ${name}`, `${op} ${name}/iteration`]));
    const tasks = [...this.#tasks].map(([name, [{ event }]]) => `${event.details.op} ${name}`);
    return tasks.length > 0 && tasks.every((task) => known.has(task));
  }

  #lastBefore(name: string, position: number): DumpTensor | undefined {
    return this.#tensors.get(name)?.findLast((each) => each.position < position)?.event;
  }

  /** The branches of an If may have the same names for their nodes, so its condition has to tell them apart. */
  *#graphsTaken(graph: Graph, position: number): Generator<Graph> {
    yield graph;
    for (const { op, inputs, subgraphs } of graph.nodes) {
      const condition =
        op === 'If' && (this.#lastBefore(inputs[0], position)?.read() ?? graph.weight(inputs[0])?.read()?.data);
      for (const [key, inner] of subgraphs) {
        if (!condition || key === (condition[0] ? 'then_branch' : 'else_branch'))
          yield* this.#graphsTaken(inner, position);
      }
    }
  }

  /** The run of a graph in which `node` began at `position`. */
  #around(graph: Graph, node: Node, position: number): NodeRun {
    const producers = this.#producers.get(graph) ?? producersIn(graph);
    this.#producers.set(graph, producers);
    const later = new Set(graph.nodes.slice(graph.nodes.indexOf(node)));
    const find = (name: string): DumpTensor | undefined => {
      const producer = producers.get(name);
      if (!producer || !later.has(producer)) return this.#lastBefore(name, position);
      return this.#tensors.get(name)?.find((each) => each.position > position && each.event.task === producer.name)
        ?.event;
    };
    const tensor = (name: string) => {
      const found = find(name);
      return found && isFetchable(found.dtype) ? found : undefined;
    };
    return { graph, node, tensor };
  }
}
