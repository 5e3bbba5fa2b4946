import { fstatSync } from 'node:fs';
import { join } from 'node:path';
import { storage } from '../../native/storage.js';
import { readFully, withFile } from '../descriptors.js';
import { readState, type StreamState } from './state.js';

/** Bytes of a stream that are held in memory. */
export interface HeldBytes {
  readonly start: number;
  readonly bytes: Uint8Array;
}

const GRANULE = 65536;

/** Where the ring wraps. An arena grows during its first lap, and one that had to stop short wraps at its size. */
function capacityOf(fileBytes: number, { arenaBytes, stored, head, isLocked }: StreamState): number {
  const mayBeWhole = fileBytes > 0 && fileBytes % GRANULE === 0 && (isLocked || head - stored <= fileBytes);
  return mayBeWhole ? Math.min(fileBytes, arenaBytes) : arenaBytes;
}

/** Seals the frames from `from` on, one lap at a time, so that none is taken to run past the end of the file. */
function seal({ start, bytes }: HeldBytes, from: number, capacity: number): void {
  while (from < start + bytes.length) {
    const lapEnd = from - (from % capacity) + capacity;
    storage().sealFrames(bytes.subarray(from - start, lapEnd - start), from);
    from = lapEnd;
  }
}

function copyRing(fd: number, capacity: number, start: number, end: number): Uint8Array {
  const bytes = new Uint8Array(end - start);
  const first = Math.min(bytes.length, capacity - (start % capacity));
  readFully(fd, bytes.subarray(0, first), start % capacity);
  readFully(fd, bytes.subarray(first), 0);
  return bytes;
}

/**
 * Copies what an arena holds beyond the segments, up to `state.head`, and seals the frames that its collector had not.
 * Undefined if there is no arena.
 */
export function readArena(folder: string, state: StreamState): HeldBytes | undefined {
  const { arenaBytes, head } = state;
  if (arenaBytes === 0) return undefined;
  return withFile(join(folder, 'arena'), (fd) => {
    const fileBytes = fstatSync(fd).size;
    const capacity = capacityOf(fileBytes, state);
    for (let before = state; ; ) {
      const start = Math.min(before.stored, head);
      if (start % 8 !== 0 || head - start > capacity) return undefined;
      const bytes = copyRing(fd, capacity, start, head);
      // A live producer reuses whatever the writer has stored meanwhile.
      const after = state.isLocked ? readState(folder) : before;
      const safe = Math.min(Math.max(after.stored, start), head);
      const unsealed = Math.min(before.sealed, head);
      if (safe > unsealed && after.sealed > before.sealed) {
        before = after;
        continue;
      }
      // Sealing vouches for the values, so it is not for the zeros that stand in for a file that was cut short.
      if (unsealed >= start && unsealed % 8 === 0 && fileBytes >= Math.min(head, capacity)) {
        seal({ start, bytes }, unsealed, capacity);
      }
      return { start: safe, bytes: bytes.subarray(safe - start) };
    }
  });
}
