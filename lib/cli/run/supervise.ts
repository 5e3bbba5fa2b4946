import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { distPath } from '../../dist-path.js';
import { processes, type Sentinel } from '../../native/processes.js';
import type { Ending } from '../../record/sink.js';
import { CHANNEL_VARIABLE } from '../../record/stop.js';
import { printable } from '../../text.js';
import { EXIT, tell } from '../output.js';
import { listen, newChannel, randomHex } from './channel.js';
import type { Stdio } from './descriptors.js';
import { inheritedNohup, passToOwnGroup, relaySignals, wentToGroup } from './signals.js';
import { endTree } from './tree.js';

export interface Launch {
  readonly argv: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  readonly stdio: Stdio;
  readonly timeoutMs: number | undefined;
}

/** An exit code, or the signal that a process died of. A real-time one has only a number, as in SIG40. */
export type Exit = number | NodeJS.Signals | `SIG${number}`;

export interface CommandOutcome {
  /** For the dump. */
  readonly ending: Ending;
  /** For the wrapper. */
  readonly exit: Exit;
  readonly neverStarted?: true;
}

/** Only a run at level off gets this far with no addon, and its command should still run. */
function optionalAddon(): ReturnType<typeof processes> | undefined {
  try {
    return processes();
  } catch {
    return undefined;
  }
}

function ownOutcome(exit: Exit): CommandOutcome {
  if (typeof exit === 'string') return { ending: { status: 'killed', reason: exit }, exit };
  return { ending: exit ? { status: 'aborted', reason: `exit code ${exit}` } : { status: 'complete' }, exit };
}

function notStarted(file: string, { code }: NodeJS.ErrnoException): CommandOutcome {
  const causes: Record<string, string> = { ENOENT: 'no such command', EMFILE: 'too many open files; raise ulimit -n' };
  tell(`cannot run ${printable(file)}: ${causes[code ?? ''] ?? code}`);
  const ending = { status: 'aborted', reason: 'the command could not be started' } as const;
  return { ending, exit: code === 'ENOENT' ? 127 : 126, neverStarted: true };
}

/**
 * Runs a command in the wrapper's streams, terminal and process group, as if the shell had started it. Only the timeout,
 * a stop that it asks for, and the wrapper's death end it, and those end all that it started.
 */
export async function supervise({ argv, env, stdio, timeoutMs }: Launch): Promise<CommandOutcome> {
  const addon = timeoutMs || process.platform === 'win32' ? processes() : optionalAddon();
  const channel = newChannel();
  // A variable of its own for each run, so that a run inside this one does not replace it.
  const markerName = `TENSORDUMP_WITHIN_${randomHex(8)}`;
  const marker = `${markerName}=1`;
  let child: ChildProcess | undefined;
  let sentinel: Sentinel | undefined;
  /** The first cause counts. */
  let forced: { outcome(exit: Exit): CommandOutcome; ended: Promise<void> } | undefined;
  const endWith = (outcome: (exit: Exit) => CommandOutcome): void => {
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
    (signal, wasShared) => child?.pid && (wasShared ? passToOwnGroup(child.pid, signal) : child.kill(signal)),
  );
  // Has Node install the handler that the addon joins.
  process.on('SIGCHLD', () => {});
  addon?.watchChildren();
  const timedOut = (exit: Exit): CommandOutcome => ({
    ending: {
      status: typeof exit === 'string' ? 'killed' : 'aborted',
      reason: `timed out after ${(timeoutMs ?? 0) / 1000} s`,
    },
    exit: EXIT.timedOut,
  });
  const timer = timeoutMs && setTimeout(endWith, timeoutMs, timedOut);

  let outcome: CommandOutcome;
  try {
    const [file, ...args] = [...inheritedNohup(), ...argv];
    child = spawn(file, args, {
      stdio,
      env: { ...env, [markerName]: '1', [CHANNEL_VARIABLE]: JSON.stringify(channel) },
    });
    const guard = [process.execPath, distPath('cli/run/tree.js'), `${child.pid}`, marker];
    // If `pkill -f` took the sentinel for the wrapper, its signal would seem to be the group's, and go no further.
    process.title = `sentinel of ${argv.join(' ')}`;
    if (child.pid) sentinel = addon?.startSentinel(...guard);
    process.title = `tensordump ${process.argv.slice(2).join(' ')}`;
    const [code, signal] = await once(child, 'exit');
    const realTime = addon?.fatalRealTimeSignal();
    outcome = ownOutcome(realTime ? `SIG${realTime}` : (signal ?? code));
  } catch (error) {
    outcome = notStarted(argv[0], error as NodeJS.ErrnoException);
  }
  clearTimeout(timer);
  closeChannel();
  await forced?.ended;
  stopRelaying();
  if (sentinel) addon?.dismissSentinel(sentinel.pid, sentinel.socket);
  sentinel = undefined;
  return forced?.outcome(outcome.exit) ?? outcome;
}

/** Ends the wrapper as the command ended. */
export function exitLike(exit: Exit): void {
  const signal = typeof exit === 'string' && (constants.signals[exit as NodeJS.Signals] ?? Number(exit.slice(3)));
  // The shell's spelling of a signal, for a wrapper that cannot die of one.
  process.exitCode = signal ? 128 + signal : exit;
  if (signal) optionalAddon()?.dieOf(signal);
}
