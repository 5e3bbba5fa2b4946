import { existsSync, readFileSync, readSync, writeSync } from 'node:fs';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import type { Sentinel } from '../../native/processes.js';

/** Once the command has gone, these end a wrapper that is still reading the dump. */
const INTERRUPTS = ['SIGINT', 'SIGTERM', 'SIGQUIT'] as const;

/** Not those that stop a process, nor those that may come of the wrapper's own doing, as SIGSEGV and SIGPIPE do. */
const PASSED_ON: readonly NodeJS.Signals[] = [
  ...INTERRUPTS,
  'SIGHUP',
  ...(['SIGUSR1', 'SIGUSR2', 'SIGABRT', 'SIGALRM', 'SIGVTALRM', 'SIGXCPU', 'SIGURG', 'SIGIO', 'SIGWINCH'] as const),
  ...(['SIGCONT', 'SIGPWR', 'SIGSTKFLT', 'SIGINFO'] as const).filter((signal) => signal in constants.signals),
];

const NOHUP = '/usr/bin/nohup';

/**
 * The words that start a command with SIGHUP ignored, if the wrapper was. Node has reset that by now. What is left is the
 * variable in which a shell names the program that it starts, and the mask of the parent, whose lowest bit is SIGHUP.
 */
export function inheritedNohup(): string[] {
  const parent = `/proc/${process.ppid}/status`;
  try {
    const wasIgnored = process.env._?.endsWith('/nohup') || /^SigIgn:.*[13579bdf]$/m.test(readFileSync(parent, 'utf8'));
    // nohup would redirect a terminal.
    return wasIgnored && ![0, 1, 2].some(isatty) && existsSync(NOHUP) ? [NOHUP] : [];
  } catch {
    return [];
  }
}

/**
 * A command such as `timeout` makes itself a group. If the wrapper leads the job, the command would have in its place,
 * and so its group is where the job's signals belong.
 */
export function passToOwnGroup(command: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-process.pid, 0);
    process.kill(-command, signal);
  } catch {
    // One of the two leads no group.
  }
}

/** Whether the whole process group got a signal, as from Ctrl-C or a shell's `kill %1`. */
export function wentToGroup({ socket }: Sentinel, signal: NodeJS.Signals): boolean {
  const byte = Uint8Array.of(constants.signals[signal]);
  try {
    writeSync(socket, byte);
    return readSync(socket, byte) === 1 && byte[0] === 1;
  } catch {
    // The sentinel has been killed. A signal twice is better than none.
    return false;
  }
}

/** Gives `send` each signal that the wrapper gets, and whether its whole group did. Returns the way to stop. */
export function relaySignals(
  isShared: (signal: NodeJS.Signals) => boolean,
  send: (signal: NodeJS.Signals, wasShared: boolean) => void,
): () => void {
  const justShared = new Map<NodeJS.Signals, object>();
  const relay = (signal: NodeJS.Signals): void => {
    if (isShared(signal)) {
      // The sentinel's one answer covers all that came before it, and Node may report those until the next turn ends.
      const answer = {};
      justShared.set(signal, answer);
      setImmediate(setImmediate, () => justShared.get(signal) === answer && justShared.delete(signal));
      send(signal, true);
    } else if (!justShared.has(signal)) send(signal, false);
  };
  for (const signal of PASSED_ON) process.on(signal, relay);
  return () => {
    for (const signal of INTERRUPTS) process.off(signal, relay);
  };
}
