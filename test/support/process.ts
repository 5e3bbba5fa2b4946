import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '..', '..');
export const CLI = join(ROOT, 'dist', 'cli', 'main.js');

export interface Ended {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

export interface Started {
  child: ChildProcess;
  ended: Promise<Ended>;
  /** Resolves with the standard output so far once either stream has shown the text. */
  printed(text: string): Promise<string>;
}

/** Starts a program. One that hangs is killed, so that the test fails on its signal. */
export function start(command: string, args: string[], options: SpawnOptions = {}): Started {
  // `_` would tell `run` that it is under nohup, when the tests are.
  const env = { ...process.env, NO_COLOR: '1', NODE_EXTRA_CA_CERTS: undefined, _: undefined, ...options.env };
  const child = spawn(command, args, { timeout: 100_000, killSignal: 'SIGKILL', ...options, env });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream]?.setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
      child.emit('output');
    });
  }
  const ended = new Promise<Ended>((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => resolve({ code, signal, ...output }));
  });
  const printed = (text: string) =>
    new Promise<string>((resolve, reject) => {
      const look = () => (output.stdout.includes(text) || output.stderr.includes(text)) && resolve(output.stdout);
      child.on('output', look);
      look();
      ended.then((end) => reject(new Error(`ended before it printed "${text}": ${JSON.stringify(end)}`)), reject);
    });
  return { child, ended, printed };
}

export const node = (args: string[], options?: SpawnOptions) => start(process.execPath, args, options).ended;

/** Runs the `tensordump` command. */
export const cli = (args: string[], options?: SpawnOptions) => node([CLI, ...args], options);
