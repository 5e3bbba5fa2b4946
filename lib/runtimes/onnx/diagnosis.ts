// Why the outputs of a replay are not the program's.

import { isNumeric, toTensor, type Value } from '../../onnx/elements.js';
import { type Model, type Node, parseModel } from '../../onnx/graph.js';
import { downstreamOf, givesFloat16, graphsIn, mayBeRounded, producersIn, quantizes } from '../../onnx/lineage.js';
import { loadableAsWritten } from '../../onnx/rewrite.js';
import { isCpu, providersOf } from '../../onnx/session-options.js';
import type { ExternalData } from '../../onnx/weight.js';
import type { Fusion } from '../../replayed.js';
import { INCOMPARABLE, MAGNIFIED_ROUNDING_SNR } from './agreement.js';
import { runHandler } from './backend.js';
import { DrawProbe } from './draw-probe.js';
import type { Feeds } from './feeds.js';
import { mainFrame } from './frame.js';
import { masksAWholeRow } from './masked-rows.js';
import { type Divergence, Search, type SearchResult } from './optimizer/search.js';
import type { Difference, RunRecorder } from './run-recorder.js';
import type { SessionPool } from './session-pool.js';
import type { SessionOptions } from './source.js';

/** `rounding` is a healthy model's. `unchecked` is an error that rounding may explain, and may not. */
type Verdict =
  | { readonly cause: 'rounding' | 'unchecked' }
  | { readonly cause: 'float16' | 'unknown' }
  | { readonly cause: 'optimizer'; readonly fusion: Fusion; readonly alters: readonly string[] };

const ROUNDING: Verdict = { cause: 'rounding' };
const UNCHECKED: Verdict = { cause: 'unchecked' };

interface PastVerdict {
  readonly snr: number;
  readonly verdict: Verdict;
  /** Those that were recorded in that run. Another run may take another branch. */
  readonly nodes: ReadonlySet<string>;
}

/** A run whose error is within this many decibels of an earlier one's is taken to have the same cause. */
const SIMILAR_DECIBELS = 12;
/** A float16 model that takes more than this to load is searched only for an error of a step of float16 or more. */
const CHEAP_SEARCH_BYTES = 256 * 2 ** 20;
const FLOAT16_STEP_SNR = 60;
/** On the CPU, optimization moves the outputs of a float16 model by about a thousandth. This is ten times that. */
const OPTIMIZED_FLOAT16_SNR = 40;
/** The quantizers of a healthy model can magnify rounding past a tenth of the signal, but rarely past half. */
const QUANTIZED_CHAIN_SNR = 6;
/** The CPU widens float16 weights, so one run of such a model and a search take so many times a usual load's memory. */
const FLOAT16_LOADS = { run: 2.5, search: 5 };
const MOST_REPLACED = 16;

const uncheckedNote = (model: string): string =>
  `${model}: the optimizer could not be checked. The outputs differ from the replay's by an amount that quantization or float16 can explain, but so can a wrong fusion`;

/** ONNX Runtime's name for the float32 form of a float16 value. */
const widenedFrom = (name: string): string => name.replace(/^InsertedPrecisionFreeCast_/, '');

const worstSnr = (differences: readonly Difference[]): number => Math.min(...differences.map(({ snr }) => snr));

function holdsFor(past: PastVerdict, snr: number, nodes: ReadonlySet<string>): boolean {
  const { verdict } = past;
  const isSimilar = snr === past.snr || Math.abs(snr - past.snr) < SIMILAR_DECIBELS;
  if (verdict.cause === 'optimizer')
    return isSimilar && past.nodes.has(verdict.fusion.name) === nodes.has(verdict.fusion.name);
  return (
    (isSimilar || (verdict.cause === 'rounding' && snr > past.snr)) && [...nodes].every((name) => past.nodes.has(name))
  );
}

export class Diagnosis {
  readonly #draws: DrawProbe;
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
    this.#draws = new DrawProbe(model, pool);
    [this.#quantized, this.#float16] = [quantizes, givesFloat16].map((trait) => downstreamOf(trait, model.graph));
    this.#isOptimizedOnCpu = options.graphOptimizationLevel !== 'disabled' && providersOf(options).every(isCpu);
  }

