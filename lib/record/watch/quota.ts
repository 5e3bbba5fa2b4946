// Bounds what level `watch` keeps and what it spends on one kind of fault, however many steps go wrong.

const KEPT_OF_EACH_ORIGIN = 3;
export const MOST_ORIGINS = 100;
/** Second and third steps have an allowance of their own, so that they never take the place of a new origin's first. */
const MOST_REPEATS = 50;
const MOST_SYMPTOMS = 1024;

/** After so many other steps, one more investigation costs the program under a hundredth of its time. */
const QUIET_STEPS = 1000;

interface SymptomCounts {
  seen: number;
  /** The count of `seen` from which it is investigated again. */
  next: number;
  /** How many investigations in a row have kept nothing. */
  futile: number;
  /** The count of healthy steps at the last one. */
  healthySteps: number;
}

export class Quota {
  #repeats = 0;
  readonly #keptOf = new Map<string, number>();
  readonly #symptoms = new Map<string, SymptomCounts>();

  /** Whether no step of this origin or symptom is kept, or ever will be. */
  shutsOut(name: string): boolean {
    if (this.#keptOf.has(name)) return false;
    return this.#keptOf.size === MOST_ORIGINS || (this.#symptoms.size === MOST_SYMPTOMS && !this.#symptoms.has(name));
  }

  hasRoomFor(origin: string): boolean {
    const kept = this.#keptOf.get(origin);
    return kept ? kept < KEPT_OF_EACH_ORIGIN && this.#repeats < MOST_REPEATS : this.#keptOf.size < MOST_ORIGINS;
  }

  /** Takes a place for a step with this origin. Gives its number among those of the origin from 1, or 0 if none is left. */
  take(origin: string, symptom: string | undefined): number {
    if (!this.hasRoomFor(origin)) return 0;
    const number = (this.#keptOf.get(origin) ?? 0) + 1;
    if (number > 1) this.#repeats++;
    this.#keptOf.set(origin, number);
    const fruitful = this.#symptoms.get(symptom as string);
    if (fruitful) Object.assign(fruitful, { next: 0, futile: 0 });
    return number;
  }

  /**
   * Whether to pay for finding a step's origin. Another origin may show the same symptom, so it never stops for good:
   * it waits twice as long after each investigation that kept nothing.
   */
  mayInvestigate(name: string, healthySteps: number): boolean {
    if (this.shutsOut(name)) return false;
    const symptom = this.#symptoms.get(name) ?? { seen: 0, next: 0, futile: 0, healthySteps };
    this.#symptoms.set(name, symptom);
    if (++symptom.seen < symptom.next && healthySteps < symptom.healthySteps + QUIET_STEPS) return false;
    Object.assign(symptom, { next: symptom.seen + 2 ** ++symptom.futile, healthySteps });
    return true;
  }
}
