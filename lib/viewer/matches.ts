import type { PairReport } from '../analyze/diff/report.js';
import { jsonNumber } from '../json.js';
import type { Match } from './protocol.js';

const FIELD = { partner: 0, equal: 1, error: 2, maxAbs: 3, cosine: 4, differing: 5, worst: 6 } as const;
const FIELDS = 7;

/** The outcome of `diff` for each tensor of the first dump, by its place, in a few numbers. NaN stands for none. */
export class Matches {
  #numbers = new Float64Array(0);

  add({ a, b, equal, sameShape, error, maxAbs, cosine, differing, worst }: PairReport): void {
    const at = a.position * FIELDS;
    if (at >= this.#numbers.length) {
      const larger = new Float64Array(2 * (at + FIELDS)).fill(Number.NaN);
      larger.set(this.#numbers);
      this.#numbers = larger;
    }
    const distance = sameShape ? (error ?? (equal ? 0 : Infinity)) : Infinity;
    const fields = [b.position, equal, distance, maxAbs, cosine, differing, worst?.index];
    for (const [i, field] of fields.entries()) this.#numbers[at + i] = Number(field ?? Number.NaN);
  }

  at(place: number): Match | undefined {
    const at = place * FIELDS;
    if (!(this.#numbers[at + FIELD.partner] >= 0)) return undefined;
    const maxAbs = this.#field(at + FIELD.maxAbs);
    return {
      partner: this.#numbers[at + FIELD.partner],
      equal: this.#numbers[at + FIELD.equal] === 1,
      error: jsonNumber(this.#numbers[at + FIELD.error]),
      maxAbs: maxAbs && jsonNumber(maxAbs),
      cosine: this.#field(at + FIELD.cosine),
      differing: this.#field(at + FIELD.differing),
      worst: this.#field(at + FIELD.worst),
    };
  }

  #field(at: number): number | null {
    return Number.isNaN(this.#numbers[at]) ? null : this.#numbers[at];
  }
}
