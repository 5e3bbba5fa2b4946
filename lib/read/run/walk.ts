// Finds the sound frames of a span: from its index as far as that can be trusted, and then from the bytes themselves.

import { AT, HEADER_BYTES } from '../../layout.js';
import { storage } from '../../native/storage.js';
import { Heads, MAX_HEAD_BYTES } from './frames.js';
import { indexPath, type Span, type StreamBytes } from './stream-bytes.js';

/** Small enough that a tensor which is kept does not pin much else, and that the allocator reuses the memory. */
const BATCH_BYTES = 2 * MAX_HEAD_BYTES;

/** The heads of frames that follow one another with no gap, and that lie wholly inside their span. */
export interface Batch {
  readonly heads: Heads;
  /** The positions of the first frame, and after the last. */
  readonly start: number;
  readonly end: number;
  readonly isFromIndex: boolean;
  /** Where the heads lie in the index, or Infinity. */
  readonly indexOffset: number;
}

/** The start of a batch, at which a later walk can take up. */
export type Resume = Pick<Batch, 'start' | 'indexOffset'>;

export interface WalkOptions {
  /** `verified`: only as far as the segment agrees with it, and the values pass their checksums. */
  readonly index: 'trusted' | 'verified' | 'unused';
  readonly resume?: Resume;
  /** The index is read into this, and a batch is then valid only until the next. */
  readonly buffer?: Buffer;
}

export function* walk(stream: StreamBytes, span: Span, options: WalkOptions): Generator<Batch> {
  const { index, resume } = options;
  const from = resume && resume.start > span.start ? resume : { start: span.start, indexOffset: 0 };
  const path = index !== 'unused' && span.path && from.indexOffset < Infinity && indexPath(span.path);
  yield* walkFrames(stream, span, path ? yield* walkIndex(stream, span, path, from, options) : from.start);
}

/** Returns the position that it got to. */
function* walkIndex(
  stream: StreamBytes,
  span: Span,
  path: string,
  from: Resume,
  options: WalkOptions,
): Generator<Batch, number> {
  const stretch = Float64Array.of(from.start, span.end);
  for (let indexOffset = from.indexOffset; ; ) {
    const buffer = options.buffer ?? Buffer.allocUnsafeSlow(BATCH_BYTES);
    const read = buffer.subarray(0, stream.descriptors.read(path, buffer, indexOffset));
    const start = stretch[0];
    const heads = new Heads(read.subarray(0, storage().followHeads(read, stretch)));
    const batch = { heads, start, end: stretch[0], isFromIndex: true, indexOffset };
    if (batch.end === start || (options.index === 'verified' && !isIntact(stream, batch))) return start;
    yield batch;
    indexOffset += heads.bytes.length;
  }
}

function isIntact(stream: StreamBytes, { heads, start, end }: Batch): boolean {
  const place = stream.locate(start, end - start);
  return place !== undefined && storage().framesAreIntact(heads.bytes, place.fd, place.offset);
}

function* walkFrames(stream: StreamBytes, span: Span, from: number): Generator<Batch> {
  if (from + HEADER_BYTES > span.end) return;
  const buffer = new Uint8Array(BATCH_BYTES);
  for (let position = from; position + HEADER_BYTES <= span.end; ) {
    const length = Math.min(stream.read(position, buffer), span.end - position);
    if (length < HEADER_BYTES) return;
    const window = new Heads(buffer.subarray(0, length));
    const isFrame = (at: number): boolean =>
      window.u64(at + AT.position) === position + at &&
      window.isSound(at) &&
      position + at + window.frameBytes(at) <= span.end;
    // A head that starts before here is wholly in the window, if it is whole at all.
    const searchEnd = length === buffer.length ? length - MAX_HEAD_BYTES : length;

    // Every frame states its own position, so after damage the next sound one can be told from the values around it.
    let first = 0;
    while (first < searchEnd && !isFrame(first)) first += 8;
    const found: Uint8Array[] = [];
    let at = first;
    for (; at < searchEnd && isFrame(at); at += window.frameBytes(at)) {
      found.push(window.bytes.subarray(at, at + window.u32(at + AT.headBytes)));
    }
    if (found.length > 0) {
      yield {
        heads: new Heads(Buffer.concat(found)),
        start: position + first,
        end: position + at,
        isFromIndex: false,
        indexOffset: Infinity,
      };
    }
    position += at;
  }
}
