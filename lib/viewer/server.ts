import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { messageOf, TensorDumpError, unexpected } from '../errors.js';
import { toJson } from '../json.js';
import { isLoopbackHost, isOwnConnection, isSecret, LOOPBACK, listenOnLoopback, newSecret } from '../loopback.js';
import { buildDocument } from './document.js';
import type { Follower } from './follow.js';
import type { Topic } from './protocol.js';
import { parseQuery } from './query.js';

/** A query may hold the longest name that a tensor can have, escaped. */
const MOST_HEADER_BYTES = 256 * 1024;

const REFUSAL = 'Open the whole address that "tensordump view" printed, with its token.';

const TYPES = { html: 'text/html', json: 'application/json', text: 'text/plain' } as const;

/** No question names a file, so nothing can be read but the dumps that the command was given. */
const TOPICS: readonly Topic[] = [
  'overview',
  'outline',
  'chart',
  'rows',
  'tensor',
  'history',
  'histogram',
  'channels',
  'plane',
];

function refuse(key: string, expected: string, text: string): never {
  throw unexpected('ARGUMENT', key, expected, text);
}

interface Serving {
  readonly url: string;
  /**
   * Leads to `url`, once. A browser is started with this, as other users can read its command line for as long as it
   * runs.
   */
  readonly ticketUrl: string;
  close(): void;
}

/** Serves the page and its answers on loopback, under a path that nobody can guess. Port 0 takes a free one. */
export async function serve(dump: Follower, port: number): Promise<Serving> {
  const { policy } = buildDocument({});
  const token = newSecret();
  let ticket = newSecret();

  async function respond(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const send = (status: number, type: keyof typeof TYPES, body: string, headers = {}): void => {
      response.writeHead(status, {
        'Content-Type': `${TYPES[type]}; charset=utf-8`,
        'Content-Length': Buffer.byteLength(body),
        'Content-Security-Policy': `${policy}; frame-ancestors 'none'`,
        'Cache-Control': 'no-store',
        'Cross-Origin-Opener-Policy': 'same-origin',
        'Cross-Origin-Resource-Policy': 'same-origin',
        'Referrer-Policy': 'no-referrer',
        'X-Content-Type-Options': 'nosniff',
        ...headers,
      });
      response.end(body);
    };
    const toPage = () => send(302, 'text', '', { Location: `/${token}/` });

    if (!isLoopbackHost(request.headers.host)) return send(403, 'text', `Use ${LOOPBACK} or localhost as the host.`);
    const [, given = '', path = '', query] = /^\/([^/?]*)([^?]*)\??(.*)$/.exec(request.url ?? '') ?? [];
    if (isSecret(given, ticket) && isOwnConnection(request.socket)) {
      ticket = newSecret();
      return toPage();
    }
    if (!isSecret(given, token)) return send(403, 'text', REFUSAL);
    if (request.method !== 'GET') return send(405, 'text', 'The viewer only reads.', { Allow: 'GET' });
    if (path === '') return toPage();
    const topic = TOPICS.find((name) => path === `/${name}`);
    if (!topic && path !== '/') return send(404, 'text', 'There is no such page.');

    const abandoned = new AbortController();
    response.on('close', () => abandoned.abort());
    try {
      if (!topic) return send(200, 'html', buildDocument({ overview: dump.overview() }).html);
      const { at = 0, ...fields } = parseQuery(query, refuse);
      if (topic !== 'overview')
        return send(200, 'json', toJson(await dump.current()[topic]({ at, ...fields }, abandoned.signal)));
      const overview = dump.overview();
      send(200, 'json', toJson(overview.version === fields.version ? null : overview));
    } catch (error) {
      send(error instanceof TensorDumpError ? 400 : 500, 'text', messageOf(error));
    }
  }

  const server = createServer({ maxHeaderSize: MOST_HEADER_BYTES }, respond);
  const origin = await listenOnLoopback(server, port);
  return {
    url: `${origin}/${token}/`,
    ticketUrl: `${origin}/${ticket}`,
    close: () => server.close().closeAllConnections(),
  };
}
