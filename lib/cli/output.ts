import { fstatSync, writeSync } from 'node:fs';

const DESCRIPTORS = { stdout: 1, stderr: 2 } as const;
export type StreamName = keyof typeof DESCRIPTORS;

const BATCH_CHARACTERS = 32 * 1024;
const LONGEST_PAUSE_MS = 50;

export function isTerminal(stream: StreamName): boolean {
  // Node takes milliseconds to set up the stream, which a pipe or a file is spared.
  return (
    fstatSync(DESCRIPTORS[stream]).isCharacterDevice() && process[stream].isTTY === true && process.env.TERM !== 'dumb'
  );
}

/**
 * Returns once the reader has taken the text, so a slow one holds the command back and nothing piles up in memory.
 * False if the reader has gone, as `head` does. That is no error, and the command keeps its own exit status.
 */
export function write(stream: StreamName, text: string): boolean {
  const bytes = Buffer.from(text);
  for (let done = 0, pauseMs = 0.1; done < bytes.length; ) {
    try {
      done += writeSync(DESCRIPTORS[stream], bytes, done);
      pauseMs = 0.1;
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === 'EPIPE' || code === 'ECONNRESET') return false;
      if (code !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pauseMs);
      pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
    }
  }
  return true;
}

/** Prints lines on standard output, in batches. It stops asking for lines once nobody reads them. */
export function printLines(lines: Iterable<string>): void {
  let batch = '';
  try {
    for (const line of lines) {
      batch += `${line}\n`;
      if (batch.length < BATCH_CHARACTERS) continue;
      const full = batch;
      batch = '';
      if (!write('stdout', full)) return;
    }
  } finally {
    write('stdout', batch);
  }
}

/** A remark on standard error. */
export function tell(message: string): void {
  try {
    write('stderr', `tensordump: ${message}\n`);
  } catch {
    // Standard error is full or closed. There is nowhere to say so, and it must not change the exit status.
  }
}
