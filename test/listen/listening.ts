import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { CLI, start } from '../support/process.js';
import { scratch } from '../support/scratch.js';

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

/** Serves files by their paths on another port of this machine, as a user's own server would. Gives its origin. */
export async function site(files: Record<string, string | Uint8Array> = {}): Promise<string> {
  const server = createServer(({ url = '' }, response) => {
    const type = /\.m?js$/.test(url) ? 'text/javascript' : url.endsWith('.wasm') ? 'application/wasm' : 'text/html';
    response.writeHead(200, { 'Content-Type': type }).end(files[url] ?? '<!doctype html>');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
