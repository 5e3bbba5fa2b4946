import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import { setImmediate as turn } from 'node:timers/promises';
import { distPath } from '../../dist.js';
import type { Descriptors } from './descriptors.js';
import { watchSignals } from './signals.js';
import { endTree } from './tree.js';

export interface Launch {
  readonly argv: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  readonly stdio: Descriptors;
}

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

/** A shell that waits for the wrapper's end of a pipe to close. If the wrapper is killed outright, it ends the tree. */
function startGuard(root: number, marker: string): ChildProcess {
  const args = [
    '-c',
    'read -r line; exec "$@"',
    'tensordump-guard',
    process.execPath,
    distPath('cli/run/guard.js'),
    `${root}`,
    marker,
  ];
  // Without a shell there is no guard, and all else works.
  return spawn('/bin/sh', args, { stdio: ['pipe', 'ignore', 'ignore'], detached: true }).on('error', () => {});
}

/** A command that shares the wrapper's streams, terminal and process group, as if the shell had started it. */
export class Supervised {
  /** Rejects if it could not be started. Where the command was ended from outside, nothing of its tree is left. */
  readonly exit: Promise<Exit>;
  readonly #child: ChildProcess;
  readonly #marker: string;
  #ending: Promise<void> | undefined;
  #wasSignalled = false;

  /** `marker` is an entry of `env` that no other process has. */
  constructor({ argv: [file, ...args], env, stdio }: Launch, marker: string) {
    const stopWatching = watchSignals((signal, wentToGroup) => {
      if (!signal.startsWith('SIGUSR')) this.#wasSignalled = true;
      if (!wentToGroup) this.#child.kill(signal);
    });
    this.#marker = marker;
    this.#child = spawn(file, args, { stdio, env });
    const guard = this.#child.pid === undefined ? undefined : startGuard(this.#child.pid, marker);
    this.exit = this.#waitForExit(stopWatching).finally(() => guard?.kill('SIGKILL'));
  }

  /** Ends the command and all that it started. */
  end(): void {
    const { pid = 0, exitCode, signalCode } = this.#child;
    this.#ending ??= endTree(exitCode === null && signalCode === null ? pid : 0, this.#marker);
  }

  async #waitForExit(stopWatching: () => Promise<void>): Promise<Exit> {
    const exit = await new Promise<Exit>((resolve, reject) => {
      this.#child.on('error', reject).on('exit', (code, signal) => resolve({ code, signal }));
    }).finally(async () => {
      // A signal that was sent just before the exit may be heard just after it.
      await turn();
      await turn();
      await stopWatching();
    });
    // A command that ends by itself may mean to leave a daemon behind.
    if (exit.signal || this.#wasSignalled) this.end();
    await this.#ending;
    return exit;
  }
}

/** Ends the wrapper as the command ended. */
export function exitLike({ code, signal }: Exit): void {
  // The shell's spelling, for a signal such as SIGPIPE that Node ignores.
  process.exitCode = signal ? 128 + constants.signals[signal] : (code ?? 1);
  if (signal) process.kill(process.pid, signal);
}
