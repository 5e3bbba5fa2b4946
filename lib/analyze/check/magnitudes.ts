import { TRAIT } from '../../layout.js';
import type { Batch, DumpTensor } from '../../read/dump.js';
import { FLOAT16_INF } from '../../tensor/dtypes.js';
import { fillRangeOf, MASK_CEILING, type MASK_RANGES } from '../../tensor/mask.js';
import { processOf } from '../describe.js';
import type { CheckReport, Explosion, Magnitude, Sample } from './report.js';

/** From here down a value rounds to 0 in float16. */
const FLOAT16_ZERO = 2 ** -25;

const LISTED = 20;
/** An explosion grows at least this many times, and to at least this size. */
const EXPLOSIVE = 100;
/** The scan follows this many series over the steps. Of the others, a second pass follows those that get large. */
const FOLLOWED_SERIES = 2 ** 16;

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
    if (signed > MASK_CEILING) return false;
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

  add(batch: Batch, row: number, magnitude: number): void {
    const series = batch.columns.series[row];
    this.sample.count++;
    if (this.#series.length >= LISTED || this.#series.includes(series)) return;
    this.#series.push(series);
    this.sample.first.push(magnitudeOf(batch.tensor(row), magnitude));
  }
}

/** The largest magnitude of one series, step by step. */
class Trend {
  steps = 1;
  /** The largest magnitude so far in the latest step. */
  peak = 0;
  /** The peak of the first step. */
  base = 0;
  /** The last step whose peak was at most twice the base, and that peak. */
  calmStep = 0;
  calmPeak = 0;

  constructor(public step: number) {}

  add(step: number, magnitude: number): void {
    if (step !== this.step) {
      if (this.steps++ === 1) this.base = this.peak;
      if (this.peak <= 2 * this.base) {
        this.calmStep = this.step;
        this.calmPeak = this.peak;
      }
      this.step = step;
      this.peak = 0;
    }
    this.peak = Math.max(this.peak, magnitude);
  }

  /** The growth must also outrun the square of the steps that it took, which a counter or a running sum does not. */
  get hasExploded(): boolean {
    const { steps, peak, base, step, calmStep } = this;
    return steps >= 3 && peak >= EXPLOSIVE && peak / base >= Math.max(EXPLOSIVE, (step - calmStep) ** 2);
  }
}

/** A hash table by series. With a Map, looking up a million names takes longer than all the rest of a check. */
class Trends {
  /** The series plus 1, or 0 in a free slot. */
  readonly #keys = new Float64Array(4 * FOLLOWED_SERIES);
  readonly #indexes = new Uint32Array(this.#keys.length);
  readonly #trends: Trend[] = [];

  get isFull(): boolean {
    return this.#trends.length === FOLLOWED_SERIES;
  }

  of(series: number, step: number): Trend | undefined {
    const keys = this.#keys;
    let slot = series & (keys.length - 1);
    while (keys[slot] !== 0 && keys[slot] !== series + 1) slot = (slot + 1) % keys.length;
    if (keys[slot] === 0) {
      if (this.isFull) return undefined;
      keys[slot] = series + 1;
      this.#indexes[slot] = this.#trends.push(new Trend(step)) - 1;
    }
    return this.#trends[this.#indexes[slot]];
  }
}

/** Looks for values that float16 cannot hold, and for magnitudes that explode over the steps. */
export class Magnitudes {
  readonly #overflow = new Listing();
  readonly #vanish = new Listing();
  readonly #masks = new Masks();
  readonly #trends = new Trends();
  /** Those that have exploded at some time. */
  readonly #exploded = new Map<Trend, Magnitude>();
  /** The series that got large and had no room in `#trends`, and the batches from the first that found it full. */
  readonly #late = new Map<number, Trend | null>();
  readonly #lateBatches: Batch['reload'][] = [];

  add(batch: Batch): void {
    const { steps, series, min, max } = batch.columns;
    for (let row = 0; row < batch.count; row++) {
      const magnitude = this.#magnitudeAt(batch, row);
      if (!(magnitude > 0)) continue;
      if (magnitude >= FLOAT16_INF) this.#overflow.add(batch, row, magnitude);
      else if (Math.max(-min[row], max[row]) <= FLOAT16_ZERO) this.#vanish.add(batch, row, magnitude);

      const trend = this.#trends.of(series[row], steps[row]);
      if (trend) this.#follow(trend, batch, row, magnitude);
      else if (magnitude >= EXPLOSIVE) this.#late.set(series[row], null);
    }
    if (this.#trends.isFull) this.#lateBatches.push(batch.reload);
  }

  /** Not above 0 unless the tensor has a finite float that is neither zero nor a mask. */
  #magnitudeAt({ columns: { min, max, traits } }: Batch, row: number): number {
    const maxAbs = traits[row] & TRAIT.float ? Math.max(-min[row], max[row]) : 0;
    return maxAbs >= -MASK_CEILING ? this.#masks.leaveOut(min[row], max[row]) : maxAbs;
  }

  #follow(trend: Trend, batch: Batch, row: number, magnitude: number): void {
    trend.add(batch.columns.steps[row], magnitude);
    if (trend.hasExploded && !this.#exploded.has(trend))
      this.#exploded.set(trend, magnitudeOf(batch.tensor(row), magnitude));
  }

  #followLate(batch: Batch): void {
    const { steps, series } = batch.columns;
    for (let row = 0; row < batch.count; row++) {
      const magnitude = this.#late.has(series[row]) ? this.#magnitudeAt(batch, row) : 0;
      if (!(magnitude > 0)) continue;
      const trend = this.#late.get(series[row]) ?? new Trend(steps[row]);
      this.#late.set(series[row], trend);
      this.#follow(trend, batch, row, magnitude);
    }
  }

  result(): Pick<CheckReport['float16'], 'overflow' | 'vanish'> & Pick<CheckReport, 'exploding'> {
    if (this.#late.size > 0) for (const reload of this.#lateBatches.splice(0)) this.#followLate(reload());
    const explosions = [...this.#exploded].flatMap(
      ([{ hasExploded, step, peak, calmStep, calmPeak }, first]): Explosion[] =>
        hasExploded ? [{ ...first, step, maxAbs: peak, from: { step: calmStep, maxAbs: calmPeak } }] : [],
    );
    return {
      overflow: this.#overflow.sample,
      vanish: this.#vanish.sample,
      exploding: { count: explosions.length, first: explosions.slice(0, LISTED) },
    };
  }
}
