// Finds the first node at which an optimized graph diverges from the written one.
import type { DenseTensor } from '../../../native/comparison.js';
import type { Value } from '../../../onnx/elements.js';
import type { Node } from '../../../onnx/graph.js';
import { downstreamOf, drawsRandomly, has, producersIn, quantizes, upstreamOf } from '../../../onnx/lineage.js';
import { INCOMPARABLE } from '../agreement.js';
import { isControlFlow, subgraphRuns } from '../control.js';
import type { Arguments, Frame } from '../frame.js';
import { outputsAlteredBy } from './cut.js';
import { AS_WRITTEN } from './layouts.js';
import { type Comparisons, compareInLockstep, type Match, type Partner } from './lockstep.js';
import { pairingOf, pairValues, type ValuePairs } from './pairing.js';
import { fusedNodeIn, isQuantizationNoise, type Region } from './region.js';

/** Where the two graphs diverge. */
export interface Divergence {
  readonly value: string;
  /** The written nodes from the last paired values up to it. */
  readonly nodes: readonly Node[];
  /** The optimized graph's node, and its value. */
  readonly fused: Node;
  readonly evidence: DenseTensor;
  /** Those of the searched outputs that it changes. */
  readonly alters: readonly string[];
}

/** `rounding`: given the same inputs, every part of the two agrees. `unclear`: one does not, but it cannot be named. */
export type SearchResult = Divergence | 'rounding' | 'unclear';

interface SearchOptions {
  readonly inFloat16: boolean;
  readonly isOwn: (name: string) => boolean;
}

/** Rounding grows from node to node by less than this many decibels. */
const JUMP_DECIBELS = 15;
const MOST_ITERATIONS = 4;

export class Search {
  readonly #producers: ReadonlyMap<string, Node>;
  readonly #writtenProducers: ReadonlyMap<string, Node>;
  #pairing: ValuePairs;
  /** The values that the written nodes read from the optimized graph, and how the two graphs then compare. */
  #given: ReadonlyMap<string, Partner> = new Map();
  #isolated!: Comparisons;

  private constructor(
    private readonly written: Frame,
    private readonly optimized: Frame,
    private readonly options: SearchOptions,
  ) {
    this.#pairing = pairValues(written.graph, optimized.graph, options.isOwn);
    this.#producers = producersIn(optimized.graph);
    this.#writtenProducers = producersIn(written.graph);
  }

  /** Runs both graphs, each written node on the optimized graph's values. */
  static async begin(written: Frame, optimized: Frame, options: SearchOptions): Promise<Search> {
    const search = new Search(written, optimized, options);
    const { shared } = search.#pairing;
    await search.#isolate(new Map([...shared].map((name) => [name, { partner: name, layout: AS_WRITTEN }])));
    // That run has told which written value each renamed one is.
    const { matches } = search.#isolated;
    const renamed = [...matches].filter(([name, { snr }]) => !shared.has(name) && snr !== INCOMPARABLE);
    if (renamed.length > 0 && [...matches.values()].some(({ agrees }) => !agrees))
      await search.#pairOnly(new Map([...search.#given, ...renamed]));
    return search;
  }

  /** What the optimized graph gave for one of its outputs. */
  output(name: string): Value | undefined {
    return this.#isolated.optimized.valueOrWeight(name);
  }

  /** The first difference that alters one of these outputs. */
  async find(outputs: readonly string[]): Promise<SearchResult> {
    // The optimizer may have made a constant of an output.
    const isSeen = (name: string) => this.#isolated.matches.has(name) || !this.#writtenProducers.has(name);
    let finding: SearchResult = outputs.every(isSeen) ? 'rounding' : 'unclear';
    for (const node of await this.#onTheWay(outputs)) {
      const value = node.outputs.find((name) => this.#differs(name));
      if (value === undefined) continue;
      const found = this.#isKept(value) ? await this.#enter(node, value, outputs) : await this.#examine(value, outputs);
      if (typeof found === 'object') return found;
      if (found === 'unclear') finding = found;
    }
    return finding;
  }

  #compare(given: ReadonlyMap<string, Partner>, keep?: string): Promise<Comparisons> {
    const { inFloat16 } = this.options;
    return compareInLockstep(this.written, this.optimized, this.#pairing, { inFloat16, given, keep });
  }

  async #isolate(given: ReadonlyMap<string, Partner>): Promise<void> {
    this.#given = given;
    this.#isolated = await this.#compare(given);
  }

