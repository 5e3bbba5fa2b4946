import { inspect } from 'node:util';

/** What went wrong. An error's `code` is this, after `ERR_TENSORDUMP_`. */
export type ErrorKind =
  | 'ARGUMENT'
  | 'OPTION'
  | 'DTYPE'
  | 'SHAPE'
  | 'STRIDES'
  | 'DISPOSED'
  | 'LIMIT'
  | 'ADDON'
  | 'NOT_FOUND'
  | 'NOT_A_DUMP'
  | 'FORMAT'
  | 'DAMAGED'
  | 'NOT_STORED'
  | 'EXISTS';

/** Every error that tensordump throws on purpose. */
export class TensorDumpError extends Error {
  override readonly name = 'TensorDumpError';
  readonly code: `ERR_TENSORDUMP_${ErrorKind}`;

  constructor(kind: ErrorKind, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = `ERR_TENSORDUMP_${kind}`;
  }
}

/** A module's exports, given by mistake, would fill the screen. */
const LONGEST_SHOWN = 400;

/** The error for a wrong value: "`subject`: expected ..., received ...". */
export function unexpected(kind: ErrorKind, subject: string, expected: string, received: unknown): TensorDumpError {
  const shown = inspect(received, { depth: 1, maxArrayLength: 8, maxStringLength: 80, breakLength: Infinity });
  const brief = shown.length > LONGEST_SHOWN ? `${shown.slice(0, LONGEST_SHOWN)}…` : shown;
  return new TensorDumpError(kind, `${subject}: expected ${expected}, received ${brief}`);
}

/** Whether whatever was thrown is such an error, also from another realm or another copy of this package. */
export const hasKind = (error: unknown, kind: ErrorKind): error is TensorDumpError =>
  Object(error).code === `ERR_TENSORDUMP_${kind}`;

/** Refuses a key that is not known. One that is misspelt would leave a default in force with no word of it. */
export function checkKeys(kind: ErrorKind, subject: string, options: object, known: readonly string[]): void {
  for (const key in options)
    if (!known.includes(key)) throw unexpected(kind, subject, `one of ${known.join(', ')}`, key);
}

/** The message of whatever was thrown, also of an error from another realm. */
export function messageOf(thrown: unknown): string {
  const message = (thrown as { message?: unknown } | null | undefined)?.message;
  if (typeof message === 'string') return message;
  return typeof thrown === 'string' ? thrown : inspect(thrown, { depth: 1 });
}
