// Why the outputs of a replay are not the program's.

import { isNumeric, toTensor, type Value } from '../../onnx/elements.js';
import { type Model, type Node, parseModel } from '../../onnx/graph.js';
import {
  downstreamOf,
  drawsRandomly,
  givesFloat16,
  graphsIn,
  mayBeRounded,
  producersIn,
  quantizes,
} from '../../onnx/lineage.js';
import { loadableAsWritten } from '../../onnx/rewrite.js';
import type { ExternalData } from '../../onnx/weight.js';
import type { Disagreement, Fusion } from '../../replayed.js';
import { INCOMPARABLE, MAGNIFIED_ROUNDING_SNR, QUANTIZED_CHAIN_SNR } from './agreement.js';
import { runHandler } from './backend.js';
import type { Feeds } from './feeds.js';
import { mainFrame } from './frame.js';
import { masksAWholeRow } from './masked-rows.js';
import { type Divergence, type Finding, Search } from './optimizer/search.js';
import type { Difference, RunRecorder } from './run-recorder.js';
import type { SessionPool } from './session-pool.js';

/** Undefined for a healthy model that magnifies rounding. */
type Verdict = Pick<Disagreement, 'cause' | 'fusion'> | undefined;

interface PastVerdict {
  readonly snr: number;
  readonly verdict: Verdict;
  /** Whether the node that it blames was recorded in that run. Another run may take another branch. */
  readonly ran: boolean;
}

/** A run whose error is within this many decibels of an earlier one's is taken to have the same cause. */
const SIMILAR_DECIBELS = 12;
const MOST_REPLACED = 16;

/** ONNX Runtime's name for the float32 form of a float16 value. */
const widenedFrom = (name: string): string => name.replace(/^InsertedPrecisionFreeCast_/, '');

export class Diagnosis {
  readonly #random: ReadonlySet<string>;
  readonly #quantized: ReadonlySet<string>;
  readonly #float16: ReadonlySet<string>;
  readonly #pastVerdicts: PastVerdict[] = [];

  /** It closes `pool` after each use. There is no pool if the model is the optimized one already. */
  constructor(
    private readonly model: Model,
    private readonly external: ExternalData,
    private readonly pool?: SessionPool,
  ) {
    [this.#random, this.#quantized, this.#float16] = [drawsRandomly, quantizes, givesFloat16].map((trait) =>
      downstreamOf(trait, model.graph),
    );
  }

  /** Stores the cause of a run's differences, unless that is rounding. */
  async explain(recorder: RunRecorder): Promise<void> {
    const drawn = recorder.differences.filter(({ name }) => this.#random.has(name));
    const others = recorder.differences.filter(({ name }) => !this.#random.has(name));
    const verdict = others.length > 0 ? await this.#verdict(recorder, others) : undefined;
    if (verdict) recorder.disagree(others, verdict);
    else if (drawn.length > 0) recorder.disagree(drawn, { cause: 'random' });
  }

  async #verdict(recorder: RunRecorder, differences: readonly Difference[]): Promise<Verdict> {
    const snr = Math.min(...differences.map((difference) => difference.snr));
    const ran = (verdict: Verdict) => verdict?.fusion !== undefined && recorder.ran(verdict.fusion.name);
    const past = this.#pastVerdicts.find((earlier) => {
      if (!earlier.verdict) return snr > earlier.snr - SIMILAR_DECIBELS;
      return (
        (snr === earlier.snr || Math.abs(snr - earlier.snr) < SIMILAR_DECIBELS) && earlier.ran === ran(earlier.verdict)
      );
    });
    if (past) return past.verdict;
    const verdict = await this.#investigate(recorder, differences, snr);
    this.#pastVerdicts.push({ snr, verdict, ran: ran(verdict) });
    return verdict;
  }

  async #investigate(recorder: RunRecorder, differences: readonly Difference[], snr: number): Promise<Verdict> {
    const { pool, model } = this;
    const inFloat16 = differences.some(({ name }) => this.#float16.has(name));
    const cause = pool ? await this.#cause(pool, recorder.feeds, differences, inFloat16) : 'unclear';
    if (typeof cause === 'object') {
      const fusion = this.#fusionAt(cause);
      if (cause.evidence) recorder.recordOptimized(fusion, cause.fused.op, cause.evidence);
      return { cause: 'optimizer', fusion };
    }
    const verdict: Verdict = { cause: cause === 'float16' ? cause : 'unknown' };
    if (snr === INCOMPARABLE) return verdict;
    const isNoise = ({ name, snr }: Difference) =>
      (this.#float16.has(name) && snr >= MAGNIFIED_ROUNDING_SNR) ||
      (this.#quantized.has(name) && snr >= QUANTIZED_CHAIN_SNR);
    if (cause === 'rounding' || differences.every(isNoise)) return undefined;
    if (!pool || !inFloat16) return verdict;
    const frame = mainFrame({ ...model, pool, rounds: mayBeRounded(model.graph) }, recorder.feeds);
    const isPadded = await masksAWholeRow(frame).catch(() => false);
    return isPadded ? undefined : verdict;
  }

  async #cause(
    pool: SessionPool,
    feeds: Feeds,
    differences: readonly Difference[],
    inFloat16: boolean,
  ): Promise<Finding | 'float16'> {
    const names = differences.map(({ name }) => name);
    const givesRealOutputs = async (outputOf: (name: string) => Value | undefined) => {
      for (const { name, real } of differences) {
        const value = outputOf(name);
        if (!isNumeric(value)) return false;
        if (!(await pool.backend.compare(toTensor(value), real, this.#float16.has(name))).agrees) return false;
      }
      return true;
    };
    try {
      if (inFloat16) {
        // The written graph in one session, where the back end computes float16 as it likes.
        const unrounded = await runHandler(await pool.open(loadableAsWritten(this.model)), feeds, names);
        await pool.close();
        if (await givesRealOutputs((name) => unrounded[name])) return 'float16';
      }
      const search = await this.#search(pool, feeds, inFloat16);
      if (!(await givesRealOutputs((name) => search.output(name)))) return 'unclear';
      const finding = await search.find(names);
      // The optimizer is cleared, which leaves the replay's own rounding.
      return finding === 'rounding' && inFloat16 ? 'float16' : finding;
    } catch {
      // The wasm back end cannot save an optimized graph, and no back end one with compiled nodes.
      return 'unclear';
    } finally {
      await pool.close();
    }
  }

  async #search(pool: SessionPool, feeds: Feeds, inFloat16: boolean): Promise<Search> {
    const optimized = parseModel(await pool.optimized(this.model.bytes), this.external);
    // The Casts around float16 nodes are no fusion, so both graphs get them.
    const written = inFloat16
      ? parseModel(await pool.optimized(loadableAsWritten(this.model), 'disabled'), this.external)
      : this.model;
    const own = new Set(this.model.graph.names);
    const [ours, theirs] = [written, optimized].map((model) => mainFrame({ ...model, pool }, feeds));
    return Search.begin(ours, theirs, { inFloat16, isOwn: (name) => own.has(widenedFrom(name)) });
  }

  /** In the names of the written graph. It is named after the node whose op the fused one has, or else the last. */
  #fusionAt({ value, nodes, fused }: Divergence): Fusion {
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
