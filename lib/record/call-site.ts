import { parse } from 'stacktrace-parser';
import type { SourceLine } from '../native/format.js';
import { stackText, usersLine } from './source-file.js';

/** A backward pass lies this many frames below the user's call. */
const FRAMES = 64;

/** Knows a line of the user's code. */
export type Locatable = Pick<CallSite, 'source'>;

/** The stack at the time of its construction. That takes microseconds, and `source` takes far longer. */
export class CallSite {
  declare readonly stack: unknown;

  constructor(frames = FRAMES) {
    const { stackTraceLimit } = Error;
    // Unlike an assignment, these do not throw if the program has frozen `Error`.
    Reflect.set(Error, 'stackTraceLimit', frames);
    Error.captureStackTrace?.(this, CallSite);
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  }

  /** The innermost line of the user's own code. */
  source(): SourceLine | undefined {
    try {
      for (const { file, lineNumber, column } of parse(stackText(this))) {
        const source = file && lineNumber ? usersLine(file, lineNumber, column ?? 1) : undefined;
        // The line of a frame further out would be a wrong one.
        if (source) return source === 'unknown' ? undefined : source;
      }
    } catch {
      // The program's own `Error.prepareStackTrace` threw.
    }
    return undefined;
  }
}
