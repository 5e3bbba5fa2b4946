import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import { isatty } from 'node:tty';
import { processes } from '../../native/processes.js';
import { endTree } from './tree.js';

const PASSED_ON = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;
/** A terminal sends these to the command as well. A second one would look like an impatient second Ctrl-C. */
const KEYBOARD: readonly NodeJS.Signals[] = ['SIGINT', 'SIGQUIT'];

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
    require.resolve('./tree.js'),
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
  constructor([file, ...args]: readonly string[], env: NodeJS.ProcessEnv, marker: string) {
    const stopPassingOn = this.#passSignalsOn();
    this.#marker = marker;
    this.#child = spawn(file, args, { stdio: 'inherit', env });
    const guard = this.#child.pid === undefined ? undefined : startGuard(this.#child.pid, marker);
    this.exit = this.#waitForExit().finally(() => {
      guard?.kill('SIGKILL');
      stopPassingOn();
    });
  }

  /** Ends the command and all that it started. */
  end(): void {
    const { pid = 0, exitCode, signalCode } = this.#child;
    this.#ending ??= endTree(exitCode === null && signalCode === null ? pid : 0, this.#marker);
  }

  async #waitForExit(): Promise<Exit> {
    const exit = await new Promise<Exit>((resolve, reject) => {
      this.#child.on('error', reject).on('exit', (code, signal) => resolve({ code, signal }));
    });
    // A command that ends by itself may mean to leave a daemon behind.
    if (exit.signal || this.#wasSignalled) this.end();
    await this.#ending;
    return exit;
  }

  #passSignalsOn(): () => void {
    const hasTerminal = [0, 1, 2].some(isatty);
    const passOn = (signal: NodeJS.Signals): void => {
      if (!signal.startsWith('SIGUSR')) this.#wasSignalled = true;
      const isKeyboard =
        hasTerminal && KEYBOARD.includes(signal) && processes().cameFromTerminal(constants.signals[signal]);
      if (!isKeyboard) this.#child.kill(signal);
    };
    for (const signal of PASSED_ON) process.on(signal, passOn);
    if (hasTerminal) for (const signal of KEYBOARD) processes().watchSender(constants.signals[signal]);
    return () => {
      for (const signal of PASSED_ON) process.off(signal, passOn);
    };
  }
}

/** Ends the wrapper as the command ended. */
export function exitLike({ code, signal }: Exit): void {
  // The shell's spelling, for a signal such as SIGPIPE that Node ignores.
  process.exitCode = signal ? 128 + constants.signals[signal] : (code ?? 1);
  if (signal) process.kill(process.pid, signal);
}
