import { writeSync } from 'node:fs';
import { printable } from '../text.js';

/** Prints a line on standard error at once, so it is seen even if the program is about to end. */
export function say(message: string): void {
  try {
    writeSync(2, `tensordump: ${printable(message)}\n`);
  } catch {
    // Standard error is closed, which must not change what the program does.
  }
}
