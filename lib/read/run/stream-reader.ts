// Cuts the frames that recovery finds into batches, and counts what is there and what is missing.
import { basename } from 'node:path';
import { AT } from '../../layout.js';
import type { Hole, StreamInfo } from '../dump.js';
import { type BatchContext, dropHole, type SharedMemory, StoredBatch } from './batch.js';
import { Heads } from './frames.js';
import { type FramePosition, type Frames, openSteps, recover, type SourcedHeads } from './recovery.js';
import type { StreamBytes } from './stream-bytes.js';
import { type StreamTotals, Tally } from './tally.js';

export class StreamReader {
  readonly #tally: Tally;
  #position = 0;
  /** Those that go before the next batch. */
  #holes: Hole[] = [];
  /** The first pieces of a tensor that goes on in the next frames. It belongs to the batch that has its last piece. */
  #carried: (FramePosition & { readonly heads: Heads }) | undefined;

  constructor(
    private readonly bytes: StreamBytes,
    private readonly stream: StreamInfo,
    private readonly ordinal: number,
    private readonly shared: SharedMemory | undefined,
  ) {
    this.#tally = new Tally(bytes.state, stream);
  }

  *read(verify: boolean, onEnd: (totals: StreamTotals) => void): Generator<StoredBatch> {
    const { bytes, stream } = this;
    if (bytes.state.condition === 'damaged') {
      const reason = `the state file of ${basename(bytes.folder)} is damaged or missing`;
      this.#holes.push({ kind: 'hole', cause: 'damaged', count: 0, reason, stream });
    }
    for (const found of recover(bytes, { verify, buffer: this.shared?.heads })) {
      if (found.kind === 'frames') yield* this.#addFrames(found, found.isSuspect);
      else if (found.kind === 'kept') yield* this.#add(found, true);
      else {
        this.#carried = undefined;
        this.#tally.addGap(found.cause);
        this.#holes.push({ kind: 'hole', cause: found.cause, count: null, reason: found.reason, stream });
      }
    }

    // The state's counts know nothing of held tensors, so the drops are counted before those are added.
    const { recorded, dropped } = this.#tally.totals();
    const open = openSteps(bytes, recorded);
    if (open) yield* this.#add(open, false);
    const lastDrops = dropped - this.#tally.dropped;
    if (lastDrops > 0) this.#holes.push(dropHole(stream, lastDrops, bytes.state.lastDropReason));
    yield* this.#add({ heads: Heads.NONE, source: bytes }, false);
    onEnd({ ...this.#tally.totals(), dropped });
  }

  *#addFrames(frames: Frames, isSuspect: boolean): Generator<StoredBatch> {
    const heads = this.#carried ? Heads.join([this.#carried.heads.bytes, frames.heads.bytes]) : frames.heads;
    const { start, indexOffset } = this.#carried ?? frames;
    const rest = yield* this.#add({ heads, source: this.bytes }, isSuspect, { start, indexOffset, bytes: this.bytes });
    const inFrames = frames.heads.bytes.length - rest.bytes.length;
    const restOffset = inFrames < 0 ? indexOffset : frames.indexOffset + inFrames;
    this.#carried =
      rest.bytes.length > 0 ? { heads: rest.copy(), start: rest.u64(AT.position), indexOffset: restOffset } : undefined;
  }

  /** Yields a batch unless it would be empty, and returns the heads of a last tensor that is not yet whole. */
  *#add(
    { heads, source }: SourcedHeads,
    isSuspect: boolean,
    from: BatchContext['from'] = heads,
  ): Generator<StoredBatch, Heads> {
    const { stream, ordinal } = this;
    const { dropped, nextSequence } = this.#tally;
    const [position, holes] = [this.#position, this.#holes];
    const context = { stream, ordinal, source, from, dropped, nextSequence, position, holes };
    const batch = new StoredBatch(heads, context, this.shared);
    if (batch.heads.bytes.length === 0 && this.#holes.length === 0) return heads;
    this.#position++;
    this.#holes = [];
    this.#tally.addBatch(batch);

    const damaged = isSuspect ? [...batch.offsets].filter((_, row) => !batch.tensor(row).verify()) : [];
    yield damaged.length > 0 ? new StoredBatch(batch.heads, { ...context, damaged }, this.shared) : batch;
    return heads.slice(batch.heads.bytes.length);
  }
}
