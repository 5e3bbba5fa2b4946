import { addon } from './addon.js';

/** Frames must start at a multiple of 8 in their buffer. */
interface Storage {
  /** Whether a whole head with a right checksum starts at `at`. */
  isSound(heads: Uint8Array, at: number): boolean;
  /** `range` holds a position, which it moves on, and an end. native/format/frame.h has the rest. */
  followHeads(heads: Uint8Array, range: Float64Array): number;
  /** See native/format/columns.h. `counts` gets its ColumnCounts. */
  fillColumns(heads: Uint8Array, ordinal: number, columns: Record<string, ArrayBufferView>, counts: Float64Array): void;
  /** Gives the frames of a copied arena, which start at `position`, their statistics and checksums. */
  sealFrames(frames: Uint8Array, position: number): void;
  /** Puts the frames of a `held` file in order, as if recorded at `position`. Gives their length. */
  recoverHeld(file: Uint8Array, position: number, sequence: number, out: Uint8Array): number;
  /** This and the next are in native/parallel/scan.h. */
  framesAreIntact(heads: Uint8Array, fd: number, offset: number): boolean;
  /** False if the values could not be read. */
  statisticsOfFile(dtype: number, fd: number, offset: number, bytes: number, out: Float64Array): boolean;
  /** Whether a collector holds this file's lock. */
  isLocked(fd: number): boolean;
  /** False where this file may be shared with a machine whose locks do not show here. */
  showsLocks(fd: number): boolean;
}

export const storage = (): Storage => addon<Storage>();
