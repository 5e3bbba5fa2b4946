import { jsonNumber } from '../json.js';
import type { DumpTensor } from '../read/dump.js';
import type { Bucket, Chart, Match } from './protocol.js';

/** The extremes of some tensors in a row. Nothing is averaged, so one NaN or spike among millions still shows. */
class Extremes {
  min = Infinity;
  max = -Infinity;
  nan = 0;
  inf = 0;
  differing = 0;
  error = -1;
  /** What ranks the pick: the kind of its fault, and among those with none its magnitude. */
  gravity = -1;
  magnitude = 0;
  pick: Bucket['pick'] | undefined;

  isOutdoneBy(gravity: number, magnitude: number): boolean {
    return gravity > this.gravity || (this.gravity === 0 && magnitude > this.magnitude);
  }

  absorb(next: Extremes): this {
    this.min = Math.min(this.min, next.min);
    this.max = Math.max(this.max, next.max);
    this.nan += next.nan;
    this.inf += next.inf;
    this.differing += next.differing;
    this.error = Math.max(this.error, next.error);
    const { gravity, magnitude, pick } = next;
    return this.isOutdoneBy(gravity, magnitude) ? Object.assign(this, { gravity, magnitude, pick }) : this;
  }

  toBucket(): Bucket {
    const { nan, inf, differing, error } = this;
    const [min, max] = this.min <= this.max ? [this.min, this.max] : [null, null];
    const pick = this.pick as Bucket['pick'];
    return { min, max, nan, inf, differing, error: error < 0 ? null : jsonNumber(error), pick };
  }
}

/** Draws any number of tensors into at most `most` buckets, an even number, by joining neighbours as they fill. */
export class ChartBuilder {
  #closed: Extremes[] = [];
  #open = new Extremes();
  /** The open bucket's pick. It is named only once it has won, as names cost time. */
  #leader: DumpTensor | undefined;
  #leaderAt = 0;
  #count = 0;
  #width = 1;

  constructor(
    private readonly most: number,
    private readonly from = 0,
  ) {}

  add(tensor: DumpTensor, at: number, match: Match | undefined): void {
    if (this.#count === this.most * this.#width) this.#halve();
    const open = this.#open;
    const { min, max, nan, posInf, negInf } = tensor.stats;
    if (min !== null && min < open.min) open.min = min;
    if (max !== null && max > open.max) open.max = max;
    const differs = match?.equal === false;
    if (nan > 0) open.nan++;
    if (posInf + negInf > 0) open.inf++;
    if (differs) open.differing++;
    if (match) open.error = Math.max(open.error, Number(match.error));

    const gravity = nan > 0 ? 3 : differs ? 2 : posInf + negInf > 0 ? 1 : 0;
    const magnitude = Math.max(max ?? 0, -(min ?? 0));
    if (open.isOutdoneBy(gravity, magnitude)) {
      open.gravity = gravity;
      open.magnitude = magnitude;
      this.#leader = tensor;
      this.#leaderAt = at;
    }
    if (++this.#count % this.#width === 0) this.#close();
  }

  finish(): Chart {
    this.#close();
    const buckets = this.#closed.map((extremes) => extremes.toBucket());
    return { from: this.from, count: this.#count, width: this.#width, buckets };
  }

  #close(): void {
    if (!this.#leader) return;
    const { name, step, task, stats } = this.#leader;
    this.#open.pick = { at: this.#leaderAt, name, step, task, mean: stats.mean };
    this.#closed.push(this.#open);
    this.#open = new Extremes();
    this.#leader = undefined;
  }

  #halve(): void {
    this.#closed = this.#closed.flatMap((extremes, i, all) => (i % 2 === 0 ? extremes.absorb(all[i + 1]) : []));
    this.#width *= 2;
  }
}
