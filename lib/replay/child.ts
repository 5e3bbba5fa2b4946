// Runs jobs in a child process, so that a runtime that crashes or hangs is a result and not the end of the command.
import { type ChildProcess, fork } from 'node:child_process';
import { join } from 'node:path';
import type { ChildMessage, Jobs } from './jobs.js';
import type { JobProgress } from './run-model.js';

export type Outcome<Result> =
  | { readonly kind: 'done'; readonly result: Result }
  | { readonly kind: 'error'; readonly message: string }
  /** `reason` is a signal or an exit code. `output` is the end of the child's standard error. */
  | { readonly kind: 'crash'; readonly reason: string; readonly output: string }
  | { readonly kind: 'hang'; readonly afterMs: number };

export interface JobOptions {
  /** How long the job may go without reporting progress. */
  readonly timeoutMs: number;
  onProgress?(progress: JobProgress): void;
}

/** A short timeout is meant for a node. Starting Node and loading a model get at least this long. */
const LOADING_MS = 60_000;
const OUTPUT_CHARACTERS = 2000;

/** One job at a time. The process serves one after another, and a new one is started after a crash or a hang. */
export class Child {
  #process?: ChildProcess;
  #output = '';

  run<Name extends keyof Jobs>(
    name: Name,
    job: Parameters<Jobs[Name]>[0],
    { timeoutMs, onProgress }: JobOptions,
  ): Promise<Outcome<Awaited<ReturnType<Jobs[Name]>>>> {
    const child = this.#process ?? this.#start();
    return new Promise((resolve, reject) => {
      let timer: NodeJS.Timeout | undefined;
      let hungAfterMs: number | undefined;
      const wait = (ms: number) => {
        clearTimeout(timer);
        timer = setTimeout(() => {
          hungAfterMs = ms;
          child.kill('SIGKILL');
        }, ms);
      };
      const stopWatching = () => {
        clearTimeout(timer);
        child.off('message', onMessage).off('close', onClose).off('error', onError);
      };
      const onMessage = (message: ChildMessage) => {
        if (hungAfterMs !== undefined) return;
        if (message.kind === 'progress') {
          wait(message.loading ? Math.max(timeoutMs, LOADING_MS) : timeoutMs);
          return onProgress?.(message);
        }
        stopWatching();
        resolve(message as Outcome<never>);
      };
      const onClose = (code: number | null, signal: string | null) => {
        stopWatching();
        if (hungAfterMs !== undefined) resolve({ kind: 'hang', afterMs: hungAfterMs });
        else resolve({ kind: 'crash', reason: signal ?? `exit code ${code}`, output: this.#output.trim() });
      };
      const onError = (error: Error) => {
        stopWatching();
        reject(error);
      };
      child.on('message', onMessage).on('close', onClose).on('error', onError);
      wait(Math.max(timeoutMs, LOADING_MS));
      // If this fails the process has ended, which `close` reports.
      child.send({ name, job }, () => {});
    });
  }

  /** Ends the process. It holds nothing that a finished job has not saved. */
  close(): void {
    this.#process?.kill('SIGKILL');
    this.#process = undefined;
  }

  #start(): ChildProcess {
    const child = fork(join(__dirname, 'child-main.js'), [String(process.pid)], {
      execArgv: [],
      // A preload that it inherits must not record it a second time.
      env: { ...process.env, TENSORDUMP_LEVEL: 'off' },
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    this.#output = '';
    child.stderr?.setEncoding('utf8').on('data', (text: string) => {
      this.#output = (this.#output + text).slice(-OUTPUT_CHARACTERS);
    });
    child.on('exit', () => {
      if (this.#process === child) this.#process = undefined;
    });
    this.#process = child;
    return child;
  }
}
