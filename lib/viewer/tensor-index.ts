import { TensorDumpError } from '../errors.js';
import { formatCount } from '../format.js';
import { TRAIT } from '../layout.js';
import type { Batch, Dump, DumpTensor, Reader, StreamInfo } from '../read/dump.js';
import { lastAtMost } from '../sorted.js';
import type { Match, Ref } from './protocol.js';

type Columns = Omit<Batch['columns'], 'models'>;

/** A batch without its tensors, which can be read again. */
export type BatchColumns = Pick<Batch, 'stream' | 'position' | 'count' | 'columns'>;

export function columnsOf({ stream, position, count, columns, unreadable }: Batch): BatchColumns {
  if (unreadable?.length) throw unreadable[0];
  const copies = Object.entries(columns).map(([name, column]) => [name, column.slice(0, count)]);
  return { stream, position, count, columns: Object.fromEntries(copies) };
}

/**
 * A dump's tensors numbered from 0, one stream after another. It holds a few numbers for each tensor, and reads the rest
 * from the dump when it is asked for.
 */
export class TensorIndex {
  readonly count: number;
  readonly columns: Columns;
  /** Filled when the dump is compared with another. */
  readonly matches = new Map<number, Match>();
  /** Each with the index of its first tensor. */
  readonly #batches: { first: number; stream: StreamInfo | null; position: number }[] = [];
  readonly #ranges = new Map<StreamInfo | null, { first: number; end: number }>();
  #lastRead: { first: number; batch: Batch } | undefined;

  /** `batches` are given if the reader's one pass has already been made. */
  constructor(
    private readonly dump: Dump,
    private readonly reader: Reader = dump.reader(),
    batches: readonly BatchColumns[] = Array.from(reader.batches(), columnsOf),
  ) {
    this.count = batches.reduce((sum, { count }) => sum + count, 0);
    const [sequences, steps, series, min, max] = Array.from({ length: 5 }, () => new Float64Array(this.count));
    this.columns = { sequences, steps, series, min, max, traits: new Uint8Array(this.count) };
    const order = new Map<StreamInfo | null, number>(dump.streams.map((stream, i) => [stream, i]));
    const sorted = batches.toSorted((a, b) => (order.get(a.stream) ?? 0) - (order.get(b.stream) ?? 0));
    let first = 0;
    for (const { stream, position, count, columns } of sorted.filter((batch) => batch.count > 0)) {
      for (const name of Object.keys(this.columns) as (keyof Columns)[])
        this.columns[name].set(columns[name].subarray(0, count), first);
      this.#batches.push({ first, stream, position });
      this.#ranges.set(stream, { first: this.#ranges.get(stream)?.first ?? first, end: first + count });
      first += count;
    }
  }

  number(at: number, column: keyof Columns): number {
    return this.columns[column][at];
  }

  /** The indexes at which a column holds a value. */
  where(column: keyof Columns, value: number): number[] {
    const numbers = this.columns[column];
    const indexes: number[] = [];
    for (let at = numbers.indexOf(value); at >= 0; at = numbers.indexOf(value, at + 1)) indexes.push(at);
    return indexes;
  }

  /**
   * The indexes of the same tensor in other steps. If a step has several of its name, as in a loop, the third of one step
   * goes with the third of the others. If all are in one step, it is all of them.
   */
  overTheSteps(at: number): number[] {
    const series = this.where('series', this.number(at, 'series'));
    let turn = 0;
    const turns = series.map((other, i) => {
      turn = i > 0 && this.number(other, 'steps') === this.number(series[i - 1], 'steps') ? turn + 1 : 0;
      return turn;
    });
    const own = turns[series.indexOf(at)];
    return turn === series.length - 1 ? series : series.filter((_, i) => turns[i] === own);
  }

  isFinite(at: number): boolean {
    return (this.columns.traits[at] & (TRAIT.nan | TRAIT.inf)) === 0;
  }

  /** Undefined past the end, or if a running dump has since evicted it. */
  get(at: number): DumpTensor | undefined {
    if (!(at >= 0 && at < this.count)) return undefined;
    const batches = this.#batches;
    const { first, stream, position } = batches[lastAtMost(batches.length, (i) => batches[i].first, at)];
    if (this.#lastRead?.first !== first) this.#lastRead = { first, batch: this.reader.seek(stream, position) };
    const { batch } = this.#lastRead;
    return at - first < batch.count ? batch.tensor(at - first) : undefined;
  }

  /** -1 if it is not there. */
  indexOf({ stream, sequence }: DumpTensor): number {
    const { first, end } = this.#ranges.get(stream) ?? { first: 0, end: 0 };
    const sequences = this.columns.sequences.subarray(first, end);
    const row = lastAtMost(sequences.length, (i) => sequences[i], sequence);
    return sequences[row] === sequence ? first + row : -1;
  }

  find({ at, name, step }: Ref): { tensor: DumpTensor; at: number } {
    const fits = (other: number) => {
      const tensor = this.get(other);
      return tensor && (step === undefined || tensor.step === step) && (name === undefined || tensor.name === name);
    };
    let nearest = fits(at) ? at : Infinity;
    for (let other = 0; name !== undefined && nearest !== at && other < this.count; other++) {
      if (step !== undefined && this.number(other, 'steps') !== (step ?? -1)) continue;
      if (Math.abs(other - at) < Math.abs(nearest - at) && fits(other)) nearest = other;
    }
    const tensor = this.get(nearest);
    if (tensor) return { tensor, at: nearest };
    const wanted = name === undefined ? `number ${formatCount(at)}` : JSON.stringify(name);
    const when = typeof step === 'number' ? ` at step ${step}` : '';
    throw new TensorDumpError('NOT_FOUND', `the dump has no tensor ${wanted}${when}`);
  }

  /**
   * Makes a function that turns a position in `dump.tensors()`, which merges the streams by time, into an index. It gives
   * undefined for a tensor that a running dump has gained since.
   */
  byPosition(): (position: number) => number | undefined {
    if (this.dump.streams.length <= 1) return (position) => (position < this.count ? position : undefined);
    const indexes = Array.from(this.dump.tensors(), (tensor) => this.indexOf(tensor));
    return (position) => (indexes[position] >= 0 ? indexes[position] : undefined);
  }
}
