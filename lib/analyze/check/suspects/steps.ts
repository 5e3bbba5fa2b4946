// Chooses, during the scan, the few steps of each model that are searched for suspects. Searching reads values, so
// searching every step would make `check` as slow as the dump is large.
import { TRAIT } from '../../../layout.js';
import type { Batch, StreamInfo } from '../../../read/dump.js';

const FIRST_STEPS = 2;
const LAST_STEPS = 2;
/** Of the steps in which some tensor is constant or empty for the first time. */
const MOST_BLANK_STEPS = 4;
/** Counted once for each stream that runs them. */
const MOST_MODELS = 32;

/** The sequence numbers of the first and the last tensor of one step of one model. */
export interface SampledStep {
  readonly stream: StreamInfo;
  readonly step: number;
  readonly first: number;
  last: number;
}

class ModelSteps {
  readonly kept: SampledStep[] = [];
  readonly latest: SampledStep[] = [];
  readonly #blankSeries = new Set<number>();

  /** Calls that overlap in time interleave their steps, so an earlier step may come again. */
  enter(stream: StreamInfo, step: number, first: number): SampledStep {
    const isIt = (range: SampledStep) => range.step === step;
    const known = this.latest.find(isIt) ?? this.kept.find(isIt);
    if (known) return known;
    const range = { stream, step, first, last: first };
    if (this.kept.length < FIRST_STEPS) this.kept.push(range);
    else if (this.latest.push(range) > LAST_STEPS) this.latest.shift();
    return range;
  }

  addBlank(range: SampledStep, series: number): void {
    const isKept = this.kept.includes(range);
    if (this.#blankSeries.has(series) || (!isKept && this.kept.length >= FIRST_STEPS + MOST_BLANK_STEPS)) return;
    this.#blankSeries.add(series);
    if (!isKept) this.kept.push(range);
  }
}

export class StepSample {
  /** By the `models` column, which also tells streams apart. */
  readonly #models = new Map<number, ModelSteps>();

  add({ stream, count, columns: { models, steps, sequences, series, traits } }: Batch): void {
    for (let first = 0, end = 0; stream && first < count; first = end) {
      while (end < count && models[end] === models[first] && steps[end] === steps[first]) end++;
      if (!this.#models.has(models[first]) && this.#models.size < MOST_MODELS)
        this.#models.set(models[first], new ModelSteps());
      const model = this.#models.get(models[first]);
      if (!model) continue;
      const range = model.enter(stream, steps[first], sequences[first]);
      range.last = sequences[end - 1];
      for (let row = first; row < end; row++) if (traits[row] & TRAIT.blank) model.addBlank(range, series[row]);
    }
  }

  /** For each model, its chosen steps in order. */
  ranges(): SampledStep[][] {
    return [...this.#models.values()].map(({ kept, latest }) =>
      [...new Set([...kept, ...latest])].sort((a, b) => a.first - b.first),
    );
  }
}
