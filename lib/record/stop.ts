import { isMainThread } from 'node:worker_threads';
import { STATUSES } from '../layout.js';
import { nativeCollector } from '../native/collector.js';
import { processes } from '../native/processes.js';
import type { Placement } from './placement.js';
import { say } from './say.js';

/** The two ways in which recording ends a program. Under `tensordump run` the wrapper is asked to end the rest of it. */
export const STOPS = {
  nan: { status: 'aborted', reason: 'ended at the first NaN', code: 1 },
  step: { status: 'complete', reason: 'ended after the last step that was asked for', code: 0 },
} as const;

export type Stop = (typeof STOPS)[keyof typeof STOPS];

/** The wrapper's control socket, and the secret that a request begins with. */
export interface ControlChannel {
  readonly address: string;
  readonly secret: string;
}

/** Holds a `ControlChannel` as JSON. No other user can read a process's environment. */
export const CHANNEL_VARIABLE = 'TENSORDUMP_CHANNEL';

// Taken now, as the program may clear its environment.
const channelText = process.env[CHANNEL_VARIABLE];

/** A stop is known by its exit code. */
export const requestFor = ({ code }: Stop, { secret }: ControlChannel): string => `${secret} ${code}`;

function askWrapper(stop: Stop): void {
  if (!channelText) return;
  const channel: ControlChannel = JSON.parse(channelText);
  processes().requestStop(channel.address, requestFor(stop, channel));
}

/** Ends the program, whose dump has been finalized. */
export function stopProgram(stop: Stop, reason: string, { runFolder, identity: { supervisor } }: Placement): void {
  say(supervisor ? reason : `${reason}. The dump is in ${runFolder}`);
  const ask = (): void => {
    if (supervisor) askWrapper(stop);
  };
  try {
    // The wrapper allows two seconds more, so it is asked after the program's own exit listeners.
    if (isMainThread) process.once('exit', ask).exit(stop.code);
  } finally {
    // In a worker, or under a test runner that has replaced process.exit.
    ask();
    nativeCollector().exitProcess(STATUSES.indexOf(stop.status), reason, stop.code);
  }
}
