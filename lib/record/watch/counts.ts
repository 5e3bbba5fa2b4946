// Counts the steps that level `watch` looks at, those that go wrong, and those that it keeps.
import type { Sink } from '../sink.js';
import type { RequestSpan } from '../span.js';

/** So many requests may be under way at once, and still have their parts counted as one step. */
const MOST_REMEMBERED = 1024;

/**
 * After a model's step, so many steps outside it count only if they go wrong. They are most likely the code around the model,
 * such as that of `fit`, which lets the event loop turn whenever its clock says so.
 */
const STEPS_AROUND_MODEL = 8;

/** One step, as it is counted. A model's step and what the program does beside it share one. */
export interface Counted {
  isWatched: boolean;
  isWrong: boolean;
  isKept: boolean;
}

interface Latest {
  readonly step: Counted;
  /** How many steps have begun since a model's: 0 if this is one, and Infinity if there was none. */
  readonly sinceModel: number;
  /** That of the work outside any model that has joined it, since the model's step if there is one. */
  readonly span?: RequestSpan;
}

export class StepCounts {
  healthy = 0;
  /** By the program's own step or, until it calls `nextStep`, by label. */
  readonly #latest = new Map<number | string, Latest>();

  constructor(private readonly stream: Sink) {}

  /** Each step of a model counts. The work outside models counts only if no model's step stands for it. */
  add(key: number | string, isOfModel: boolean, span: RequestSpan | undefined): Counted {
    const latest = this.#latest.get(key);
    const joins = latest && (isOfModel ? latest.sinceModel > 0 : (latest.span ?? span) === span);
    const step = joins ? latest.step : (this.#startUpFor(key) ?? { isWatched: false, isWrong: false, isKept: false });
    const sinceModel = isOfModel ? 0 : (latest?.sinceModel ?? Infinity) + (joins ? 0 : 1);
    if (isOfModel || sinceModel > STEPS_AROUND_MODEL) this.#markWatched(step);
    this.#latest.set(key, { step, sinceModel, span });
    // The code that handles a model's result may have no label.
    if (isOfModel && typeof key === 'string') this.#latest.set('', { step, sinceModel });
    while (this.#latest.size > MOST_REMEMBERED) this.#latest.delete(this.#latest.keys().next().value as typeof key);
    return step;
  }

  markWrong(step: Counted): void {
    if (step.isWrong) return;
    this.#markWatched(step);
    step.isWrong = true;
    this.healthy--;
    this.stream.countStep('wentWrong');
  }

  markKept(step: Counted): void {
    if (!step.isKept) this.stream.countStep('kept');
    step.isKept = true;
  }

  /** What a program does before its first labelled request, such as building a model, counts with that request. */
  #startUpFor(key: number | string): Counted | undefined {
    const first = typeof key === 'string' && key !== '' && this.#latest.size === 1 ? this.#latest.get('') : undefined;
    return first && first.sinceModel > 0 && !first.step.isWrong ? first.step : undefined;
  }

  #markWatched(step: Counted): void {
    if (step.isWatched) return;
    step.isWatched = true;
    this.healthy++;
    this.stream.countStep('watched');
  }
}
