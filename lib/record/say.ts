import { writeSync } from 'node:fs';
import { printable } from '../text.js';

/** Prints a line on standard error at once, from a program that is about to end. */
export function sayBeforeExit(message: string): void {
  try {
    writeSync(2, `tensordump: ${printable(message)}\n`);
  } catch {
    // Standard error is closed, which must not change how the program ends.
  }
}
