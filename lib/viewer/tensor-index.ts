import { TensorDumpError } from '../errors.js';
import { formatCount } from '../format.js';
import { TRAIT } from '../layout.js';
import type { Batch, Dump, DumpTensor, Reader, StreamInfo } from '../read/dump.js';
import { lastAtMost } from '../sorted.js';
import type { NamedRef, Ref } from './protocol.js';

type IndexColumns = Omit<Batch['columns'], 'models'>;

/** A batch without its tensors, which can be read again. */
export type BatchColumns = Pick<Batch, 'stream' | 'position' | 'count' | 'columns'>;

export function columnsOf({ stream, position, count, columns, unreadable }: Batch): BatchColumns {
  if (unreadable?.length) throw unreadable[0];
  const copies = Object.entries(columns).map(([name, column]) => [name, column.slice(0, count)]);
  return { stream, position, count, columns: Object.fromEntries(copies) };
}

/**
 * A dump's tensors by number, one stream after another. It holds a few numbers for each tensor, and reads the rest from
 * the dump when it is asked for.
 */
export class TensorIndex {
  readonly count: number;
  /** The number of its first tensor, and the one after its last. */
  readonly first: number;
  readonly end: number;
  readonly #side: Ref['side'];
  /** A tensor's row is its number less `first`. */
  readonly columns: IndexColumns;
  /** Each with the number of its first tensor. */
  readonly #batches: { first: number; stream: StreamInfo | null; position: number }[] = [];
  readonly #ranges = new Map<StreamInfo | null, { first: number; end: number }>();
  #lastRead: { first: number; batch: Batch } | undefined;

  /** `batches` are those of the reader's one pass. B's numbers come `after` A's. */
  constructor(
    private readonly dump: Dump,
    private readonly reader: Reader,
    batches: readonly BatchColumns[],
    after?: TensorIndex,
  ) {
    this.count = batches.reduce((sum, { count }) => sum + count, 0);
    this.first = after?.end ?? 0;
    this.end = this.first + this.count;
    this.#side = after && 'b';
    const [sequences, steps, series, min, max] = Array.from({ length: 5 }, () => new Float64Array(this.count));
    this.columns = { sequences, steps, series, min, max, traits: new Uint8Array(this.count) };
    const order = new Map<StreamInfo | null, number>(dump.streams.map((stream, i) => [stream, i]));
    const sorted = batches.toSorted((a, b) => (order.get(a.stream) ?? 0) - (order.get(b.stream) ?? 0));
    let first = this.first;
    for (const { stream, position, count, columns } of sorted.filter((batch) => batch.count > 0)) {
      for (const name of Object.keys(this.columns) as (keyof IndexColumns)[])
        this.columns[name].set(columns[name].subarray(0, count), first - this.first);
      this.#batches.push({ first, stream, position });
      this.#ranges.set(stream, { first: this.#ranges.get(stream)?.first ?? first, end: first + count });
      first += count;
    }
  }

  number(at: number, column: keyof IndexColumns): number {
    return this.columns[column][at - this.first];
  }

  /** The tensors for which a column holds a value. */
  where(column: keyof IndexColumns, value: number): number[] {
    const numbers = this.columns[column];
    const found: number[] = [];
    for (let row = numbers.indexOf(value); row >= 0; row = numbers.indexOf(value, row + 1))
      found.push(this.first + row);
    return found;
  }

  /**
   * The same tensor in all steps. If a step has several of its name, as in a loop, the third of one step goes with the
   * third of the others. If all are in one step, it is all of them.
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
    return (this.columns.traits[at - this.first] & (TRAIT.nan | TRAIT.inf)) === 0;
  }

  /** Undefined past the end, or if a running dump has since evicted it. */
  get(at: number): DumpTensor | undefined {
    if (!(at >= this.first && at < this.end)) return undefined;
    const { first, stream, position } = this.#batchOf(at);
    if (this.#lastRead?.first !== first) this.#lastRead = { first, batch: this.reader.seek(stream, position) };
    const { batch } = this.#lastRead;
    return at - first < batch.count ? batch.tensor(at - first) : undefined;
  }

  /** -1 if it is not there. */
  indexOf({ stream, sequence }: Pick<DumpTensor, 'stream' | 'sequence'>): number {
    const { first, end } = this.#ranges.get(stream) ?? { first: 0, end: 0 };
    const at = first + lastAtMost(end - first, (i) => this.number(first + i, 'sequences'), sequence);
    return at >= first && this.number(at, 'sequences') === sequence ? at : -1;
  }

  /** It reads nothing. */
  refTo(at: number): Ref & { step: number | null } {
    const { stream } = this.#batchOf(at);
    const step = this.number(at, 'steps');
    const id = stream ? `${stream.id}:${this.number(at, 'sequences')}` : undefined;
    return { at, step: step < 0 ? null : step, id, side: this.#side };
  }

  /** For a tensor of a run. */
  namedRefTo(tensor: DumpTensor): NamedRef | undefined {
    const at = this.indexOf(tensor);
    return at < 0 ? undefined : { ...this.refTo(at), name: tensor.name };
  }

  find(ref: Ref): { tensor: DumpTensor; at: number } {
    const [, streamId, sequence] = /^(.*):(\d+)$/.exec(ref.id ?? '') ?? [];
    const stream = this.dump.streams.find(({ id }) => id === streamId);
    const at = stream ? this.indexOf({ stream, sequence: Number(sequence) }) : this.#nearest(ref);
    const tensor = this.get(at);
    if (tensor) return { tensor, at };
    const wanted = ref.name === undefined ? `number ${formatCount(ref.at)}` : JSON.stringify(ref.name);
    const what = `tensor ${wanted}${typeof ref.step === 'number' ? ` at step ${ref.step}` : ''}`;
    // One that is in the index was evicted after that was made.
    const isEvicted = stream && (at >= 0 || this.dump.summary().overwritten > 0);
    const reason = `The ${what} was evicted: this dump keeps only the last of what is recorded.`;
    throw new TensorDumpError('NOT_FOUND', isEvicted ? reason : `the dump has no ${what}`);
  }

  /**
   * Makes a function that turns a position in `dump.tensors()`, which merges the streams by time, into a number. It gives
   * undefined for a tensor that a running dump has gained since.
   */
  byPosition(): (position: number) => number | undefined {
    if (this.dump.streams.length <= 1) return (position) => (position < this.count ? this.first + position : undefined);
    const indexes = Array.from(this.dump.tensors(), (tensor) => this.indexOf(tensor));
    return (position) => (indexes[position] >= 0 ? indexes[position] : undefined);
  }

  #batchOf(at: number) {
    const batches = this.#batches;
    return batches[lastAtMost(batches.length, (i) => batches[i].first, at)];
  }

  #nearest({ at, name, step }: Ref): number {
    const fits = (other: number) => {
      const tensor = this.get(other);
      return tensor && (step === undefined || tensor.step === step) && (name === undefined || tensor.name === name);
    };
    let nearest = fits(at) ? at : Infinity;
    for (let other = this.first; name !== undefined && nearest !== at && other < this.end; other++) {
      if (step !== undefined && this.number(other, 'steps') !== (step ?? -1)) continue;
      if (Math.abs(other - at) < Math.abs(nearest - at) && fits(other)) nearest = other;
    }
    return nearest;
  }
}
