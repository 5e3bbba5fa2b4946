import { isMainThread } from 'node:worker_threads';
import { nativeCollector } from '../native/collector.js';
import { STATUSES } from '../native/format.js';
import { processes } from '../native/processes.js';
import { type Placement, pidOfStream } from './placement.js';
import { sayBeforeExit } from './say.js';

/**
 * The two ways in which recording ends a program. Under `tensordump run` the wrapper is asked to end the rest of it, by a
 * signal that nothing else sends it. A file would not do, as the disk may be full or stuck.
 */
export const STOPS = {
  nan: { status: 'aborted', reason: 'ended at the first NaN', code: 1, signal: 'SIGURG' },
  step: { status: 'complete', reason: 'ended after the last step that was asked for', code: 0, signal: 'SIGIO' },
} as const;

export type Stop = (typeof STOPS)[keyof typeof STOPS];

function askWrapper(supervisor: string, signal: NodeJS.Signals): void {
  try {
    const pid = pidOfStream(supervisor);
    // In another container, or once the wrapper has gone, that number is someone else's.
    if (processes().processTree(pid, '').includes(process.pid)) process.kill(pid, signal);
  } catch {
    // The wrapper is another user's. This process ends all the same.
  }
}

/** Ends the program, whose dump has been finalized. */
export function stopProgram({ status, code, signal }: Stop, reason: string, { runFolder, identity }: Placement): void {
  const { supervisor } = identity;
  sayBeforeExit(supervisor ? reason : `${reason}. The dump is in ${runFolder}`);
  const ask = (): void => {
    if (supervisor) askWrapper(supervisor, signal);
  };
  try {
    // The wrapper answers with SIGTERM, so it is asked after the program's own exit listeners.
    if (isMainThread) process.once('exit', ask).exit(code);
  } finally {
    // In a worker, or under a test runner that has replaced process.exit.
    ask();
    nativeCollector().exitProcess(STATUSES.indexOf(status), reason, code);
  }
}
