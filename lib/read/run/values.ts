// Reads a tensor's values from the payloads of its frames, each checked against its checksum.
import { AT, KIND } from '../../layout.js';
import { checksum } from '../../native/kernels.js';
import { type ByteSource, type Heads, readHead } from './frames.js';

/** The payload of one frame. */
export interface Piece {
  readonly position: number;
  readonly bytes: number;
  readonly checksum: number;
}

export function pieceOf(heads: Heads, at: number): Piece {
  return {
    position: heads.u64(at + AT.position) + heads.u32(at + AT.headBytes),
    bytes: heads.u32(at + AT.payloadBytes),
    checksum: heads.u32(at + AT.payloadChecksum),
  };
}

/** The pieces of the tensor whose first frame is at `position`. Undefined if a frame is damaged. */
export function findPieces(source: ByteSource, position: number, byteLength: number): Piece[] | undefined {
  const pieces: Piece[] = [];
  for (let next = position, found = 0; found < byteLength; ) {
    const head = readHead(source, next);
    if (!head) return undefined;
    next += head.frameBytes(0);
    if (head.bytes[AT.kind] === KIND.pad) continue;
    if (head.bytes[AT.kind] !== (pieces.length === 0 ? KIND.tensor : KIND.piece)) return undefined;
    pieces.push(pieceOf(head, 0));
    found += head.u32(AT.payloadBytes);
  }
  return pieces;
}

const readPiece = (source: ByteSource, piece: Piece, target: Uint8Array): boolean =>
  source.read(piece.position, target) === piece.bytes && checksum(target) === piece.checksum;

/** The two pieces that were last needed in part, the latest first. Slices of a pair read the same ones again and again. */
const recent = [0, 1].map(() => ({ piece: undefined as Piece | undefined, buffer: new Uint8Array(0) }));

function wholePiece(source: ByteSource, piece: Piece): Uint8Array | undefined {
  if (recent[0].piece !== piece) recent.reverse();
  const [slot] = recent;
  if (slot.buffer.length < piece.bytes) slot.buffer = new Uint8Array(piece.bytes);
  const bytes = slot.buffer.subarray(0, piece.bytes);
  if (slot.piece !== piece) {
    slot.piece = undefined;
    if (!readPiece(source, piece, bytes)) return undefined;
    slot.piece = piece;
  }
  return bytes;
}

export const areSound = (source: ByteSource, pieces: readonly Piece[]): boolean =>
  pieces.every((piece) => wholePiece(source, piece) !== undefined);

/** Fills `target` from `byteOffset` on. False if a piece is damaged. */
export function readValues(
  source: ByteSource,
  pieces: readonly Piece[],
  target: Uint8Array,
  byteOffset: number,
): boolean {
  // Where the piece starts, counted from the start of the target.
  let start = -byteOffset;
  for (const piece of pieces) {
    const end = start + piece.bytes;
    if (start >= target.length) break;
    if (start >= 0 && end <= target.length) {
      if (!readPiece(source, piece, target.subarray(start, end))) return false;
    } else if (end > 0) {
      const bytes = wholePiece(source, piece);
      if (!bytes) return false;
      target.set(bytes.subarray(Math.max(0, -start), target.length - start), Math.max(0, start));
    }
    start = end;
  }
  return true;
}
