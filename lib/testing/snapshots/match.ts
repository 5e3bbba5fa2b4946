import { messageOf, TensorDumpError } from '../../errors.js';
import type { Dump } from '../../read/dump.js';
import { openDump } from '../../read/open.js';
import { printable } from '../../text.js';
import { messageFrom } from '../matchers/lines.js';
import { toleranceOf } from '../matchers/operand.js';
import type { MatcherResult } from '../matchers/values.js';
import { dumpSubject } from './dump.js';
import type { Slot } from './folder.js';
import { namesLines, type SnapshotSubject, tensorsSubject } from './tensors.js';

const PASSED: MatcherResult = { pass: true, message: () => '' };
const IF_CHANGED = 'If the change is meant, run the tests with -u.';
const IF_MISSING = 'None is written in CI mode. Run the tests outside it, or with -u, and commit the file.';
const IF_NAN = 'If that is meant, run the tests with -u.';

function isDump(value: unknown): boolean {
  const { beginTask, events, path } = Object(value);
  return typeof value === 'string' || (typeof path === 'string' && typeof (beginTask ?? events) === 'function');
}

function subjectOf(received: unknown, options: unknown): SnapshotSubject {
  if (!isDump(received)) return tensorsSubject(received, toleranceOf(options));
  return dumpSubject(received as string | Dump, toleranceOf(options, ['only', 'match']));
}

function differencesFrom(path: string, subject: SnapshotSubject): string[] {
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

function settle(subject: SnapshotSubject, { path, exists, mayWrite, updating, count }: Slot): MatcherResult {
  const differences = exists ? differencesFrom(path, subject) : [];
  if (exists && differences.length === 0) {
    // Not written even under the update flag, so that noise within the tolerance never shows as a change.
    count('matched');
    return PASSED;
  }
  const fail = (heading: string, ...lines: string[]): MatcherResult => {
    count('unmatched');
    return { pass: false, message: () => messageFrom(`the tensor snapshot ${heading}`, lines) };
  };
  const where = `snapshot: ${printable(path)}`;
  if (!mayWrite && exists) return fail('does not match', ...differences, '', IF_CHANGED, where);
  if (!mayWrite) return fail('is missing, and was not written', IF_MISSING, where);
  // Every later run that is as broken would match it.
  const allNaN = updating ? [] : namesLines('all NaN', subject.allNaN());
  if (allNaN.length > 0) return fail('was not written, as it would hold NaN in place of values', ...allNaN, IF_NAN);
  subject.write(path);
  count(exists ? 'updated' : 'added');
  return PASSED;
}

export function matchSnapshot(received: unknown, slot: Slot, options: unknown): MatcherResult {
  const subject = subjectOf(received, options);
  try {
    return settle(subject, slot);
  } finally {
    subject.close?.();
  }
}
