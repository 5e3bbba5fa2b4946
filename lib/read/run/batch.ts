import { AT, DROP_REASONS, END_FLAG, KIND } from '../../layout.js';
import { storage } from '../../native/storage.js';
import type { Batch, Columns, DumpEvent, Hole, StreamInfo, TimedEvent } from '../dump.js';
import { type ByteSource, Heads, LABEL } from './frames.js';
import { type FramePosition, INDEX_READ_BYTES, readHeads } from './recovery.js';
import type { StreamBytes } from './stream-bytes.js';
import { StoredTask } from './task.js';
import { StoredTensor } from './tensor.js';

const WHY_DROPPED: Record<(typeof DROP_REASONS)[number], string> = {
  none: 'the program ended before they were stored',
  bufferFull: 'the buffer was full',
  maxBytes: 'the dump had reached maxBytes',
  freeSpace: 'the disk was almost full',
  failure: 'the dump could not be written',
};

export function dropHole(stream: StreamInfo, count: number, code: number): Hole {
  const reason = WHY_DROPPED[DROP_REASONS[code]] ?? 'an unknown cause';
  return { kind: 'hole', cause: 'dropped', count, reason, stream };
}

/** No frame is stored with this kind. In memory it replaces that of a tensor whose values failed their checksum. */
const DAMAGED_TENSOR = 255;

/** What a batch needs to know beside its heads. */
export interface BatchContext {
  readonly stream: StreamInfo;
  /** Tells the stream from the run's others. */
  readonly ordinal: number;
  readonly source: ByteSource;
  /** Where its heads can be found again: in the stream's files, or in memory. */
  readonly from: (FramePosition & { readonly bytes: StreamBytes }) | Heads;
  readonly position: number;
  readonly nextSequence: number;
  /** The offsets of the tensors whose values failed their checksum. */
  readonly damaged?: readonly number[];
  /** The holes just before its first frame. */
  readonly holes: readonly Hole[];
  /** How many tensors the stream had dropped before it. A Drop frame has the total so far. */
  readonly dropped: number;
}

/** Room for the columns of a batch with this many bytes of heads. */
function newColumns(headBytes: number) {
  const rows = Math.ceil(headBytes / AT.tensorLabel);
  const doubles = () => new Float64Array(rows);
  const [sequences, steps, series, min, max] = [doubles(), doubles(), doubles(), doubles(), doubles()];
  const columns = { sequences, steps, series, min, max, models: new Uint32Array(rows), traits: new Uint8Array(rows) };
  return { columns, offsets: new Uint32Array(rows), highlights: new Uint32Array(Math.ceil(headBytes / AT.eventLabel)) };
}

/** What the batches of one pass take turns to use. New memory for each would double the time of a scan. */
export class SharedMemory {
  readonly heads = Buffer.allocUnsafeSlow(INDEX_READ_BYTES);
  readonly columns = newColumns(INDEX_READ_BYTES);
}

/** The function holds on to the context alone, so that the batch can be freed. */
function reloader(context: BatchContext, length: number): () => StoredBatch {
  const { from } = context;
  return () => new StoredBatch(from instanceof Heads ? from : readHeads(from.bytes, from, length), context);
}

/** Heads of one stream, as columns and as events. */
export class StoredBatch implements Batch {
  readonly stream: StreamInfo;
  readonly rank: number;
  readonly position: number;
  readonly count: number;
  readonly firstSequence: number;
  readonly guardedFrom: number | undefined;
  readonly reload: () => StoredBatch;
  readonly columns: Columns;
  readonly highlights: TimedEvent[];
  /** Without those of a last tensor whose pieces go on in the next batch. */
  readonly heads: Heads;
  /** Where the head of each row lies. */
  readonly offsets: Uint32Array;
  /** How many tensors the stream has dropped by its end. */
  dropped: number;
  readonly #context: BatchContext;
  readonly #isShared: boolean;
  readonly #highlightAt = new Map<number, TimedEvent>();

