import type { PairReport } from '../analyze/diff/report.js';
import { jsonNumber } from '../json.js';
import type { Match } from './protocol.js';

const FIELD = { partner: 0, equal: 1, error: 2, maxAbs: 3, cosine: 4, differing: 5, worst: 6 } as const;
const FIELDS = 7;

/** The outcome of `diff` for each tensor of the first dump, by its place, in a few numbers. NaN stands for none. */
export class Matches {
  readonly #numbers: Float64Array;

  constructor(count: number) {
    this.#numbers = new Float64Array(count * FIELDS).fill(Number.NaN);
  }

  add(
    place: number,
    partner: number,
    { equal, sameShape, error, maxAbs, cosine, differing, drift, worst }: PairReport,
  ): void {
    const at = place * FIELDS;
    const distance = sameShape ? (error ?? (equal ? 0 : Infinity)) : Infinity;
    const fields = [partner, equal, distance, maxAbs, cosine, drift ? null : differing, worst?.index];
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
