// Why the outputs of a replay are not the program's.

import { isNumeric, toTensor, type Value } from '../../onnx/elements.js';
import { type Graph, type Model, type Node, parseModel } from '../../onnx/graph.js';
import { downstreamOf, drawsRandomly, givesFloat16, mayBeRounded, producersIn, quantizes } from '../../onnx/lineage.js';
import { loadableAsWritten } from '../../onnx/rewrite.js';
import type { ExternalData } from '../../onnx/weight.js';
import type { Disagreement, Fusion } from '../../replayed.js';
import { GROSS_SNR, gapBetween, HOPELESS_SNR, UNLIKE } from './agreement.js';
import { type Engine, runAtOnce } from './engine.js';
import { named } from './frame.js';
import { masksAWholeRow } from './masked-rows.js';
import { type Finding, type Parting, Search } from './optimizer/search.js';
import type { Side } from './side.js';
import type { Difference, Transcript } from './transcript.js';

/** Undefined for a healthy model that magnifies rounding. */
type Verdict = Pick<Disagreement, 'cause' | 'fusion'> | undefined;

type Feeds = ReadonlyMap<string, Value>;

interface Precedent {
  readonly snr: number;
  readonly verdict: Verdict;
  /** Whether the node that it blames was recorded in that run. Another run may take another branch. */
  readonly ran: boolean;
}

/** A run whose error is within this many decibels of an earlier one's is taken to have the same cause. */
const SIMILAR = 12;
const MOST_REPLACED = 16;

/** ONNX Runtime's name for the float32 form of a float16 value. */
const widenedFrom = (name: string): string => name.replace(/^InsertedPrecisionFreeCast_/, '');

const graphsIn = (graph: Graph): Graph[] => [
  graph,
  ...graph.nodes.flatMap((node) => [...node.subgraphs.values()].flatMap(graphsIn)),
];

function sideOf({ header, graph }: Model, engine: Engine, feeds: Feeds, rounds = false): Side {
  return {
    workshop: { engine, header, rounds: rounds && mayBeRounded(graph) },
    graph,
    inputs: graph.inputs.map((name) => feeds.get(name)),
  };
}

export class Diagnosis {
  readonly #random: ReadonlySet<string>;
  readonly #quantized: ReadonlySet<string>;
  readonly #float16: ReadonlySet<string>;
  readonly #precedents: Precedent[] = [];

  /** `engine` is its own to close. Without one, the model is the optimized one already. */
  constructor(
    private readonly model: Model,
    private readonly external: ExternalData,
    private readonly engine?: Engine,
  ) {
    [this.#random, this.#quantized, this.#float16] = [drawsRandomly, quantizes, givesFloat16].map((trait) =>
      downstreamOf(trait, model.graph),
    );
  }