  /** Stores the cause of a run's differences, unless that is rounding. */
  async explain(recorder: RunRecorder): Promise<void> {
    const all = [...recorder.differences, ...(this.#isOptimizedOnCpu ? recorder.tolerated : [])];
    const random = await this.#draws.explained(all, recorder.feeds);
    const drawn = random.filter(({ agrees }) => !agrees);
    const others = all.filter((difference) => !random.includes(difference));
    const verdict = others.length > 0 ? await this.#verdict(recorder, others) : ROUNDING;
    if (verdict.cause === 'optimizer') {
      const { alters, ...found } = verdict;
      const altered = others.filter(({ name }) => alters.includes(name));
      recorder.disagree(altered.length > 0 ? altered : others, found);
    } else if (verdict.cause === 'float16' || verdict.cause === 'unknown') {
      const past = others.filter(({ agrees }) => !agrees);
      recorder.disagree(past.length > 0 ? past : others, verdict);
    } else if (drawn.length > 0) {
      recorder.disagree(drawn, { cause: 'random' });
    }
    if (verdict.cause === 'unchecked') recorder.collector.note(uncheckedNote(recorder.model));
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
    if (!pool) return this.#bySize(differences, true);
    const { feeds } = recorder;
    const inFloat16 = differences.some(({ name }) => this.#float16.has(name));
    const unrounded = inFloat16 ? await this.#unrounded(pool, feeds, differences) : undefined;
    const isUnroundedWithin = (snr: number) =>
      unrounded?.every(({ agrees }) => agrees) && (!this.#isOptimizedOnCpu || worstSnr(unrounded) >= snr);
    const isCheap = pool.bytesToLoad(model.bytes) <= CHEAP_SEARCH_BYTES;
    const finding = isUnroundedWithin(isCheap ? Infinity : FLOAT16_STEP_SNR)
      ? 'rounding'
      : await this.#find(pool, feeds, differences, inFloat16);
    if (typeof finding === 'object') {
      const fusion = this.#fusionAt(finding);
      recorder.recordOptimized(fusion, finding.fused.op, finding.evidence);
      return { cause: 'optimizer', fusion, alters: finding.alters };
    }

    const isCleared = finding === 'rounding' || isUnroundedWithin(OPTIMIZED_FLOAT16_SNR);
    if (worstSnr(differences) === INCOMPARABLE) return { cause: isCleared && inFloat16 ? 'float16' : 'unknown' };
    if (!inFloat16) return isCleared ? ROUNDING : this.#bySize(differences, false);
    const isMeasured = unrounded !== undefined && this.#isOptimizedOnCpu;
    const bySize = this.#bySize(differences, isCleared || !isMeasured);
    if (bySize.cause !== 'unknown') {
      if (isCleared) return ROUNDING;
      return this.#isOptimizedOnCpu && !unrounded ? UNCHECKED : bySize;
    }
    const frame = mainFrame({ ...model, pool, rounds: mayBeRounded(model.graph) }, feeds);
    const isPadded = await masksAWholeRow(frame).catch(() => false);
    return isPadded ? ROUNDING : { cause: isCleared ? 'float16' : 'unknown' };
  }

  /** What the sizes of the differences tell. `mayBeFloat16` is false if float16 is known not to explain them. */
  #bySize(differences: readonly Difference[], mayBeFloat16: boolean): Verdict {
    const unexplained = differences.filter(({ name, agrees, snr }) => {
      const magnifies = this.#quantized.has(name) || (mayBeFloat16 && this.#float16.has(name));
      return !(magnifies && (agrees || snr >= MAGNIFIED_ROUNDING_SNR));
    });
    if (unexplained.length === 0) return ROUNDING;
    const mayBeNoise = unexplained.every(({ name, snr }) => this.#quantized.has(name) && snr >= QUANTIZED_CHAIN_SNR);
    return mayBeNoise ? UNCHECKED : { cause: 'unknown' };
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
      pool.requireMemory(FLOAT16_LOADS.run * pool.bytesToLoad(this.model.bytes));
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
  ): Promise<SearchResult> {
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
    if (inFloat16) pool.requireMemory(FLOAT16_LOADS.search * pool.bytesToLoad(this.model.bytes));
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
