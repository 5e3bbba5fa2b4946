import type { Operation } from '../../dataflow.js';
import { groupBy } from '../../group.js';
import type { Catalog } from './catalog.js';
import { type DiffRow, type Entry, isInStep } from './table.js';

/** A program that never starts a new step has all its tensors in one. */
const MOST_ENTRIES = 50_000;

export interface GraphNode {
  readonly task: string;
  readonly op: string | null;
  readonly module: string | null;
  readonly inputs: readonly Entry[];
  readonly outputs: readonly Entry[];
  /** Whether it read anything else that is no weight. */
  readonly lacksInputs: boolean;
}

/** The nodes of one step of a model, with edges both ways. */
export class StepGraph {
  readonly entries: readonly Entry[];
  readonly nodes: GraphNode[] = [];
  readonly #makers = new Map<Entry, GraphNode>();
  readonly #readers: Map<Entry, { node: GraphNode }[]>;

  constructor(
    private readonly catalog: Catalog,
    member: DiffRow,
  ) {
    this.entries = catalog.table.entries((row) => isInStep(row, member), MOST_ENTRIES);
    for (const entry of this.entries) {
      const tensor = entry.role === 'output' && !this.#makers.has(entry) && catalog.tensorInGraph(entry);
      const operation = tensor && catalog.graph.operationOf(tensor);
      if (operation) this.#add(operation);
    }
    const edges = this.nodes.flatMap((node) => node.inputs.map((input) => ({ node, input })));
    this.#readers = groupBy(edges, ({ input }) => input);
  }

  makerOf(entry: Entry): GraphNode | undefined {
    return this.#makers.get(entry);
  }

  readersOf(entry: Entry): GraphNode[] {
    return this.#readers.get(entry)?.map(({ node }) => node) ?? [];
  }

  #add({ begin, operands, outputs }: Operation): void {
    const node: GraphNode = {
      task: begin.name,
      op: begin.details.op ?? null,
      module: begin.details.module ?? null,
      inputs: operands.flatMap(({ tensor }) => (tensor && this.catalog.entryOf(tensor)) ?? []),
      outputs: outputs.flatMap((tensor) => this.catalog.entryOf(tensor) ?? []),
      lacksInputs: operands.some(({ missing }) => missing),
    };
    this.nodes.push(node);
    for (const output of node.outputs) this.#makers.set(output, node);
  }
}
