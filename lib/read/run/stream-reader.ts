import { basename } from 'node:path';
import { AT } from '../../layout.js';
import type { BatchInfo, Hole, StreamInfo } from '../dump.js';
import { type BatchContext, DAMAGED_TENSOR, dropHole, StoredBatch } from './batch.js';
import { type ByteSource, Heads } from './frames.js';
import { type FramePosition, readHeads, recover } from './recovery.js';
import type { StreamBytes } from './stream-bytes.js';
import { type StreamTotals, Tally } from './tally.js';

/** Heads that have been read, and where the first of them lies. */
type Placed = FramePosition & { readonly heads: Heads };

/** Reads one stream as batches: once from start to end, and after that any batch again by its position. */
export class StreamReader {
  /** The batches so far, each with the way to read it again. */
  readonly batches: (BatchInfo & { load(): StoredBatch })[] = [];
  readonly #tally: Tally;
  /** Those that go before the next batch. */
  #holes: Hole[] = [];

  constructor(
    private readonly bytes: StreamBytes,
    readonly stream: StreamInfo,
    private readonly ordinal: number,
  ) {
    this.#tally = new Tally(bytes.state, stream);
  }

  *read(verify: boolean): Generator<StoredBatch, StreamTotals> {
    const { bytes, stream } = this;
    if (bytes.state.condition === 'damaged')
      this.#addHole('damaged', 0, `the state file of ${basename(bytes.folder)} is damaged or missing`);

    /** A tensor whose pieces go on in the next frames. It belongs to the batch that has its last piece. */
    let unfinished: Placed | undefined;
    for (const found of recover(bytes, verify)) {
      if (found.kind === 'gap') {
        unfinished = undefined;
        this.#tally.addGap(found.cause);
        this.#addHole(found.cause, null, found.reason);
      } else if (found.kind === 'kept') {
        yield* this.#add(found.heads, found.source, true, heldBy(found.heads));
      } else {
        const heads = unfinished ? Heads.join([unfinished.heads.bytes, found.heads.bytes]) : found.heads;
        const { start, indexOffset } = unfinished ?? found;
        const rest = yield* this.#add(heads, bytes, found.isSuspect, storedAt(bytes, { start, indexOffset }));
        unfinished = rest.bytes.length === 0 ? undefined : { heads: rest, ...positionOf(rest, found, unfinished) };
      }
    }

    const totals = this.#tally.totals();
    const untold = totals.dropped - this.#tally.dropped;
    if (untold > 0) this.#holes.push(dropHole(stream, untold, bytes.state.lastDropReason));
    const none = Heads.join([]);
    yield* this.#add(none, bytes, false, heldBy(none));
    return totals;
  }

  #addHole(cause: Hole['cause'], count: number | null, reason: string): void {
    this.#holes.push({ kind: 'hole', cause, count, reason, stream: this.stream });
  }

  /** Yields a batch unless it would be empty, and returns the heads of a last tensor that is not yet whole. */
  *#add(heads: Heads, source: ByteSource, isSuspect: boolean, reread: Reread): Generator<StoredBatch, Heads> {
    const { stream, ordinal, batches } = this;
    const { dropped, nextSequence } = this.#tally;
    const context: BatchContext = { stream, ordinal, source, dropped, position: batches.length, holes: this.#holes };
    const whole = new StoredBatch(heads, context);
    const { length } = whole.heads.bytes;
    if (length === 0 && this.#holes.length === 0) return heads;
    this.#holes = [];
    this.#tally.addBatch(whole);

    const damaged = isSuspect ? [...whole.offsets].filter((_, row) => !whole.tensor(row).verify()) : [];
    const batch = damaged.length > 0 ? batchWithout(damaged, whole.heads, context) : whole;
    const firstSequence = batch.count > 0 ? batch.columns.sequences[0] : nextSequence;
    batches.push({ count: batch.count, firstSequence, load: loader(reread, length, damaged, context) });
    yield batch;
    return heads.slice(length);
  }
}

// These closures are made apart from the reading, so that they hold on to no batch.
type Reread = (length: number) => Heads;
const heldBy =
  (heads: Heads): Reread =>
  () =>
    heads;
const storedAt =
  (bytes: StreamBytes, from: FramePosition): Reread =>
  (length) =>
    readHeads(bytes, from, length);
const loader = (reread: Reread, length: number, damaged: readonly number[], context: BatchContext) => () =>
  batchWithout(damaged, reread(length), context);

function batchWithout(damaged: readonly number[], heads: Heads, context: BatchContext): StoredBatch {
  for (const at of damaged) heads.bytes[at + AT.kind] = DAMAGED_TENSOR;
  return new StoredBatch(heads, context);
}

/** Where the last heads that were read begin: within `found`, unless they go back to the `earlier` ones. */
function positionOf(rest: Heads, found: Placed, earlier: Placed | undefined): FramePosition {
  const offset = found.heads.bytes.length - rest.bytes.length;
  const indexOffset = offset < 0 && earlier ? earlier.indexOffset : found.indexOffset + offset;
  return { start: rest.u64(AT.position), indexOffset };
}
