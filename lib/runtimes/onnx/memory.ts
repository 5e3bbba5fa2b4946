// A replay allocates and frees many times the memory of the run itself, and that is most of what it costs.
import { MessageChannel, type MessagePort } from 'node:worker_threads';

const WORTH_FREEING_BYTES = 2 ** 15;
/** Just under the most that glibc raises its threshold to. */
const REUSED_BLOCK_BYTES = 31 * 2 ** 20;

let closedPort: MessagePort | undefined;
let isReusing = false;

/** A small `Buffer` lies in a pool that others share. */
const ownsALargeBuffer = (array: unknown): array is ArrayBufferView =>
  ArrayBuffer.isView(array) && array.byteLength >= WORTH_FREEING_BYTES && array.byteLength === array.buffer.byteLength;

/** Frees arrays now, by sending them to a closed port. The garbage collector would let several steps' worth pile up. */
export function free(arrays: readonly unknown[]): void {
  const large = arrays.filter(ownsALargeBuffer).map(({ buffer }) => buffer);
  if (large.length === 0) return;
  if (!closedPort) {
    closedPort = new MessageChannel().port1;
    closedPort.close();
  }
  closedPort.postMessage(null, large as ArrayBuffer[]);
}

/**
 * glibc gives freed memory back to the system, so each stage would fault its pages in again. It keeps twice the size
 * of the largest mapped block that was ever freed (see M_MMAP_THRESHOLD in mallopt(3)), so this frees such a block.
 * The block is never touched, and a program that has set its own thresholds keeps them.
 */
export function reuseFreedMemory(): void {
  if (!isReusing) free([new Uint8Array(REUSED_BLOCK_BYTES)]);
  isReusing = true;
}
