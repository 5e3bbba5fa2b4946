import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';

const PASSED_ON = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;

const WITNESS = `trap exit ${PASSED_ON.map((signal) => signal.slice(3)).join(' ')}; while read -r line; do echo; done`;

/** A shell in the wrapper's process group, which answers each line until it gets a signal. */
class Witness {
  readonly #shell: ChildProcessWithoutNullStreams = spawn('/bin/sh', ['-c', WITNESS, 'tensordump-witness']);
  /** True if it was signalled, and false if there is no shell. */
  readonly #gone = new Promise<boolean>((resolve) => {
    this.#shell.on('exit', () => resolve(true)).on('error', () => resolve(false));
    this.#shell.stdin.on('error', () => {});
  });

  wasSignalled(): Promise<boolean> {
    const answered = new Promise<boolean>((resolve) => this.#shell.stdout.once('data', () => resolve(false)));
    this.#shell.stdin.write('\n');
    return Promise.race([answered, this.#gone]);
  }

  dismiss(): void {
    this.#shell.kill('SIGKILL');
  }
}

/**
 * Tells `receive` of each signal that the wrapper gets, and whether its whole process group got it, as from Ctrl-C or a
 * shell's `kill %1`. The command then has it already, and would take a second one for impatience.
 */
export function watchSignals(receive: (signal: NodeJS.Signals, wentToGroup: boolean) => void): () => Promise<void> {
  let witness = new Witness();
  let queue = Promise.resolve();
  const onSignal = (signal: NodeJS.Signals): void => {
    queue = queue.then(async () => {
      const wentToGroup = await witness.wasSignalled();
      if (wentToGroup) witness = new Witness();
      receive(signal, wentToGroup);
    });
  };
  for (const signal of PASSED_ON) process.on(signal, onSignal);
  return async () => {
    for (const signal of PASSED_ON) process.off(signal, onSignal);
    await queue;
    witness.dismiss();
  };
}
