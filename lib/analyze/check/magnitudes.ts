import type { DumpTensor } from '../../read/dump.js';
import { type Stretch, TRAIT } from '../../read/skim.js';
import { DTYPES } from '../../tensor/dtypes.js';
import { fillRangeOf, type MASK_RANGES } from '../../tensor/mask.js';
import { processOf } from '../describe.js';
import type { CheckReport, Explosion, Magnitude, Sample } from './report.js';

/** From here up a value rounds to Inf in float16, and from `FLOAT16_ZERO` down it rounds to 0. */
const FLOAT16_INF = 65520;
const FLOAT16_ZERO = 2 ** -25;

const LISTED = 20;
/** An explosion grows at least this many times, and to at least this size. */
const EXPLOSIVE = 100;
/** Series past this many are not followed over the steps, so that memory is bounded when every name is new. */
const FOLLOWED_SERIES = 2 ** 16;
const SLOTS = 4 * FOLLOWED_SERIES;

// The fields of a series' trend. Trends lie in one array, as objects and a Map cost more than the rest of a check.
const STEPS = 0;
/** The latest step, and the largest magnitude in it so far. */
const STEP = 1;
const PEAK = 2;
/** The peak of the first step. */
const BASE = 3;
/** The last step whose peak was at most twice the base, and that peak. */
const CALM_STEP = 4;
const CALM_PEAK = 5;
const FIELDS = 6;

type Columns = Omit<Stretch, 'kind' | 'stream' | 'firstSequence'>;

/** No mask is nearer to 0. */
const LEAST_MASK = 9000;
/** From here up a positive value is a dtype's highest, which bounds a clip or fills a mask. */
const HIGHEST = 3.38e38;

/** The masks of a dump. A value that is only near a fill is a masked score if the fill itself has been seen. */
class Masks {
  readonly #seen = new Set<(typeof MASK_RANGES)[number]>();

  /** The largest magnitude that is known not to be a mask's. */
  leaveOut(min: number, max: number): number {
    return Math.max(this.#isMask(min) ? 0 : Math.abs(min), this.#isMask(max) ? 0 : Math.abs(max));
  }

  #isMask(value: number): boolean {
    const signed = value >= HIGHEST ? -value : value;
    if (signed > -LEAST_MASK) return false;
    const fill = fillRangeOf(signed);
    if (fill) this.#seen.add(fill);
    return [...this.#seen].some(([low, high]) => signed >= low && signed <= high);
  }
}

function magnitudeOf({ name, task, rank, step, stream }: DumpTensor, maxAbs: number): Magnitude {
  return { name, task, rank, process: processOf(stream), step, maxAbs };
}

class Listing {
  readonly sample: Sample<Magnitude> = { count: 0, first: [] };
  readonly #series: number[] = [];

  add(columns: Columns, row: number, magnitude: number): void {
    this.sample.count++;
    if (this.#series.length >= LISTED || this.#series.includes(columns.series[row])) return;
    this.#series.push(columns.series[row]);
    this.sample.first.push(magnitudeOf(columns.tensor(row), magnitude));
  }
}

/** Watches for values that float16 cannot hold, and for magnitudes that explode over the steps. */
export class MagnitudeWatch {
  readonly #overflow = new Listing();
  readonly #vanish = new Listing();
  readonly #masks = new Masks();
  /** An open-addressed table from a series, plus 1, to the place of its trend. */
  readonly #keys = new Float64Array(SLOTS);
  readonly #places = new Uint32Array(SLOTS);
  readonly #trends = new Float64Array(FOLLOWED_SERIES * FIELDS);
  #used = 0;
  /** By the place of the trend. A name costs time, so it is taken only once its series has exploded. */
  readonly #labels = new Map<number, Magnitude>();

  addTensor(tensor: DumpTensor): void {
    const { kind } = DTYPES[tensor.dtype];
    this.add({
      count: 1,
      steps: Uint32Array.of(tensor.step ?? 0),
      series: Float64Array.of(tensor.series),
      maxAbs: Float64Array.of(tensor.maxAbs),
      min: Float64Array.of(tensor.stats.min ?? Number.NaN),
      max: Float64Array.of(tensor.stats.max ?? Number.NaN),
      traits: Uint8Array.of(kind === 'float' || kind === 'complex' ? TRAIT.float : 0),
      tensor: () => tensor,
    });
  }

  add(columns: Columns): void {
    const { count, steps, series, maxAbs, min, max, traits } = columns;
    const keys = this.#keys;
    const places = this.#places;
    const trends = this.#trends;
    for (let row = 0, float = TRAIT.float; row < count; row++) {
      const isLarge = maxAbs[row] >= LEAST_MASK;
      const magnitude = isLarge ? this.#masks.leaveOut(min[row], max[row]) : maxAbs[row];
      if (magnitude === 0 || !(traits[row] & float)) continue;
      if (magnitude >= FLOAT16_INF) this.#overflow.add(columns, row, magnitude);
      else if (magnitude <= FLOAT16_ZERO && !isLarge) this.#vanish.add(columns, row, magnitude);

      const key = series[row] + 1;
      let slot = key & (SLOTS - 1);
      while (keys[slot] !== key && keys[slot] !== 0) slot = (slot + 1) & (SLOTS - 1);
      if (keys[slot] === 0) {
        if (this.#used === trends.length) continue;
        keys[slot] = key;
        places[slot] = this.#used;
        this.#used += FIELDS;
      }
      const at = places[slot];
      if (steps[row] !== trends[at + STEP] || trends[at + STEPS] === 0) startStep(trends, at, steps[row]);
      if (magnitude > trends[at + PEAK]) trends[at + PEAK] = magnitude;
      if (magnitude >= EXPLOSIVE && hasExploded(trends, at) && !this.#labels.has(at)) {
        this.#labels.set(at, magnitudeOf(columns.tensor(row), magnitude));
      }
    }
  }

  result(): Pick<CheckReport, 'float16' | 'exploding'> {
    const trends = this.#trends;
    const explosions: Explosion[] = [];
    for (const [at, label] of this.#labels) {
      const from = { step: trends[at + CALM_STEP], maxAbs: trends[at + CALM_PEAK] };
      if (hasExploded(trends, at))
        explosions.push({ ...label, step: trends[at + STEP], maxAbs: trends[at + PEAK], from });
    }
    return {
      float16: { overflow: this.#overflow.sample, vanish: this.#vanish.sample },
      exploding: { count: explosions.length, first: explosions.slice(0, LISTED) },
    };
  }
}

function startStep(trends: Float64Array, at: number, step: number): void {
  const peak = trends[at + PEAK];
  if (trends[at + STEPS]++ === 1) trends[at + BASE] = peak;
  if (peak <= 2 * trends[at + BASE]) {
    trends[at + CALM_STEP] = trends[at + STEP];
    trends[at + CALM_PEAK] = peak;
  }
  trends[at + STEP] = step;
  trends[at + PEAK] = 0;
}

/** The growth must also outrun the square of the steps that it took, which a counter or a running sum does not. */
function hasExploded(trends: Float64Array, at: number): boolean {
  const peak = trends[at + PEAK];
  const elapsed = trends[at + STEP] - trends[at + CALM_STEP];
  return (
    trends[at + STEPS] >= 3 && peak >= EXPLOSIVE && peak / trends[at + BASE] >= Math.max(EXPLOSIVE, elapsed * elapsed)
  );
}
