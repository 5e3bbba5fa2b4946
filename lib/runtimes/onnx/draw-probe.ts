// Tells whether random numbers are why a replay's output is not the program's. That a random node leads to the output
// does not show it, since the noise may be scaled to nothing.
import { isNumeric, toTensor, type Value } from '../../onnx/elements.js';
import type { Model } from '../../onnx/graph.js';
import { downstreamOf, drawsRandomly } from '../../onnx/lineage.js';
import { loadableAsWritten } from '../../onnx/rewrite.js';
import { INCOMPARABLE } from './agreement.js';
import { runHandler } from './backend.js';
import type { Feeds } from './feeds.js';
import type { Difference } from './run-recorder.js';
import type { SessionPool } from './session-pool.js';

/** Two runs are enough for noise. A single toss of a coin may come out alike a few times. */
const MOST_RUNS = 8;
/** Draws explain a difference of up to ten times what they were seen to make. */
const MARGIN_DECIBELS = 20;

/** A difference that was looked into. */
interface Probed extends Pick<Difference, 'name' | 'snr'> {
  readonly isRandom: boolean;
}

/** All errors that are larger than the signal count as one size. */
const isSimilar = (one: number, other: number): boolean =>
  Math.abs(Math.max(0, one) - Math.max(0, other)) < MARGIN_DECIBELS;

export class DrawProbe {
  readonly #reached: ReadonlySet<string>;
  readonly #probed: Probed[] = [];

  /** There is no pool if the replay runs the program's own graph, which leaves no other cause than the draws. */
  constructor(
    private readonly model: Model,
    private readonly pool?: SessionPool,
  ) {
    this.#reached = downstreamOf(drawsRandomly, model.graph);
  }

  /** Those that random numbers account for. An answer holds for later differences of about the same size. */
  async explained(differences: readonly Difference[], feeds: Feeds): Promise<Difference[]> {
    const reached = differences.filter(({ name }) => this.#reached.has(name));
    if (!this.pool) return reached;
    const answerTo = ({ name, snr }: Difference) =>
      this.#probed.find((past) => past.name === name && isSimilar(past.snr, snr));
    const open = reached.filter((difference) => !answerTo(difference));
    if (open.length > 0) {
      const varying = await this.#varying(this.pool, open, feeds);
      this.#probed.push(...open.map(({ name, snr }) => ({ name, snr, isRandom: varying.has(name) })));
    }
    return reached.filter((difference) => answerTo(difference)?.isRandom);
  }

  /** The outputs that change by about as much from run to run. One session does all runs: a new one may start over. */
  async #varying(pool: SessionPool, differences: readonly Difference[], feeds: Feeds): Promise<Set<string>> {
    const varying = new Set<string>();
    const explains = async ({ snr }: Difference, one: Value, other: Value) => {
      if (!isNumeric(one) || !isNumeric(other)) return false;
      const between = await pool.backend.compare(toTensor(one), toTensor(other), false);
      // Another shape, or a NaN, has no size.
      return snr === INCOMPARABLE ? !between.agrees : between.snr < Math.max(0, snr) + MARGIN_DECIBELS;
    };
    try {
      const names = differences.map(({ name }) => name);
      const handler = await pool.open(loadableAsWritten(this.model));
      const first = await runHandler(handler, feeds, names);
      for (let runs = 1; runs < MOST_RUNS && varying.size < names.length; runs++) {
        const next = await runHandler(handler, feeds, names);
        for (const each of differences)
          if (await explains(each, next[each.name], first[each.name])) varying.add(each.name);
      }
    } catch {
      // Nothing more is shown, so the other causes are tried.
    } finally {
      await pool.close();
    }
    return varying;
  }
}
