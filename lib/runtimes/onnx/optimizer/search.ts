// Finds the first node at which an optimized graph diverges from the written one.
import type { DenseTensor } from '../../../native/comparison.js';
import type { Value } from '../../../onnx/elements.js';
import type { Node } from '../../../onnx/graph.js';
import { computesQuantized, downstreamOf, producersIn, quantizes, upstreamOf } from '../../../onnx/lineage.js';
import { INCOMPARABLE, MAGNIFIED_ROUNDING_SNR, QUANTIZED_CHAIN_SNR } from '../agreement.js';
import { isControlFlow, subgraphRuns } from '../control.js';
import type { Arguments, Frame } from '../frame.js';
import { type Comparisons, compareInLockstep, type Match } from './lockstep.js';
import { type Pairing, pairValues } from './pairing.js';

/** Where the two graphs diverge. */
export interface Divergence {
  readonly value: string;
  /** The written nodes from the last values that agree up to it. */
  readonly nodes: readonly Node[];
  /** The optimized graph's node, and its value. */
  readonly fused: Node;
  readonly evidence?: DenseTensor;
}

/** `rounding`: given the same inputs, every part of the two agrees. `unclear`: one does not, but it cannot be named. */
export type Finding = Divergence | 'rounding' | 'unclear';

interface SearchOptions {
  readonly inFloat16: boolean;
  readonly isOwn: (name: string) => boolean;
}

/** The ops that the optimizer puts around a node, to give it the layout or the type that it needs. */
const ADAPTER_OPS =
  /^(Reorder(In|Out)put|Transpose|Reshape|Flatten|Squeeze|Unsqueeze|Cast|Identity|Memcpy.*|(Deq|Q)uantizeLinear)$/;
/** With more nodes than this between two values that can be compared, naming one would be a guess. */
const MOST_FUSED_NODES = 2;
/** Rounding grows from node to node by less than this many decibels. */
const JUMP_DECIBELS = 15;
const MOST_ITERATIONS = 4;

export class Search {
  readonly #pairing: Pairing;
  readonly #producers: ReadonlyMap<string, Node>;
  readonly #writtenProducers: ReadonlyMap<string, Node>;
  readonly #quantized: ReadonlySet<string>;
  /** In the optimized graph. */
  readonly #afterIntegerKernel: ReadonlySet<string>;
  #isolated!: Comparisons;

  private constructor(
    private readonly written: Frame,
    private readonly optimized: Frame,
    private readonly options: SearchOptions,
  ) {
    this.#pairing = pairValues(written.graph, optimized.graph, options.isOwn);
    this.#producers = producersIn(optimized.graph);
    this.#writtenProducers = producersIn(written.graph);
    this.#quantized = downstreamOf(quantizes, written.graph, this.#pairing.shared);
    this.#afterIntegerKernel = downstreamOf(computesQuantized, optimized.graph, this.#pairing.shared);
  }

  /** Runs both graphs once, each written node on the optimized graph's values. */
  static async begin(written: Frame, optimized: Frame, options: SearchOptions): Promise<Search> {
    const search = new Search(written, optimized, options);
    search.#isolated = await search.#compare(true);
    return search;
  }

  /** What the optimized graph gave for one of its outputs. */
  output(name: string): Value | undefined {
    return this.#isolated.optimized.valueOrWeight(name);
  }

  /** The first difference that reaches one of these outputs. */
  async find(outputs: readonly string[]): Promise<Finding> {
    const suspects = [...this.#pairing.shared].filter((name) => this.#differs(name));
    // The optimizer may have made a constant of an output.
    const isSeen = (name: string) => this.#isolated.matches.has(name) || !this.#writtenProducers.has(name);
    const finding = outputs.every(isSeen) ? 'rounding' : 'unclear';
    if (suspects.length === 0) return finding;
    for (const node of await this.#onTheWay(outputs, suspects)) {
      const value = node.outputs.find((name) => suspects.includes(name));
      if (value === undefined) continue;
      const isKept = isControlFlow(node) && this.#producers.get(value)?.op === node.op;
      const found = isKept ? await this.#enter(node, value) : await this.#narrow(value);
      if (found !== 'rounding') return found;
    }
    return finding;
  }

  #compare(isolating: boolean, keep?: string): Promise<Comparisons> {
    const { inFloat16 } = this.options;
    return compareInLockstep(this.written, this.optimized, this.#pairing, { inFloat16, isolating, keep });
  }

  /** A difference is harmless if later values agree again, as after two ways to write a mask. */
  async #onTheWay(outputs: readonly string[], suspects: readonly string[]): Promise<Node[]> {
    const { graph } = this.written;
    if (suspects.every((name) => outputs.includes(name))) return upstreamOf(outputs, graph, () => false);
    const { matches } = await this.#compare(false);
    // An error that is just within the tolerance on its way can be past it at the end.
    const best = Math.max(
      ...outputs.map((name) => matches.get(name)?.snr ?? INCOMPARABLE).filter((snr) => snr < Infinity),
    );
    return upstreamOf(outputs, graph, (name) => {
      const match = matches.get(name);
      return match?.agrees === true && match.snr > best + JUMP_DECIBELS;
    });
  }

