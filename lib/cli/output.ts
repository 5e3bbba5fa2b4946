// What a command gives back: text on its streams, and an exit status.
// Text goes straight to the descriptors. Setting up process.stdout makes a pipe non-blocking, also for the command
// that `run` starts.
import { writeSync } from 'node:fs';
import { isatty } from 'node:tty';
import { styleText } from 'node:util';

export const EXIT = {
  ok: 0,
  /** A NaN, a difference, lost or damaged records, or a run that did not complete. */
  finding: 1,
  /** A wrong call, or an input that cannot be read. */
  wrong: 2,
  /** As `timeout` exits. */
  timedOut: 124,
} as const;

const DESCRIPTORS = { stdout: 1, stderr: 2 } as const;
type StreamName = keyof typeof DESCRIPTORS;

const BATCH_CHARACTERS = 32 * 1024;
const LONGEST_PAUSE_MS = 50;

export const isTerminal = (stream: StreamName): boolean => isatty(DESCRIPTORS[stream]) && process.env.TERM !== 'dumb';

const STYLES = ['bold', 'dim', 'red', 'yellow', 'green', 'cyan'] as const;
export type Paint = (text: string) => string;
export type Colors = Record<(typeof STYLES)[number], Paint>;

export const SEVERITY_COLORS = { error: 'red', warning: 'yellow', fine: 'green' } as const;

export const PLAIN = Object.fromEntries(STYLES.map((style) => [style, String as Paint])) as Colors;
const COLORED = Object.fromEntries(
  STYLES.map((style) => [style, (text: string) => styleText(style, text, { validateStream: false })]),
) as Colors;

/** Colours that show only on a terminal, unless NO_COLOR or FORCE_COLOR says otherwise. */
export function colorsFor(stream: StreamName): Colors {
  const { NO_COLOR, FORCE_COLOR } = process.env;
  return !NO_COLOR && (FORCE_COLOR ? FORCE_COLOR !== '0' : isTerminal(stream)) ? COLORED : PLAIN;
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
