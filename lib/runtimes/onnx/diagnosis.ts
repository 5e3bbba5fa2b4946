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
import { isCpu, providersOf } from '../../onnx/session-options.js';
import type { ExternalData } from '../../onnx/weight.js';
import type { Disagreement, Fusion } from '../../replayed.js';
import { FLOAT16_STEP_SNR, INCOMPARABLE, MAGNIFIED_ROUNDING_SNR } from './agreement.js';
import { runHandler } from './backend.js';
import type { Feeds } from './feeds.js';
import { mainFrame } from './frame.js';
import { masksAWholeRow } from './masked-rows.js';
import { type Divergence, type Finding, Search } from './optimizer/search.js';
import type { Difference, RunRecorder } from './run-recorder.js';
import type { SessionPool } from './session-pool.js';
import type { SessionOptions } from './source.js';

/** Undefined for a healthy model that magnifies rounding. `alters` has the outputs that a fusion changes. */
type Verdict = (Pick<Disagreement, 'cause' | 'fusion'> & { readonly alters?: readonly string[] }) | undefined;

interface PastVerdict {
  readonly snr: number;
  readonly verdict: Verdict;
  /** Those that were recorded in that run. Another run may take another branch. */
  readonly nodes: ReadonlySet<string>;
}

/** A run whose error is within this many decibels of an earlier one's is taken to have the same cause. */
const SIMILAR_DECIBELS = 12;
/** On the CPU, optimization moves the outputs of a float16 model by about a thousandth. This is ten times that. */
const OPTIMIZED_FLOAT16_SNR = 40;
const MOST_REPLACED = 16;

/** ONNX Runtime's name for the float32 form of a float16 value. */
const widenedFrom = (name: string): string => name.replace(/^InsertedPrecisionFreeCast_/, '');

const worstSnr = (differences: readonly Difference[]): number => Math.min(...differences.map(({ snr }) => snr));

function holdsFor(past: PastVerdict, snr: number, nodes: ReadonlySet<string>): boolean {
  const { verdict } = past;
  const isSimilar = snr === past.snr || Math.abs(snr - past.snr) < SIMILAR_DECIBELS;
  if (verdict?.fusion) return isSimilar && past.nodes.has(verdict.fusion.name) === nodes.has(verdict.fusion.name);
  return (isSimilar || (!verdict && snr > past.snr)) && [...nodes].every((name) => past.nodes.has(name));
}

export class Diagnosis {
  readonly #random: ReadonlySet<string>;
  readonly #quantized: ReadonlySet<string>;
  readonly #float16: ReadonlySet<string>;
  /** The CPU computes most float16 nodes in float32, so there the optimizer has no cause to move an output far. */
  readonly #isOptimizedOnCpu: boolean;
  readonly #pastVerdicts: PastVerdict[] = [];

  /** It closes `pool` after each use. There is no pool if the model is the optimized one already. */
  constructor(
    private readonly model: Model,
    private readonly external: ExternalData,
    options: SessionOptions,
    private readonly pool?: SessionPool,
  ) {
    [this.#random, this.#quantized, this.#float16] = [drawsRandomly, quantizes, givesFloat16].map((trait) =>
      downstreamOf(trait, model.graph),
    );
    this.#isOptimizedOnCpu = options.graphOptimizationLevel !== 'disabled' && providersOf(options).every(isCpu);
  }

