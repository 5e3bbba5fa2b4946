import { readSync, writeSync } from 'node:fs';
import { constants } from 'node:os';
import type { Sentinel } from '../../native/processes.js';

/** Once the command has gone, these end a wrapper that is still reading the dump. */
const INTERRUPTS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** Not those that stop a process, nor those that may come of the wrapper's own doing, as SIGSEGV and SIGPIPE do. */
const PASSED_ON: readonly NodeJS.Signals[] = [
  ...INTERRUPTS,
  ...(['SIGUSR1', 'SIGUSR2', 'SIGABRT', 'SIGALRM', 'SIGVTALRM', 'SIGXCPU', 'SIGURG', 'SIGIO', 'SIGWINCH'] as const),
  ...(['SIGCONT', 'SIGPWR', 'SIGSTKFLT', 'SIGINFO'] as const).filter((signal) => signal in constants.signals),
];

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

/** Gives `send` each signal that the wrapper gets and the command does not have already. Returns the way to stop. */
export function relaySignals(
  isShared: (signal: NodeJS.Signals) => boolean,
  send: (signal: NodeJS.Signals) => void,
): () => void {
  const justShared = new Map<NodeJS.Signals, object>();
  const relay = (signal: NodeJS.Signals): void => {
    if (isShared(signal)) {
      // The sentinel's one answer covers all that came before it, and Node may report those until the next turn ends.
      const answer = {};
      justShared.set(signal, answer);
      setImmediate(setImmediate, () => justShared.get(signal) === answer && justShared.delete(signal));
    } else if (!justShared.has(signal)) send(signal);
  };
  for (const signal of PASSED_ON) process.on(signal, relay);
  return () => {
    for (const signal of INTERRUPTS) process.off(signal, relay);
  };
}
