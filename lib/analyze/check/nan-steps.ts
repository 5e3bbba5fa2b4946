// Notes, during the scan, the steps of one stream that hold a NaN.
import { TRAIT } from '../../layout.js';
import type { Batch } from '../../read/dump.js';

/** A step may be all of a program. So after this many tensors with no NaN, the rest of it counts as another. */
const LONGEST_GAP = 2 ** 10;
const MOST_OF_A_PATTERN = 2 ** 8;
const MOST_KEPT = 2 ** 14;

/** Steps whose first NaN is in the same tensor, and that have as many tensors with one. They are likely of one origin. */
export interface Pattern {
  count: number;
  /** How many of them are not in `steps`. */
  unkept: number;
}

/** A step, from its first tensor with a NaN on. Steps that overlap in time come in parts. */
export interface NaNStep {
  /** Sequence numbers. */
  readonly first: number;
  readonly last: number;
  readonly pattern: Pattern;
  /** Its model has had a step with no NaN since the stream's last NaN. */
  readonly followsCleanStep: boolean;
}

interface OpenStep extends Omit<NaNStep, 'last' | 'pattern'> {
  readonly model: number;
  readonly step: number;
  readonly series: number;
  last: number;
  lastNaN: number;
  nans: number;
}

export class NaNSteps {
  readonly #steps: NaNStep[] = [];
  readonly #patterns = new Map<number, Pattern>();
  /** For each model, the first other step that has come since the last NaN. */
  readonly #since = new Map<number, number>();
  #open: OpenStep | undefined;

  add({ count, columns: { models, steps, sequences, series, traits } }: Pick<Batch, 'count' | 'columns'>): void {
    for (let row = 0; row < count; row++) {
      const model = models[row];
      const step = steps[row];
      const sequence = sequences[row];
      const open = this.#open;
      const isOfOpen = open?.model === model && open.step === step;
      const goesOn = isOfOpen && sequence - open.lastNaN <= LONGEST_GAP;
      if (goesOn) open.last = sequence;
      if (!(traits[row] & TRAIT.nan)) {
        const isNext = row === 0 || steps[row - 1] !== step || models[row - 1] !== model;
        if (isNext && open && !isOfOpen && !this.#since.has(model)) this.#since.set(model, step);
        continue;
      }
      if (goesOn) {
        open.lastNaN = sequence;
        open.nans++;
      } else {
        this.#close();
        const followsCleanStep = (this.#since.get(model) ?? step) !== step;
        const places = { first: sequence, last: sequence, lastNaN: sequence };
        this.#open = { model, step, series: series[row], nans: 1, followsCleanStep, ...places };
      }
      if (this.#since.size > 0) this.#since.clear();
    }
  }

  /** In order. Ask only once the scan is over. */
  get steps(): readonly NaNStep[] {
    this.#close();
    return this.#steps;
  }

  #close(): void {
    if (!this.#open) return;
    const { first, last, followsCleanStep, series, nans } = this.#open;
    this.#open = undefined;
    const isFull = this.#steps.length === MOST_KEPT;
    const pattern = this.#patterns.get(series + nans) ?? { count: 0, unkept: 0 };
    if (isFull) {
      (pattern.count > 0 ? pattern : this.#steps[MOST_KEPT - 1].pattern).unkept++;
    } else if (++pattern.count > MOST_OF_A_PATTERN) {
      pattern.unkept++;
    } else {
      this.#patterns.set(series + nans, pattern);
      this.#steps.push({ first, last, followsCleanStep, pattern });
    }
  }
}