  #differs(name: string): boolean {
    const match = this.#isolated.matches.get(name);
    if (!match || match.agrees) return false;
    if (!this.#quantized.has(name) || this.#producers.get(name)?.subgraphs.size) return true;
    return !match.withinOneStep && (match.snr < MAGNIFIED_ROUNDING_SNR || this.#onlyMovesAQuantizer(name, match));
  }

  /** A quantizer that goes before a MaxPool or a Reshape, and not after it, gives the same integers. */
  #onlyMovesAQuantizer(name: string, { partner }: Match): boolean {
    const [ours, theirs] = [this.#writtenProducers.get(name), this.#producers.get(partner)];
    return ours?.op === 'QuantizeLinear' && theirs?.op !== ours.op && !this.#afterIntegerKernel.has(partner);
  }

  /** Looks among the renamed values before one that differs. */
  async #narrow(differing: string): Promise<Finding> {
    const { graph } = this.written;
    const { matches } = this.#isolated;
    const { shared } = this.#pairing;
    const sound = new Set([...matches.keys()].filter((name) => shared.has(name) || !this.#differs(name)));
    const before = upstreamOf([differing], graph, (name) => sound.has(name)).flatMap((node) => node.outputs);
    for (const value of before.filter((name) => name === differing || (matches.has(name) && !sound.has(name)))) {
      const { snr, partner } = matches.get(value) as Match;
      const nodes = upstreamOf([value], graph, (name) => sound.has(name));
      const given = nodes.flatMap((node) => node.needs).filter((name) => sound.has(name) && !shared.has(name));
      if (snr !== INCOMPARABLE && given.some((name) => (matches.get(name) as Match).snr < snr + JUMP_DECIBELS)) {
        sound.add(value);
        continue;
      }
      const partners = new Set([...sound].map((name) => matches.get(name)?.partner));
      const subgraph = upstreamOf([partner], this.optimized.graph, (name) => partners.has(name));
      const computing = subgraph.filter(({ op }) => !ADAPTER_OPS.test(op));
      if (computing.length > MOST_FUSED_NODES) {
        return this.#quantized.has(value) && snr > QUANTIZED_CHAIN_SNR ? 'rounding' : 'unclear';
      }
      if (isUnchanged(nodes, subgraph)) return 'unclear';
      const evidence = (await this.#compare(true, value)).matches.get(value)?.tensor;
      return { value, nodes, fused: computing.at(-1) ?? (subgraph.at(-1) as Node), evidence };
    }
    return 'rounding';
  }

  /** Searches the subgraphs of a node that both graphs have. */
  async #enter(node: Node, value: string): Promise<Finding> {
    const writtenRuns = subgraphRuns(node, this.#isolated.written);
    const optimizedRuns = subgraphRuns(this.#producers.get(value) as Node, this.#isolated.optimized);
    let carried: Arguments = [];
    for (let iteration = 0; iteration < MOST_ITERATIONS; iteration++) {
      const [ours, theirs] = [writtenRuns.next(carried), optimizedRuns.next(carried)];
      if (ours.done || theirs.done) return ours.value === true && theirs.value === true ? 'rounding' : 'unclear';
      const search = await Search.begin(ours.value.frame, theirs.value.frame, this.options);
      // Each output of an If is one of its branch's. In a loop, any of the body's outputs can bear on any other.
      const { outputs } = ours.value.frame.graph;
      const finding = await search.find(outputs.filter((_, i) => node.op !== 'If' || this.#differs(node.outputs[i])));
      if (finding !== 'rounding') return finding;
      carried = theirs.value.carried.map((name) => search.output(name));
    }
    return this.#quantized.has(value) ? 'rounding' : 'unclear';
  }
}

/** Nodes that differ although the optimizer left them alone give other values on each run. */
function isUnchanged(written: readonly Node[], optimized: readonly Node[]): boolean {
  const outline = (nodes: readonly Node[]) => JSON.stringify(nodes.map(({ op, inputs }) => [op, inputs]).sort());
  return outline(written) === outline(optimized);
}
