import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { distPath } from '../../dist.js';
import { processes, type Sentinel } from '../../native/processes.js';
import { CHANNEL_VARIABLE } from '../../record/stop.js';
import type { Ending } from '../../record/stream.js';
import { printable } from '../../text.js';
import { tell } from '../output.js';
import { listen, newChannel, randomHex } from './channel.js';
import type { Descriptors } from './descriptors.js';
import { relaySignals, wentToGroup } from './signals.js';
import { endTree } from './tree.js';

const TIMED_OUT = 124;

export interface Launch {
  readonly argv: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  readonly stdio: Descriptors;
  readonly timeoutMs: number | undefined;
}

/** An exit code, or the signal that a process died of. */
export type Exit = number | NodeJS.Signals;

export interface Outcome {
  /** For the dump. */
  readonly ending: Ending;
  /** For the wrapper. */
  readonly exit: Exit;
  readonly neverStarted?: true;
}

function ownOutcome(exit: Exit): Outcome {
  if (typeof exit === 'string') return { ending: { status: 'killed', reason: exit }, exit };
  return { ending: exit ? { status: 'aborted', reason: `exit code ${exit}` } : { status: 'complete' }, exit };
}

function notStarted(file: string, { code }: NodeJS.ErrnoException): Outcome {
  const causes: Record<string, string> = { ENOENT: 'no such command', EMFILE: 'too many open files; raise ulimit -n' };
  tell(`cannot run ${printable(file)}: ${causes[code ?? ''] ?? code}`);
  const ending = { status: 'aborted', reason: 'the command could not be started' } as const;
  return { ending, exit: code === 'ENOENT' ? 127 : 126, neverStarted: true };
}

/**
 * Runs a command in the wrapper's streams, terminal and process group, as if the shell had started it. Only the timeout,
 * a stop that it asks for, and the wrapper's death end it, and those end all that it started.
 */
export async function supervise({ argv, env, stdio, timeoutMs }: Launch): Promise<Outcome> {
  const { startSentinel, dismissSentinel } = processes();
  const channel = newChannel();
  // A variable of its own for each run, so that a run inside this one does not replace it.
  const markerName = `TENSORDUMP_WITHIN_${randomHex(8)}`;
  const marker = `${markerName}=1`;
  let child: ChildProcess | undefined;
  let sentinel: Sentinel | undefined;
  /** The first cause counts. */
  let forced: { outcome(exit: Exit): Outcome; ended: Promise<void> } | undefined;
  const endWith = (outcome: (exit: Exit) => Outcome): void => {
    const isRunning = child?.exitCode === null && child.signalCode === null;
    forced ??= { outcome, ended: endTree((isRunning && child?.pid) || 0, marker) };
  };

  const closeChannel = listen(
    channel,
    ({ status, reason, code }) => endWith(() => ({ ending: { status, reason }, exit: code })),
    ({ code }) => tell(`an exit option will end only the process that meets it, as no socket could be opened: ${code}`),
  );
  const stopRelaying = relaySignals(
    (signal) => sentinel !== undefined && wentToGroup(sentinel, signal),
    (signal) => child?.kill(signal),
  );
  const timedOut = (exit: Exit): Outcome => ({
    ending: {
      status: typeof exit === 'string' ? 'killed' : 'aborted',
      reason: `timed out after ${(timeoutMs ?? 0) / 1000} s`,
    },
    exit: TIMED_OUT,
  });
  const timer = timeoutMs && setTimeout(endWith, timeoutMs, timedOut);

  let outcome: Outcome;
  try {
    child = spawn(argv[0], argv.slice(1), {
      stdio,
      env: { ...env, [markerName]: '1', [CHANNEL_VARIABLE]: JSON.stringify(channel) },
    });
    // Named after the command, so that a `pkill -f` which reaches the command reaches the sentinel too.
    const guard = [process.execPath, distPath('cli/run/guard.js'), `${child.pid}`, marker];
    if (child.pid) sentinel = startSentinel(`sentinel of ${argv.join(' ')}`, ...guard);
    const [code, signal] = await once(child, 'exit');
    outcome = ownOutcome(signal ?? code);
  } catch (error) {
    outcome = notStarted(argv[0], error as NodeJS.ErrnoException);
  }
  clearTimeout(timer);
  closeChannel();
  await forced?.ended;
  stopRelaying();
  if (sentinel) dismissSentinel(sentinel.pid, sentinel.socket);
  sentinel = undefined;
  return forced?.outcome(outcome.exit) ?? outcome;
}

/** Ends the wrapper as the command ended. */
export function exitLike(exit: Exit): void {
  // The shell's spelling of a signal, for a wrapper that cannot die of one.
  process.exitCode = typeof exit === 'number' ? exit : 128 + constants.signals[exit];
  if (typeof exit === 'string') processes().dieOf(constants.signals[exit]);
}
