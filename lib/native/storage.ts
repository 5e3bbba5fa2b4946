import { addon } from './addon.js';

/** Frames must start at a multiple of 8 in their buffer. */
interface Storage {
  /** The length of the run of whole heads, with right checksums, that `heads` starts with. */
  verifiedHeads(heads: Uint8Array): number;
  /** Gives the frames of a copied arena, which start at `position`, their statistics and checksums. */
  sealFrames(frames: Uint8Array, position: number): void;
  /** Whether a collector holds this file's lock. */
  isLocked(fd: number): boolean;
}

export const storage = (): Storage => addon<Storage>();
