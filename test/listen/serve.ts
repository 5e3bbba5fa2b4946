import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';

export type Files = Record<string, string | Uint8Array>;

interface Hooks {
  /** Gets the path of each GET. */
  requests?: string[];
  onPost?(request: IncomingMessage): Promise<unknown>;
}

function installed(path: string): Uint8Array | undefined {
  const file = join(import.meta.dirname, '..', path);
  return path.startsWith('/node_modules/') && existsSync(file) ? readFileSync(file) : undefined;
}

/** Serves files by their paths, and the tests' packages, on another port of this machine, as a user's own server would. */
export async function serve(files: Files = {}, { requests = [], onPost }: Hooks = {}) {
  const server = createServer(async (request, response) => {
    if (request.method === 'POST') {
      await onPost?.(request);
      return void response.writeHead(204).end();
    }
    const path = new URL(request.url ?? '', 'http://127.0.0.1').pathname;
    const body = files[path] ?? installed(path) ?? (path === '/' ? '<!doctype html>' : undefined);
    const type = /\.m?js$/.test(path) ? 'text/javascript' : path.endsWith('.wasm') ? 'application/wasm' : 'text/html';
    requests.push(path);
    response.writeHead(body === undefined ? 404 : 200, { 'Content-Type': type }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { origin, close: () => server.close().closeAllConnections() };
}
