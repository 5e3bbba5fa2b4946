// The server of `tensordump listen`: it hands out the browser module, and takes its connections.
import { readFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import { WebSocketServer } from 'ws';
import { BATCH_BYTES, MOST_TENSOR_BYTES, PROTOCOL } from '../browser/protocol.js';
import { distPath } from '../dist-path.js';
import { isLoopbackHost, isSecret, listenOnLoopback, newSecret } from '../loopback.js';
import type { Ending } from '../record/sink.js';
import { type Listener, PageConnection } from './connection.js';
import { MOST_CALL_BYTES } from './decode.js';

const MOST_PAGES = 64;
const MOST_CONNECTIONS_A_MINUTE = 1200;

const ENTRY = 'tensordump.js';
const LIBRARY = 'tensordump-browser.js';

/** The address that is printed gives the library, already connected. */
const entry = (): string => `export * from './${LIBRARY}';
import { connect } from './${LIBRARY}';
await connect(import.meta.url);
`;
const library = (): string => readFileSync(distPath('browser/index.mjs'), 'utf8');
const FILES = new Map([
  [ENTRY, entry],
  [LIBRARY, library],
]);

interface Listening {
  readonly url: string;
  /** Ends every stream, and resolves when they are finalized. */
  close(ending?: Ending): Promise<void>;
}

type Refusal = readonly [status: number, why: string];

export async function listen(listener: Listener, port: number): Promise<Listening> {
  const token = newSecret();
  const connections = new Set<PageConnection>();
  let recent: number[] = [];

  /** The part of the path after the token. */
  function admit({ headers, url = '' }: IncomingMessage): string | Refusal {
    if (!isLoopbackHost(headers.host)) return [403, 'Use 127.0.0.1 or localhost as the host.'];
    const [, given = '', rest = ''] = /^\/([^/?]*)\/([^?]*)/.exec(url) ?? [];
    return isSecret(given, token)
      ? rest
      : [403, 'Use the whole address that "tensordump listen" printed, with its token.'];
  }

  function refusalOfPage(request: IncomingMessage): Refusal | undefined {
    const path = admit(request);
    if (typeof path !== 'string') return path;
    recent = recent.filter((time) => time > performance.now() - 60_000);
    const why =
      request.headers['sec-websocket-protocol'] !== PROTOCOL
        ? 'its module is of another version of tensordump'
        : connections.size >= MOST_PAGES
          ? `${MOST_PAGES} pages are connected`
          : recent.length >= MOST_CONNECTIONS_A_MINUTE &&
            `${MOST_CONNECTIONS_A_MINUTE} have connected in the last minute`;
    if (!why) return void recent.push(performance.now());
    listener.tell(`a page was refused, as ${why}`);
    return [429, why];
  }

  const server = createServer((request, response) => {
    const path = admit(request);
    const file = typeof path === 'string' && request.method === 'GET' ? FILES.get(path) : undefined;
    const [status, body] = file ? [200, file()] : typeof path === 'string' ? [404, 'There is no such file.'] : path;
    response.writeHead(status, {
      'Content-Type': `text/${file ? 'javascript' : 'plain'}; charset=utf-8`,
      'Cache-Control': 'no-store',
      'X-Content-Type-Options': 'nosniff',
      // The page is on another origin, and may be cross-origin isolated. Only the token guards these files.
      ...(file && { 'Access-Control-Allow-Origin': '*', 'Cross-Origin-Resource-Policy': 'cross-origin' }),
    });
    response.end(body);
  });

  const sockets = new WebSocketServer({
    noServer: true,
    maxPayload: MOST_TENSOR_BYTES + BATCH_BYTES + MOST_CALL_BYTES,
    verifyClient: ({ req }, done) => {
      const refusal = refusalOfPage(req);
      done(!refusal, refusal?.[0], refusal?.[1]);
    },
  });
  server.on('upgrade', (request, socket, head) =>
    sockets.handleUpgrade(request, socket, head, (webSocket) => {
      const connection = new PageConnection(webSocket, listener, request.url?.endsWith('/worker') ?? false);
      connections.add(connection);
      void connection.finished.then(() => connections.delete(connection));
    }),
  );

  const origin = await listenOnLoopback(server, port);
  return {
    url: `${origin}/${token}/${ENTRY}`,
    async close(ending) {
      server.close().closeAllConnections();
      for (const connection of connections) connection.end(ending);
      await Promise.all([...connections].map(({ finished }) => finished));
    },
  };
}
