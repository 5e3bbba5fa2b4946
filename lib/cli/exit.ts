import { messageOf } from '../errors.js';
import { printable } from '../text.js';
import { tell } from './output.js';

export const EXIT = {
  ok: 0,
  /** A NaN, a difference, lost or damaged records, or a run that did not complete. */
  finding: 1,
  /** A wrong call, or an input that cannot be read. */
  wrong: 2,
} as const;

/** Prints an error and sets the exit status. Only a fault of tensordump's own gets a stack trace. */
export function reportFailure(error: unknown): void {
  // By name, since a command that is outside the bundle has its own copy of the class.
  const foreseen = error instanceof Error && (error.name === 'TensorDumpError' || 'syscall' in error);
  const text = !foreseen && error instanceof Error && error.stack ? error.stack : messageOf(error);
  process.exitCode = EXIT.wrong;
  tell(text.split('\n').map(printable).join('\n'));
}
