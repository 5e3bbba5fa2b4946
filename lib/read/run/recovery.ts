// Finds the frames of a stream that can be trusted, and the gaps between them. They come from the index as far as that
// is sound, and then from the segments and the arena themselves.
import { existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { AT, HEADER_BYTES } from '../../layout.js';
import { storage } from '../../native/storage.js';
import type { HeldBytes } from './arena.js';
import { type ByteSource, Heads, MAX_HEAD_BYTES } from './frames.js';
import { heldSource, indexPath, type Span, type StreamBytes } from './stream-bytes.js';

/** How much of an index is read at once: some 1,000 tensors. */
export const INDEX_READ_BYTES = 2 ** 18;
/** A segment is read in smaller parts, since most of it is values that are skipped. */
const SEGMENT_READ_BYTES = 2 * MAX_HEAD_BYTES;

/** Where a frame lies. */
export interface FramePosition {
  /** In the stream. */
  readonly start: number;
  /** In its segment's index, or Infinity if it was not found there. */
  readonly indexOffset: number;
}

/** The heads of frames that follow one another with no gap. */
export interface Frames extends FramePosition {
  readonly heads: Heads;
  /** The position after the last frame. */
  readonly end: number;
}

/** The heads of some frames, and where their payloads can be read. */
export interface SourcedHeads {
  readonly heads: Heads;
  readonly source: ByteSource;
}

export type Recovered =
  /** With `isSuspect`, the values of its tensors must be checked before they are given out. */
  | (Frames & { readonly kind: 'frames'; readonly isSuspect: boolean })
  /** The frames that outlived eviction. They are in memory, and do not follow one another. */
  | (SourcedHeads & { readonly kind: 'kept' })
  | { readonly kind: 'gap'; readonly cause: 'overwritten' | 'damaged'; readonly reason: string };

const EVICTED: Recovered = { kind: 'gap', cause: 'overwritten', reason: 'keepLastBytes removed them' };

export interface RecoveryOptions {
  /** The index counts only as far as the segments agree with it and the values pass their checksums. */
  readonly verify?: boolean;
  /** The index is read into this, so that frames are valid only until the next are asked for. */
  readonly buffer?: Buffer;
}

export function* recover(bytes: StreamBytes, { verify, buffer }: RecoveryOptions): Generator<Recovered> {
  const { state, spans, arena } = bytes;
  // With no arena, the last block of a stream that died may end in zeros where a frame was to go on.
  let trustedEnd = verify || arena ? Infinity : state.stored;
  let position = state.evicts ? (spans[0]?.start ?? state.head) : 0;
  if (position > 0) yield* [EVICTED, ...keptBefore(bytes, position)];
  for (const span of spans) {
    for (const frames of framesOf(bytes, span, { verify, buffer })) {
      // Later tensors may go on from these frames, or share their values.
      if (verify && (frames.indexOffset === Infinity || frames.start !== position)) trustedEnd = -1;
      if (frames.start !== position) yield gap(bytes, position, frames.start, span);
      position = frames.end;
      yield { ...frames, kind: 'frames', isSuspect: frames.end > trustedEnd };
    }
  }
  if (position < state.head && !(state.isLocked && state.arenaBytes === 0)) yield gap(bytes, position, state.head);
}

/** Reads again `length` bytes of heads that `recover` has found. Empty if they have been evicted since. */
export function readHeads(bytes: StreamBytes, from: FramePosition, length: number): Heads {
  const found: Uint8Array[] = [];
  let [position, total] = [from.start, 0];
  for (const span of bytes.spans.filter(({ end }) => end > from.start)) {
    for (const { heads, start, end } of framesOf(bytes, span, span.start <= from.start ? { from } : {})) {
      if (start !== position) return Heads.NONE;
      found.push(heads.bytes);
      [position, total] = [end, total + heads.bytes.length];
      if (total >= length) return Heads.join(found).slice(0, length);
    }
  }
  return Heads.NONE;
}

function gap({ state, spans, folder }: StreamBytes, from: number, to: number, next?: Span): Recovered {
  const span = spans.findLast(({ start }) => start <= from);
  // Its segment was evicted before the reader came to it; or the arena, which starts anywhere, is all that is left.
  if (state.evicts && (span?.path ? !existsSync(span.path) : span === next)) return EVICTED;
  const reason = `bytes ${from} to ${to} of ${basename(folder)} are damaged or missing`;
  return { kind: 'gap', cause: 'damaged', reason };
}

/** The sound frames that lie back to back at the start of `file`, before a position. `end` is the offset after them. */
function inMemory(file: Heads, position: number): SourcedHeads & { end: number } {
  const frames: HeldBytes[] = [];
  const heads: Uint8Array[] = [];
  let at = 0;
  for (; file.isSound(at) && file.u64(at + AT.position) < position; at += file.frameBytes(at)) {
    frames.push({ start: file.u64(at + AT.position), bytes: file.bytes.subarray(at, at + file.frameBytes(at)) });
    heads.push(file.bytes.subarray(at, file.next(at)));
  }
  return { heads: Heads.join(heads), source: heldSource(frames), end: at };
}

function* keptBefore({ folder }: StreamBytes, position: number): Generator<Recovered> {
  const path = join(folder, 'kept');
  const file = new Heads(new Uint8Array(existsSync(path) ? readFileSync(path) : []));
  const { heads, source, end } = inMemory(file, position);
  yield { kind: 'kept', heads, source };
  if (end < file.bytes.length && !file.isSound(end))
    yield { kind: 'gap', cause: 'damaged', reason: `${path} is damaged` };
}

/** The frames of the steps that level `watch` was holding when the stream ended, as if it had recorded them last. */
export function openSteps({ folder, state }: StreamBytes, sequence: number): SourcedHeads | undefined {
  const path = join(folder, 'held');
  // While the stream is written, the file changes at every step.
  if (state.isLocked || !existsSync(path)) return undefined;
  const file = new Uint8Array(readFileSync(path));
  const frames = new Uint8Array(file.length);
  return inMemory(new Heads(frames.subarray(0, storage().recoverHeld(file, state.head, sequence, frames))), Infinity);
}

/** The sound frames of a span, from its start or from one of them on. */
export function* framesOf(
  bytes: StreamBytes,
  span: Span,
  options: RecoveryOptions & { readonly from?: FramePosition } = {},
): Generator<Frames> {
  let { start, indexOffset } = options.from ?? { start: span.start, indexOffset: 0 };
  while (span.path && indexOffset < Infinity && start < span.end) {
    const buffer = options.buffer ?? Buffer.allocUnsafeSlow(INDEX_READ_BYTES);
    const read = buffer.subarray(0, bytes.descriptors.read(indexPath(span.path), buffer, indexOffset));
    const range = Float64Array.of(start, span.end);
    const heads = new Heads(read.subarray(0, storage().followHeads(read, range)));
    const frames = { heads, start, end: range[0], indexOffset };
    if (frames.end === start || (options.verify && !isIntact(bytes, frames))) break;
    yield frames;
    start = frames.end;
    indexOffset += heads.bytes.length;
  }
  yield* searchFrames(bytes, start, span.end);
}

function isIntact(bytes: StreamBytes, { heads, start, end }: Frames): boolean {
  const found = bytes.locate(start, end - start);
  return found !== undefined && storage().framesAreIntact(heads.bytes, found.fd, found.offset);
}

/** Every frame states its own position, so after damage the next sound one can be told from the values around it. */
function* searchFrames(bytes: StreamBytes, from: number, to: number): Generator<Frames> {
  const buffer = new Uint8Array(SEGMENT_READ_BYTES);
  for (let position = from; position + HEADER_BYTES <= to; ) {
    const length = Math.min(bytes.read(position, buffer), to - position);
    if (length < HEADER_BYTES) return;
    const window = new Heads(buffer.subarray(0, length));
    const isFrame = (at: number): boolean =>
      window.u64(at + AT.position) === position + at &&
      window.isSound(at) &&
      position + at + window.frameBytes(at) <= to;
    // A head that starts before here is wholly in the window, if it is whole at all.
    const searchEnd = length === buffer.length ? length - MAX_HEAD_BYTES : length;

    let at = 0;
    while (at < searchEnd && !isFrame(at)) at += 8;
    const start = position + at;
    const found: Uint8Array[] = [];
    for (; at < searchEnd && isFrame(at); at += window.frameBytes(at)) {
      found.push(window.bytes.subarray(at, window.next(at)));
    }
    position += at;
    if (found.length > 0) yield { heads: new Heads(Buffer.concat(found)), start, end: position, indexOffset: Infinity };
  }
}