  constructor(heads: Heads, context: BatchContext, shared?: SharedMemory) {
    for (const at of context.damaged ?? []) heads.bytes[at + AT.kind] = DAMAGED_TENSOR;
    const { columns, offsets, highlights } =
      shared && heads.bytes.length <= INDEX_READ_BYTES ? shared.columns : newColumns(heads.bytes.length);
    const counts = new Float64Array(5);
    storage().fillColumns(heads.bytes, context.ordinal, { ...columns, offsets, highlights }, counts);
    const [rows, highlightCount, bytes, guards, oldestGuarded] = counts;
    this.#isShared = shared !== undefined;
    this.#context = context;
    this.stream = context.stream;
    this.rank = context.stream.rank;
    this.position = context.position;
    this.dropped = context.dropped;
    this.heads = heads.slice(0, bytes);
    this.count = rows;
    this.firstSequence = this.count > 0 ? columns.sequences[0] : context.nextSequence;
    // Format 1 marks no guards, so one may be anywhere.
    if (context.stream.format === 1) this.guardedFrom = 0;
    else if (guards > 0) this.guardedFrom = Math.min(oldestGuarded, this.firstSequence);
    this.reload = reloader(context, bytes);
    this.offsets = offsets.subarray(0, rows);
    this.columns = columns;
    let row = 0;
    for (const at of highlights.subarray(0, highlightCount)) {
      while (this.offsets[row] < at) row++;
      const event = this.#decode(at);
      if (event) this.#highlightAt.set(at, this.#entry(event, row, at));
    }
    this.highlights = [...this.#leadingHoles(), ...this.#highlightAt.values()];
  }

  tensor(row: number): StoredTensor {
    const [heads, at] = this.#lasting(this.offsets[row], this.offsets[row + 1]);
    return new StoredTensor(this.#context, heads, at, this.columns.series[row]);
  }

  entries(): TimedEvent[] {
    const { heads, offsets } = this;
    const entries = this.#leadingHoles();
    for (let at = 0, row = 0; at < heads.bytes.length; at = heads.next(at)) {
      const kind = heads.bytes[at + AT.kind];
      const isTask = kind === KIND.begin || kind === KIND.end;
      const event =
        at === offsets[row] ? this.tensor(row) : isTask ? this.#decode(at) : this.#highlightAt.get(at)?.event;
      if (event) entries.push(this.#entry(event, row, at));
      if (at === offsets[row]) row++;
    }
    return entries;
  }

  /** Heads that outlast the batch, and where the one at `from` lies among them. */
  #lasting(from: number, to?: number): [Heads, number] {
    return this.#isShared ? [this.heads.slice(from, to).copy(), 0] : [this.heads, from];
  }

  #leadingHoles(): TimedEvent[] {
    return this.#context.holes.map((event) => ({ event, row: 0, time: 0 }));
  }

  #entry(event: DumpEvent, row: number, at: number): TimedEvent {
    return { event, row, time: this.heads.u64(at + AT.time) };
  }

  /** The event of a frame that is no row. */
  #decode(at: number): DumpEvent | undefined {
    const { heads, stream } = this;
    const value = heads.u64(at + AT.value);
    const detail = heads.u32(at + AT.detail);
    const text = () => heads.string(at + AT.eventLabel, LABEL.text);
    switch (heads.bytes[at + AT.kind]) {
      case KIND.begin:
        return new StoredTask(stream, ...this.#lasting(at, heads.next(at)));
      case KIND.end: {
        const error = detail & END_FLAG.failed ? text() : null;
        return { kind: 'end', id: value, stream, error, lacksOutputs: (detail & END_FLAG.lacksOutputs) !== 0 };
      }
      case KIND.drop: {
        const count = value - this.dropped;
        this.dropped = value;
        return count > 0 ? dropHole(stream, count, detail) : undefined;
      }
      case KIND.skip:
        return { kind: 'hole', cause: 'skipped', count: value, reason: text(), stream };
      case KIND.filter:
        return { kind: 'hole', cause: 'filtered', count: null, reason: text(), stream };
      case KIND.note:
        return { kind: 'note', message: text(), stream };
      case KIND.disagreement:
        return { ...JSON.parse(text()), kind: 'disagreement', stream };
      case KIND.source:
        return { ...JSON.parse(text()), kind: 'source', stream };
      case KIND.backend:
        return { ...JSON.parse(text()), kind: 'backend', stream };
      case DAMAGED_TENSOR: {
        const name = JSON.stringify(heads.string(at + AT.tensorLabel, LABEL.name));
        const reason = `the values of ${name} in step ${heads.u32(at + AT.step)} fail their checksum`;
        return { kind: 'hole', cause: 'damaged', count: 1, reason, stream };
      }
      default:
        return undefined;
    }
  }
}
