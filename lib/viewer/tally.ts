import { jsonNumber } from '../json.js';
import { TRAIT } from '../layout.js';
import type { AllTensors } from './all-tensors.js';
import type { GroupSummary } from './protocol.js';

/** Sums up some tensors of one side. Nothing is averaged, so one NaN among millions shows. */
export class TensorTally {
  count = 0;
  #min = Infinity;
  #max = -Infinity;
  #error = -1;
  #nan = 0;
  #inf = 0;
  #differing = 0;
  #gravest = -1;
  #greatest = 0;

  /** `pick` stands until a tensor is added. Then it is the first with the gravest fault, or else the largest. */
  constructor(
    private readonly all: AllTensors,
    private pick: number,
  ) {}

  get hasFault(): boolean {
    return this.#gravest > 0;
  }

  add(at: number): void {
    const { columns, first } = this.all.sideOf(at).tensors;
    const low = columns.min[at - first];
    const high = columns.max[at - first];
    const traits = columns.traits[at - first];
    const match = this.all.matchOf(at);
    const differs = match?.equal === false;
    this.count++;
    if (low < this.#min) this.#min = low;
    if (high > this.#max) this.#max = high;
    if (traits & TRAIT.nan) this.#nan++;
    if (traits & TRAIT.inf) this.#inf++;
    if (differs) this.#differing++;
    if (match) this.#error = Math.max(this.#error, Number(match.error));

    const gravity = traits & TRAIT.nan ? 3 : differs ? 2 : traits & TRAIT.inf ? 1 : 0;
    const magnitude = Math.max(high, -low) || 0;
    if (gravity > this.#gravest || (this.#gravest === 0 && magnitude > this.#greatest)) {
      this.pick = at;
      this.#gravest = gravity;
      this.#greatest = magnitude;
    }
  }

  summary(): GroupSummary {
    return {
      count: this.count,
      ...(this.#min <= this.#max ? { min: this.#min, max: this.#max } : { min: null, max: null }),
      nan: this.#nan,
      inf: this.#inf,
      differing: this.#differing,
      error: this.#error < 0 ? null : jsonNumber(this.#error),
      pick: this.all.sideOf(this.pick).tensors.refTo(this.pick),
    };
  }
}
