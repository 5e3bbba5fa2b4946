import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { CLI, start } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { type Files, serve } from './serve.js';

/** Starts `tensordump listen`, which is killed when the test ends. */
export async function listening(...flags: string[]) {
  const cwd = scratch();
  const started = start(process.execPath, [CLI, 'listen', ...flags], { cwd });
  onTestFinished(() => void started.child.kill('SIGKILL'));
  await started.printed('Ctrl-C');
  const url = (await started.printed('.js\n')).trim();
  const stop = () => {
    started.child.kill('SIGINT');
    return started.ended;
  };
  return { ...started, url, dir: join(cwd, 'tensor-dumps'), stop };
}

/** Serves files until the test ends. */
export async function site(files: Files = {}, requests?: string[]): Promise<string> {
  const { origin, close } = await serve(files, { requests });
  onTestFinished(close);
  return origin;
}