  /** Stores the cause of a run's differences, unless that is rounding. */
  async explain(transcript: Transcript, feeds: Feeds): Promise<void> {
    const drawn = transcript.differences.filter(({ name }) => this.#random.has(name));
    const others = transcript.differences.filter(({ name }) => !this.#random.has(name));
    const verdict = others.length > 0 ? await this.#verdict(transcript, feeds, others) : undefined;
    if (verdict) transcript.disagree(others, verdict);
    else if (drawn.length > 0) transcript.disagree(drawn, { cause: 'random' });
  }

  async #verdict(transcript: Transcript, feeds: Feeds, differences: readonly Difference[]): Promise<Verdict> {
    const snr = Math.min(...differences.map((difference) => difference.snr));
    const ran = (verdict: Verdict) => verdict?.fusion !== undefined && transcript.ran(verdict.fusion.name);
    const precedent = this.#precedents.find((earlier) => {
      if (!earlier.verdict) return snr > earlier.snr - SIMILAR;
      return (snr === earlier.snr || Math.abs(snr - earlier.snr) < SIMILAR) && earlier.ran === ran(earlier.verdict);
    });
    if (precedent) return precedent.verdict;
    const verdict = await this.#investigate(transcript, feeds, differences, snr);
    this.#precedents.push({ snr, verdict, ran: ran(verdict) });
    return verdict;
  }

  async #investigate(
    transcript: Transcript,
    feeds: Feeds,
    differences: readonly Difference[],
    snr: number,
  ): Promise<Verdict> {
    const { engine } = this;
    const inFloat16 = differences.some(({ name }) => this.#float16.has(name));
    const cause = engine ? await this.#cause(engine, feeds, differences, inFloat16) : 'unclear';
    if (typeof cause === 'object') {
      const fusion = this.#fusionAt(cause);
      if (cause.evidence) transcript.evidence(fusion, cause.fused, cause.evidence);
      return { cause: 'optimizer', fusion };
    }
    const verdict: Verdict = { cause: cause === 'float16' ? cause : 'unknown' };
    if (snr === UNLIKE) return verdict;
    if (cause === 'rounding') return undefined;
    const isNoise = ({ name, snr }: Difference) =>
      (this.#float16.has(name) && snr >= GROSS_SNR) || (this.#quantized.has(name) && snr >= HOPELESS_SNR);
    if (differences.every(isNoise)) return undefined;
    const isPadded =
      engine && inFloat16 && (await masksAWholeRow(sideOf(this.model, engine, feeds, true)).catch(() => false));
    return isPadded ? undefined : verdict;
  }

  async #cause(
    engine: Engine,
    feeds: Feeds,
    differences: readonly Difference[],
    inFloat16: boolean,
  ): Promise<Finding | 'float16'> {
    try {
      if (inFloat16 && this.#reproduces(await this.#unrounded(engine, feeds, differences), differences))
        return 'float16';
      const search = await this.#search(engine, feeds, inFloat16);
      if (!this.#reproduces(named(this.model.graph.outputs, search.outputs), differences)) return 'unclear';
      const finding = await search.find(differences.map(({ name }) => name));
      // The optimizer is cleared, which leaves the replay's own rounding.
      return finding === 'rounding' && inFloat16 ? 'float16' : finding;
    } catch {
      // The wasm back end cannot save an optimized graph, and no back end one with compiled nodes.
      return 'unclear';
    } finally {
      await engine.close();
    }
  }

  #reproduces(values: ReadonlyMap<string, Value>, differences: readonly Difference[]): boolean {
    return differences.every(({ name, real }) => {
      const value = values.get(name);
      return isNumeric(value) && gapBetween(toTensor(value), real, this.#float16.has(name)).agrees;
    });
  }

  /** The outputs of the written graph, with its float16 computed as the back end likes. */
  async #unrounded(engine: Engine, feeds: Feeds, differences: readonly Difference[]): Promise<Map<string, Value>> {
    const fetches = Object.fromEntries(differences.map(({ name }) => [name, null]));
    const outputs = await runAtOnce(
      await engine.open(loadableAsWritten(this.model)),
      Object.fromEntries(feeds),
      fetches,
    );
    await engine.close();
    return new Map(Object.entries(outputs));
  }

  async #search(engine: Engine, feeds: Feeds, inFloat16: boolean): Promise<Search> {
    const { bytes, graph } = this.model;
    const optimized = parseModel(await engine.optimized(bytes), this.external);
    // The Casts around float16 nodes are no fusion, so both sides get them.
    const written = inFloat16
      ? parseModel(await engine.optimized(loadableAsWritten(this.model), 'disabled'), this.external)
      : this.model;
    const own = new Set(graph.names);
    return Search.begin(sideOf(written, engine, feeds), sideOf(optimized, engine, feeds), {
      inFloat16,
      isOwn: (name) => own.has(widenedFrom(name)),
    });
  }

  /** In the names of the written graph. It is named after the node whose op the fused one has, or else the last. */
  #fusionAt({ value, nodes, fused }: Parting): Fusion {
    // The branches of an If may have the same names for their values.
    const inEachGraph = graphsIn(this.model.graph).map((graph) => {
      const producers = producersIn(graph);
      return nodes.flatMap(({ outputs }) => outputs.flatMap((name) => producers.get(widenedFrom(name)) ?? []));
    });
    const names = new Set(nodes.map(({ name }) => name));
    const likeness = (written: Node[]) => written.length + written.filter(({ name }) => names.has(name)).length;
    const replaced = [...new Set(inEachGraph.reduce((best, each) => (likeness(each) > likeness(best) ? each : best)))];
    const { name, op } = replaced.findLast((node) => fused.op.endsWith(node.op)) ?? (replaced.at(-1) as Node);
    return { name, op, value: widenedFrom(value), replaces: replaced.slice(-MOST_REPLACED).map((node) => node.name) };
  }
}
