import { closeSync, openSync, writeFileSync } from 'node:fs';
import type { Work } from './job.js';

const BUFFER_BYTES = 256 * 1024;

/** Writes a new file through a buffer, and closes it however the work ends. */
export function* writing(path: string, work: (write: (piece: Uint8Array | string) => void) => Work): Work {
  const fd = openSync(path, 'wx');
  const buffer = Buffer.allocUnsafe(BUFFER_BYTES);
  let used = 0;
  const flush = () => {
    writeFileSync(fd, buffer.subarray(0, used));
    used = 0;
  };
  try {
    yield* work((piece) => {
      const bytes = typeof piece === 'string' ? Buffer.from(piece) : piece;
      if (used + bytes.length > BUFFER_BYTES) flush();
      if (bytes.length > BUFFER_BYTES) return writeFileSync(fd, bytes);
      buffer.set(bytes, used);
      used += bytes.length;
    });
    flush();
  } finally {
    closeSync(fd);
  }
}
