import { messageOf, TensorDumpError } from '../../errors.js';
import type { Dump } from '../../read/dump.js';
import { openDump } from '../../read/open.js';
import { printable } from '../../text.js';
import { messageFrom } from '../matchers/lines.js';
import { toleranceOf } from '../matchers/operand.js';
import type { Verdict } from '../matchers.js';
import type { Slot } from './folder.js';
import { namesLine, tensorsSubject } from './tensors.js';

/** What a snapshot is taken of. */
export interface Subject {
  write(path: string): void;
  /** How it differs from a snapshot. Empty if it does not. */
  differences(snapshot: Dump): string[];
  /** The names of its tensors that hold a NaN and nothing finite. */
  allNaN(): string[];
  close?(): void;
}

const PASSED: Verdict = { pass: true, message: () => '' };

function isDump(value: unknown): boolean {
  const { beginTask, events, path } = Object(value);
  return typeof value === 'string' || (typeof path === 'string' && typeof (beginTask ?? events) === 'function');
}

function subjectOf(received: unknown, options: unknown): Subject {
  if (!isDump(received)) return tensorsSubject(received, toleranceOf(options));
  const { dumpSubject }: typeof import('./dump.js') = require('./dump.js');
  return dumpSubject(received as string | Dump, toleranceOf(options, ['only', 'match']));
}

function differencesFrom(path: string, subject: Subject): string[] {
  let snapshot: Dump;
  try {
    snapshot = openDump(path);
  } catch (error) {
    // The update flag mends a file that a merge or a checkout has spoiled.
    if (!(error instanceof TensorDumpError)) throw error;
    return [`the snapshot cannot be read: ${printable(messageOf(error))}`];
  }
  try {
    return subject.differences(snapshot);
  } finally {
    snapshot.close();
  }
}

function settle(subject: Subject, { path, exists, mayWrite, updating, count }: Slot): Verdict {
  const differences = exists ? differencesFrom(path, subject) : [];
  if (exists && differences.length === 0) {
    // Not written even under the update flag, so that noise within the tolerance never shows as a change.
    count('matched');
    return PASSED;
  }
  const allNaN = mayWrite && !updating ? subject.allNaN() : [];
  if (allNaN.length > 0) {
    // Every later run that is as broken would match it.
    count('unmatched');
    const lines = [namesLine('all NaN', allNaN), 'If that is meant, run the tests with -u.'];
    return {
      pass: false,
      message: () => messageFrom('the tensor snapshot was not written, as it would hold NaN in place of values', lines),
    };
  }
  if (mayWrite) {
    subject.write(path);
    count(exists ? 'updated' : 'added');
    return PASSED;
  }
  count('unmatched');
  const heading = exists ? 'the tensor snapshot does not match' : 'the tensor snapshot is missing, and was not written';
  const advice = exists
    ? ['', 'If the change is meant, run the tests with -u.']
    : ['None is written in CI mode. Run the tests outside it, or with -u, and commit the file.'];
  return {
    pass: false,
    message: () => messageFrom(heading, [...differences, ...advice, `snapshot: ${printable(path)}`]),
  };
}

export function matchSnapshot(received: unknown, slot: Slot, options: unknown): Verdict {
  const subject = subjectOf(received, options);
  try {
    return settle(subject, slot);
  } finally {
    subject.close?.();
  }
}