  /** Stores the cause of a run's differences, unless that is rounding. */
  async explain(recorder: RunRecorder): Promise<void> {
    const all = [...recorder.differences, ...(this.#isOptimizedOnCpu ? recorder.tolerated : [])];
    const drawn = recorder.differences.filter(({ name }) => this.#random.has(name));
    const others = all.filter(({ name }) => !this.#random.has(name));
    const verdict = others.length > 0 ? await this.#verdict(recorder, others) : undefined;
    if (verdict) {
      const { alters, ...cause } = verdict;
      const altered = others.filter(({ name, agrees }) => alters?.includes(name) ?? !agrees);
      recorder.disagree(altered.length > 0 ? altered : others, cause);
    } else if (drawn.length > 0) recorder.disagree(drawn, { cause: 'random' });
  }

  async #verdict(recorder: RunRecorder, differences: readonly Difference[]): Promise<Verdict> {
    const [snr, { nodes }] = [worstSnr(differences), recorder];
    const past = this.#pastVerdicts.find((earlier) => holdsFor(earlier, snr, nodes));
    if (past) return past.verdict;
    const verdict = await this.#investigate(recorder, differences);
    this.#pastVerdicts.push({ snr, verdict, nodes });
    return verdict;
  }

  async #investigate(recorder: RunRecorder, differences: readonly Difference[]): Promise<Verdict> {
    const { pool, model } = this;
    if (!pool) return this.#unlessNoise(differences, 'unknown');
    const { feeds } = recorder;
    const inFloat16 = differences.some(({ name }) => this.#float16.has(name));
    const unrounded = inFloat16 ? await this.#unrounded(pool, feeds, differences) : undefined;
    const isUnroundedWithin = (snr: number) =>
      unrounded?.every(({ agrees }) => agrees) && (!this.#isOptimizedOnCpu || worstSnr(unrounded) >= snr);
    const finding = isUnroundedWithin(FLOAT16_STEP_SNR)
      ? 'rounding'
      : await this.#find(pool, feeds, differences, inFloat16);
    if (typeof finding === 'object') {
      const fusion = this.#fusionAt(finding);
      recorder.recordOptimized(fusion, finding.fused.op, finding.evidence);
      return { cause: 'optimizer', fusion, alters: finding.alters };
    }

    const isCleared = finding === 'rounding' || isUnroundedWithin(OPTIMIZED_FLOAT16_SNR);
    const cause = isCleared && inFloat16 ? 'float16' : 'unknown';
    if (worstSnr(differences) === INCOMPARABLE) return { cause };
    if (!inFloat16) return isCleared ? undefined : this.#unlessNoise(differences, cause);
    const verdict = this.#unlessNoise(differences, cause, isCleared || !unrounded || !this.#isOptimizedOnCpu);
    if (!verdict) return undefined;
    const frame = mainFrame({ ...model, pool, rounds: mayBeRounded(model.graph) }, feeds);
    const isPadded = await masksAWholeRow(frame).catch(() => false);
    return isPadded ? undefined : verdict;
  }

  /** `mayBeFloat16` is false where float16's rounding is known not to explain the differences. */
  #unlessNoise(differences: readonly Difference[], cause: Disagreement['cause'], mayBeFloat16 = true): Verdict {
    const isNoise = ({ name, agrees, snr }: Difference) =>
      (agrees || snr >= MAGNIFIED_ROUNDING_SNR) &&
      (this.#quantized.has(name) || (mayBeFloat16 && this.#float16.has(name)));
    return differences.every(isNoise) ? undefined : { cause };
  }

  /** How the same outputs of another run compare with the program's. */
  async #against(
    { backend }: SessionPool,
    differences: readonly Difference[],
    outputOf: (name: string) => Value | undefined,
  ): Promise<Difference[]> {
    const results: Difference[] = [];
    for (const { name, real } of differences) {
      const value = outputOf(name);
      const { agrees, snr } = isNumeric(value)
        ? await backend.compare(toTensor(value), real, this.#float16.has(name))
        : { agrees: false, snr: INCOMPARABLE };
      results.push({ name, real, agrees, snr });
    }
    return results;
  }

  /** The written graph in one session, where the back end computes float16 as it likes. Undefined if that fails. */
  async #unrounded(pool: SessionPool, feeds: Feeds, differences: readonly Difference[]) {
    try {
      const names = differences.map(({ name }) => name);
      const outputs = await runHandler(await pool.open(loadableAsWritten(this.model)), feeds, names);
      return await this.#against(pool, differences, (name) => outputs[name]);
    } catch {
      return undefined;
    } finally {
      await pool.close();
    }
  }

  async #find(
    pool: SessionPool,
    feeds: Feeds,
    differences: readonly Difference[],
    inFloat16: boolean,
  ): Promise<Finding> {
    try {
      const search = await this.#search(pool, feeds, inFloat16);
      const replayed = await this.#against(pool, differences, (name) => search.output(name));
      if (!replayed.every(({ agrees }) => agrees)) return 'unclear';
      return await search.find(differences.map(({ name }) => name));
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
