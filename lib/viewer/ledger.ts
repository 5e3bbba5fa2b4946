import { TensorDumpError } from '../errors.js';
import { formatCount } from '../format.js';
import { TRAIT } from '../layout.js';
import type { DumpTensor, StreamInfo } from '../read/dump.js';
import { lastAtMost } from '../sorted.js';
import type { Match, Ref } from './protocol.js';
import { type Columns, joinColumns, type Survey } from './survey.js';

export interface Placed {
  readonly tensor: DumpTensor;
  readonly at: number;
}

/** Tensors that can be read without reading those before them. */
interface Block {
  readonly from: number;
  readonly to: number;
  readonly stream: StreamInfo | null;
  readonly position: number;
  /** Where its stream starts and ends. */
  readonly bounds: readonly [number, number];
}

/**
 * A dump's tensors by their places, one stream after another. It holds a few numbers for each, and reads the rest from
 * the dump's index when it is asked for.
 */
export class Ledger {
  readonly count: number;
  readonly columns: Columns;
  /** Filled when the dump is compared with another. */
  readonly matches = new Map<number, Match>();
  readonly #survey: Survey;
  readonly #blocks: Block[] = [];
  /** The block that was last read. */
  #recent = { from: 0, tensors: [] as DumpTensor[] };

  constructor(survey: Survey) {
    this.#survey = survey;
    const streams = survey.take();
    let from = 0;
    for (const batches of streams) {
      const bounds = [from, batches.reduce((end, { count }) => end + count, from)] as const;
      for (const { stream, position, count } of batches) {
        this.#blocks.push({ from, to: from + count, stream, position, bounds });
        from += count;
      }
    }
    this.count = from;
    this.columns = joinColumns(streams.flat(), this.count);
  }

  number(at: number, column: keyof Columns): number {
    return this.columns[column][at];
  }

  matchAt(at: number): Match | undefined {
    return this.matches.get(at);
  }

  /** The places at which a column holds a value. */
  where(column: keyof Columns, value: number): number[] {
    const numbers = this.columns[column].subarray(0, this.count);
    const places: number[] = [];
    for (let at = numbers.indexOf(value); at >= 0; at = numbers.indexOf(value, at + 1)) places.push(at);
    return places;
  }

  /**
   * The places of a tensor's series. Where that has several tensors in a step, those whose turn in their step is the
   * same as its own, unless all are in one step.
   */
  overTheSteps(at: number): number[] {
    const series = this.where('series', this.number(at, 'series'));
    let turn = 0;
    const turns = series.map((place, i) => {
      turn = i > 0 && this.number(place, 'steps') === this.number(series[i - 1], 'steps') ? turn + 1 : 0;
      return turn;
    });
    const own = turns[series.indexOf(at)];
    return turn === series.length - 1 ? series : series.filter((_, i) => turns[i] === own);
  }

  isFinite(at: number): boolean {
    return (this.columns.traits[at] & (TRAIT.nan | TRAIT.inf)) === 0;
  }

  /** Undefined past the end, or if a running dump has since let it go. */
  get(at: number): DumpTensor | undefined {
    if (!(at >= 0 && at < this.count)) return undefined;
    if (at < this.#recent.from || at >= this.#recent.from + this.#recent.tensors.length) {
      const block = this.#blockOf(at);
      this.#recent = { from: block.from, tensors: this.#read(block) };
    }
    return this.#recent.tensors[at - this.#recent.from];
  }

  /** The place of a tensor, given that of another in its stream. Out of range if it is not there. */
  placeOf({ sequence }: DumpTensor, near: number): number {
    const [first, end] = this.#blockOf(near).bounds;
    const sequenceAt = (at: number) => this.get(at)?.sequence ?? -1;
    // Only eviction and damage leave gaps.
    const guess = near + sequence - sequenceAt(near);
    if (guess >= first && guess < end && sequenceAt(guess) === sequence) return guess;
    const found = first + lastAtMost(end - first, (at) => sequenceAt(first + at), sequence);
    return found >= first && sequenceAt(found) === sequence ? found : -1;
  }

  find({ at, name, step }: Ref): Placed {
    const fits = (place: number) => {
      const tensor = this.get(place);
      return tensor && (step === undefined || tensor.step === step) && (name === undefined || tensor.name === name);
    };
    let nearest = fits(at) ? at : Infinity;
    for (let place = 0; name !== undefined && nearest !== at && place < this.count; place++) {
      if (step !== undefined && this.number(place, 'steps') !== (step ?? -1)) continue;
      if (Math.abs(place - at) < Math.abs(nearest - at) && fits(place)) nearest = place;
    }
    const tensor = this.get(nearest);
    if (tensor) return { tensor, at: nearest };
    const wanted = name === undefined ? `number ${formatCount(at)}` : JSON.stringify(name);
    const when = typeof step === 'number' ? ` at step ${step}` : '';
    throw new TensorDumpError('NOT_FOUND', `the dump has no tensor ${wanted}${when}`);
  }

  /** Turns a position in `tensors()`, which merges the streams by time, into a place. Undefined for one that came later. */
  translator(): (position: number) => number | undefined {
    const starts = this.#blocks.filter(({ from, bounds }) => from === bounds[0]);
    if (starts.length <= 1 && this.#survey.dump.streams.length <= 1) return (at) => (at < this.count ? at : undefined);
    const cursors = new Map(starts.map(({ stream, bounds: [next, end] }) => [stream, { next, end }]));
    // Not `Int32Array.from`, which would hold every tensor before it maps the first.
    const places = Array.from(this.#survey.dump.tensors(), ({ stream }) => {
      const cursor = cursors.get(stream);
      return cursor && cursor.next < cursor.end ? cursor.next++ : -1;
    });
    return (position) => (places[position] >= 0 ? places[position] : undefined);
  }

  #blockOf(at: number): Block {
    return this.#blocks.find(({ to }) => at < to) as Block;
  }

  #read({ stream, position }: Block): DumpTensor[] {
    const batch = this.#survey.reader.seek(stream, position);
    return Array.from({ length: batch.count }, (_, row) => batch.tensor(row));
  }
}
