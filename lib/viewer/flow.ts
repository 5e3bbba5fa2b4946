// The operations around a tensor, as a graph that is small enough to read.
import type { Operation } from '../analyze/dataflow.js';
import { holdsNaN } from '../analyze/describe.js';
import type { DumpTensor } from '../read/dump.js';
import type { AllTensors } from './all-tensors.js';
import type { IndexedDump } from './indexed-dump.js';
import type { Flow, Mark } from './protocol.js';

/** How many operations the graph reaches each way, and how many it follows a NaN, an Inf or a difference back. */
const DEPTH = 2;
const MARKED_DEPTH = 6;
const MOST_BRANCHES = 3;
const MOST_NODES = 20;

/** An operation with the tensor that stands for it, or a tensor that none made. */
interface Vertex {
  readonly operation: Operation | null;
  readonly tensor?: DumpTensor | null;
}

/** The way to a neighbour, and the tensor that passes along it. */
interface Hop extends Vertex {
  readonly passed: DumpTensor;
  readonly inferred?: boolean;
}

type Direction = 'up' | 'down';

class FlowBuilder {
  readonly flow: Flow = { nodes: [], edges: [] };
  /** Of the nodes, by their task or tensor. */
  readonly #indexes = new Map<string, number>();

  constructor(
    private readonly all: AllTensors,
    private readonly side: IndexedDump,
  ) {}

  /** Nearest first, so that what is left out for want of room lies at the rim. */
  grow(center: Vertex): void {
    this.#add(center);
    const queue = (['up', 'down'] as const).map((direction) => ({ place: center, direction, depth: 0 }));
    for (const { place, direction, depth } of queue) {
      const own = this.#add(place);
      const hops = this.#hopsFrom(place, direction);
      const wanted = depth < DEPTH ? hops : hops.slice(0, 1).filter((hop) => this.#isOnPath(hop));
      const room = Math.min(MOST_BRANCHES, MOST_NODES - this.flow.nodes.length);
      this.flow.nodes[own].more += Math.max(0, wanted.length - room);
      for (const hop of wanted.slice(0, room)) {
        const known = this.flow.nodes.length;
        const other = this.#add(hop);
        this.#connect(direction === 'up' ? [other, own] : [own, other], hop);
        // Of all the marked ways back, only the gravest goes on.
        const isFollowed = direction === 'up' && hop === hops[0] && this.#isOnPath(hop);
        if (other === known && depth + 1 < (isFollowed ? MARKED_DEPTH : DEPTH))
          queue.push({ place: hop, direction, depth: depth + 1 });
      }
    }
  }

  /** A copy stands for the tensor that it is a copy of. */
  producerOf(passed: DumpTensor): Hop {
    const source = this.side.graph.sourceOf(passed);
    const tensor = source?.tensor ?? passed;
    const operation = tensor.role === 'output' ? this.side.graph.operationOf(tensor) : null;
    return { operation, tensor, passed, inferred: source?.inferred };
  }

  /** The gravest first, and no shape bookkeeping. */
  #hopsFrom({ operation, tensor }: Vertex, direction: Direction): Hop[] {
    const hops =
      direction === 'up'
        ? (operation?.operands ?? []).flatMap((operand) => (operand.tensor ? this.producerOf(operand.tensor) : []))
        : (operation?.outputs.slice(0, MOST_BRANCHES) ?? (tensor ? [tensor] : [])).flatMap((it) => this.#readersOf(it));
    const indexOf = (it?: DumpTensor | null) => (it ? this.side.tensors.indexOf(it) : -1);
    const gravity = ({ tensor: it }: Hop) => {
      if (it && !it.finite) return holdsNaN(it) ? Infinity : Number.MAX_VALUE;
      return Math.min(Number(this.all.matchOf(indexOf(it))?.error ?? 0), Number.MAX_VALUE);
    };
    return hops
      .filter((hop) => indexOf(hop.tensor) < 0 || !this.all.isBookkeeping(indexOf(hop.tensor)))
      .sort((x, y) => gravity(y) - gravity(x) || y.passed.size - x.passed.size);
  }

  #readersOf(passed: DumpTensor): Hop[] {
    const { side } = this;
    return side.readersOf(passed).map((operation) => ({ operation, passed, ...side.linkTo(operation, passed) }));
  }

  /** A difference may have come by way of values that have no partner, such as a quantizer's. */
  #isOnPath({ passed }: Hop): boolean {
    const isUncompared = !this.all.matchOf(this.side.tensors.indexOf(passed));
    return this.#markOf(passed) !== null || (this.flow.nodes[0].mark === 'differs' && isUncompared);
  }

  #markOf(tensor: DumpTensor): Mark | null {
    if (holdsNaN(tensor)) return 'nan';
    if (this.all.matchOf(this.side.tensors.indexOf(tensor))?.equal === false) return 'differs';
    return tensor.finite ? null : 'inf';
  }

  #add({ operation, tensor }: Vertex): number {
    const key = operation ? `task ${operation.begin.id}` : `tensor ${tensor?.sequence}`;
    if (!this.#indexes.has(key)) {
      const ref = tensor && this.side.tensors.namedRefTo(tensor);
      this.#indexes.set(key, this.flow.nodes.length);
      this.flow.nodes.push({
        title: operation ? (operation.begin.details.op ?? operation.begin.name) : (tensor?.name ?? ''),
        tensor: ref ? { ref, shape: tensor.shape, error: this.all.matchOf(ref.at)?.error } : null,
        mark: tensor ? this.#markOf(tensor) : null,
        more: 0,
      });
    }
    return this.#indexes.get(key) as number;
  }

  #connect([from, to]: number[], { passed, inferred = false }: Hop): void {
    const isKnown = from === to || this.flow.edges.some((edge) => edge.from === from && edge.to === to);
    if (!isKnown) this.flow.edges.push({ from, to, mark: this.#markOf(passed), inferred });
  }
}

export function flowAround(tensor: DumpTensor, all: AllTensors, side: IndexedDump): Flow {
  const builder = new FlowBuilder(all, side);
  const operation = side.operationFedBy(tensor);
  builder.grow(operation ? { operation, tensor: operation.outputs[0] ?? tensor } : builder.producerOf(tensor));
  return builder.flow;
}
