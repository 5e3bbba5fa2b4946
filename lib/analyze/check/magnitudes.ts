import type { DumpTensor } from '../../read/dump.js';
import { DTYPES } from '../../tensor/dtypes.js';
import type { CheckReport, Explosion, Magnitude, Sample } from './report.js';

/** From here up a value rounds to Inf in float16, and from `FLOAT16_ZERO` down it rounds to 0. */
const FLOAT16_INF = 65520;
const FLOAT16_ZERO = 2 ** -25;

const LISTED = 20;
/** Series past this many are not followed over the steps, so that memory is bounded when every name is new. */
const FOLLOWED_SERIES = 2 ** 16;
/** An explosion grows at least this many times, and to at least this size. */
const EXPLOSIVE = 100;

interface Trend {
  /** The step being read, and the largest magnitude in it so far. */
  step: number;
  peak: number;
  steps: number;
  /** The peak of the first step. */
  base: number;
  /** The last step whose peak was at most twice `base`, and that peak. */
  calmStep: number;
  calmPeak: number;
  /** Taken only once it has grown, as names cost time, and a tensor that is kept holds its part of the index. */
  label: Magnitude | null;
}

const isFloat = (tensor: DumpTensor): boolean => ['float', 'complex'].includes(DTYPES[tensor.dtype].kind);

const magnitudeOf = ({ name, task, rank, step, maxAbs }: DumpTensor): Magnitude => ({ name, task, rank, step, maxAbs });

class Listing {
  readonly sample: Sample<Magnitude> = { count: 0, first: [] };
  readonly #series = new Set<number>();

  add(tensor: DumpTensor): void {
    if (!isFloat(tensor)) return;
    this.sample.count++;
    if (this.#series.size >= LISTED || this.#series.has(tensor.series)) return;
    this.#series.add(tensor.series);
    this.sample.first.push(magnitudeOf(tensor));
  }
}

/** Watches for values that float16 cannot hold, and for magnitudes that explode over the steps. */
export class MagnitudeWatch {
  readonly #overflow = new Listing();
  readonly #vanish = new Listing();
  readonly #trends = new Map<number, Trend>();

  add(tensor: DumpTensor, step: number | null): void {
    const { maxAbs } = tensor;
    if (maxAbs === 0) return;
    if (maxAbs >= FLOAT16_INF) this.#overflow.add(tensor);
    else if (maxAbs <= FLOAT16_ZERO) this.#vanish.add(tensor);
    if (step === null) return;

    const trend = this.#trends.get(tensor.series);
    if (trend === undefined) {
      if (this.#trends.size >= FOLLOWED_SERIES) return;
      this.#trends.set(tensor.series, {
        step,
        peak: maxAbs,
        steps: 1,
        base: 0,
        calmStep: step,
        calmPeak: 0,
        label: null,
      });
      return;
    }
    if (step !== trend.step) startStep(trend, step);
    if (maxAbs > trend.peak) trend.peak = maxAbs;
    if (maxAbs >= EXPLOSIVE && trend.label === null && hasExploded(trend) && isFloat(tensor))
      trend.label = magnitudeOf(tensor);
  }

  result(): Pick<CheckReport, 'float16' | 'exploding'> {
    const explosions: Explosion[] = [];
    for (const trend of this.#trends.values()) {
      const { label, step, peak, calmStep, calmPeak } = trend;
      if (label && hasExploded(trend))
        explosions.push({ ...label, step, maxAbs: peak, from: { step: calmStep, maxAbs: calmPeak } });
    }
    explosions.sort((a, b) => a.from.step - b.from.step);
    return {
      float16: { overflow: this.#overflow.sample, vanish: this.#vanish.sample },
      exploding: { count: explosions.length, first: explosions.slice(0, LISTED) },
    };
  }
}

function startStep(trend: Trend, step: number): void {
  if (trend.steps++ === 1) trend.base = trend.peak;
  if (trend.peak <= 2 * trend.base) {
    trend.calmStep = trend.step;
    trend.calmPeak = trend.peak;
  }
  trend.step = step;
  trend.peak = 0;
}

/** The growth must also outrun the square of the steps that it took, which a counter or a running sum does not. */
function hasExploded({ steps, peak, base, step, calmStep }: Trend): boolean {
  return steps >= 3 && peak >= EXPLOSIVE && peak / base >= Math.max(EXPLOSIVE, (step - calmStep) ** 2);
}