  #pairOnly(pairs: ReadonlyMap<string, Partner>): Promise<void> {
    this.#pairing = pairingOf(pairs);
    return this.#isolate(pairs);
  }

  #suspects(): string[] {
    return [...this.#given.keys()].filter((name) => this.#differs(name));
  }

  /** The nodes whose errors can reach the outputs. One is harmless if later values agree again, as after two masks. */
  async #onTheWay(outputs: readonly string[]): Promise<Node[]> {
    const { graph } = this.written;
    if (this.#suspects().every((name) => outputs.includes(name))) return upstreamOf(outputs, graph, () => false);
    const { matches } = await this.#compare(new Map());
    await this.#dropFalsePairs(matches);
    // An error that is just within the tolerance on its way can be past it at the end.
    const best = Math.max(
      ...outputs.map((name) => matches.get(name)?.snr ?? INCOMPARABLE).filter((snr) => snr < Infinity),
    );
    return upstreamOf(outputs, graph, (name) => {
      const match = matches.get(name);
      return match?.agrees === true && match.snr > best + JUMP_DECIBELS;
    });
  }

  /**
   * Two values can share a name or a node and not a meaning, as when the optimizer changes a quantizer's scale. Written
   * nodes that read the optimized value then come out further off than they do `apart`, with their own.
   */
  async #dropFalsePairs(apart: ReadonlyMap<string, Match>): Promise<void> {
    const suspects = this.#suspects();
    const misled = suspects.filter((name) => this.#matchOf(name).snr < (apart.get(name)?.snr ?? INCOMPARABLE));
    const read = new Set(misled.flatMap((name) => this.#regionOf(name).written.flatMap((node) => node.needs)));
    const pairs = [...this.#given].filter(([name]) => !(read.has(name) && suspects.includes(name)));
    if (pairs.length < this.#given.size) await this.#pairOnly(new Map(pairs));
  }

  #matchOf(name: string): Match {
    return this.#isolated.matches.get(name) as Match;
  }

  #regionOf(name: string): Region {
    const partners = new Set([...this.#given.values()].map(({ partner }) => partner));
    return {
      written: upstreamOf([name], this.written.graph, (each) => this.#given.has(each)),
      optimized: upstreamOf([this.#matchOf(name).partner], this.optimized.graph, (each) => partners.has(each)),
    };
  }

  /** Whether both graphs have the value from the same If, Loop or Scan. */
  #isKept(name: string): boolean {
    const node = this.#writtenProducers.get(name) as Node;
    return isControlFlow(node) && this.#producers.get(name)?.op === node.op;
  }

  #differs(name: string): boolean {
    const match = this.#isolated.matches.get(name);
    if (!match) return false;
    // A subgraph may hold a fault that float16's tolerance hides by the time that it comes out.
    if (this.#isKept(name)) return !match.agrees || (this.options.inFloat16 && match.snr < Infinity);
    return !match.agrees && !isQuantizationNoise(this.#regionOf(name), match, this.optimized.graph);
  }

  /** Those of the outputs that follow from these values. */
  #reachedFrom(values: readonly string[], outputs: readonly string[]): string[] {
    const later = downstreamOf(({ needs }) => needs.some((name) => values.includes(name)), this.written.graph);
    return outputs.filter((name) => values.includes(name) || later.has(name));
  }

  async #examine(value: string, outputs: readonly string[]): Promise<SearchResult> {
    const region = this.#regionOf(value);
    const fused = fusedNodeIn(region);
    const tensors = fused && (await this.#compare(this.#given, value)).matches.get(value)?.tensors;
    if (!tensors) return 'unclear';
    const reached = this.#reachedFrom([value], outputs);
    // With a value of another shape or type, the written graph may not run at all.
    const alters = await outputsAlteredBy(this.written, value, tensors, reached).catch(() => reached);
    if (alters.length === 0) return 'rounding';
    // The two graphs draw other numbers, whatever the optimizer did.
    if (region.written.some((node) => has(drawsRandomly, node, this.written.graph))) return 'unclear';
    return { value, nodes: region.written, fused, evidence: tensors[1], alters };
  }

  /** Searches the subgraphs of a node that both graphs have. */
  async #enter(node: Node, value: string, outputs: readonly string[]): Promise<SearchResult> {
    const writtenRuns = subgraphRuns(node, this.#isolated.written);
    const optimizedRuns = subgraphRuns(this.#producers.get(value) as Node, this.#isolated.optimized);
    let carried: Arguments = [];
    for (let iteration = 0; iteration < MOST_ITERATIONS; iteration++) {
      const [ours, theirs] = [writtenRuns.next(carried), optimizedRuns.next(carried)];
      if (ours.done || theirs.done) return ours.value === true && theirs.value === true ? 'rounding' : 'unclear';
      const search = await Search.begin(ours.value.frame, theirs.value.frame, this.options);
      // Each output of an If is one of its branch's. In a loop, any of the body's outputs can bear on any other.
      const inner = ours.value.frame.graph.outputs;
      const finding = await search.find(inner.filter((_, i) => node.op !== 'If' || this.#differs(node.outputs[i])));
      if (finding === 'unclear') return finding;
      if (finding !== 'rounding') {
        const altered = node.outputs.filter((_, i) => node.op !== 'If' || finding.alters.includes(inner[i]));
        const alters = this.#reachedFrom(altered, outputs);
        return alters.length > 0 ? { ...finding, alters } : 'rounding';
      }
      carried = theirs.value.carried.map((name) => search.output(name));
    }
    return this.#matchOf(value).agrees || has(quantizes, node, this.written.graph) ? 'rounding' : 'unclear';
  }
}
