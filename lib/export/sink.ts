import { closeSync, openSync, writeSync } from 'node:fs';

const BUFFER_BYTES = 256 * 1024;

/** Work that pauses between pieces, giving the bytes of values that it has just written. */
export type Work = Generator<number, void>;

/** Writes a piece after the last one, or at a position. */
export type Write = (piece: Uint8Array | string, position?: number) => void;

/** Writes a new file through a buffer, and closes it however the work ends. */
export function* writing(path: string, work: (write: Write) => Work): Work {
  const fd = openSync(path, 'wx');
  const buffer = Buffer.allocUnsafe(BUFFER_BYTES);
  /** Where in the file the buffer starts. */
  let start = 0;
  let used = 0;
  const put = (bytes: Uint8Array) => {
    for (let done = 0; done < bytes.length; ) done += writeSync(fd, bytes, done, bytes.length - done, start + done);
    start += bytes.length;
  };
  const flush = () => {
    put(buffer.subarray(0, used));
    used = 0;
  };
  try {
    yield* work((piece, position = start + used) => {
      const isText = typeof piece === 'string';
      const mostBytes = isText ? 3 * piece.length : piece.length;
      if (position !== start + used || used + mostBytes > BUFFER_BYTES) {
        flush();
        start = position;
      }
      if (mostBytes > BUFFER_BYTES) return put(isText ? Buffer.from(piece) : piece);
      if (!isText) buffer.set(piece, used);
      used += isText ? buffer.write(piece, used) : piece.length;
    });
    flush();
  } finally {
    closeSync(fd);
  }
}
