import { writeFileSync, writeSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';
import { nativeCollector } from '../native/collector.js';
import { STATUSES } from '../native/format.js';
import { printable } from '../text.js';
import { type Placement, stopFileOf } from './placement.js';
import type { Ending } from './stream.js';

export interface StopRequest extends Ending {
  /** The exit status. */
  readonly code: number;
}

/** Ends the program for `exitOnNan` or `exitAfterStep`. Under `tensordump run` that means all its processes. */
export function stopProgram(request: StopRequest, { runFolder, identity }: Placement): void {
  const { status, reason = '', code } = request;
  try {
    if (identity.supervisor)
      writeFileSync(stopFileOf(runFolder, identity.supervisor), JSON.stringify(request), { flag: 'wx' });
    else writeSync(2, `tensordump: ${reason}. The dump is in ${printable(runFolder)}\n`);
  } catch {
    // Another process asked first, or the disk has failed. This one ends all the same.
  }
  try {
    if (isMainThread) process.exit(code);
  } finally {
    // In a worker, or under a test runner that has replaced process.exit.
    nativeCollector().exitProcess(STATUSES.indexOf(status), reason, code);
  }
}
