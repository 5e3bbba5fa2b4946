// What the viewer's server and the listener both do to keep others out.

import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import type { Server } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { TensorDumpError } from './errors.js';

export const LOOPBACK = '127.0.0.1';

/** Any port, as a tunnel may change it. A site that points its own name at this machine still sends that name. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;
const SOCKET_TABLE = '/proc/net/tcp';

export const isLoopbackHost = (host: string | undefined): boolean => LOOPBACK_HOST.test(host ?? '');

export const newSecret = (): string => randomBytes(16).toString('hex');

export function isSecret(given: string, secret: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(secret)];
  return a.length === b.length && timingSafeEqual(a, b);
}

/** Whether the other end of a loopback connection belongs to this user or to root. Only Linux can say that it does not. */
export function isOwnConnection({ localPort, remotePort }: Socket): boolean {
  if (!existsSync(SOCKET_TABLE)) return true;
  const [client, server] = [remotePort, localPort].map(
    (port) => `:${port?.toString(16).toUpperCase().padStart(4, '0')}`,
  );
  const owners = readFileSync(SOCKET_TABLE, 'utf8')
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter(([, local, remote, state]) => state === '01' && local.endsWith(client) && remote.endsWith(server))
    .map((fields) => Number(fields[7]));
  return owners.length > 0 && owners.every((uid) => uid === 0 || uid === process.getuid?.());
}

/** Gives the server's origin. Port 0 takes a free one. */
export async function listenOnLoopback(server: Server, port: number): Promise<string> {
  await once(server.listen(port, LOOPBACK), 'listening').catch((cause: NodeJS.ErrnoException) => {
    const problem = cause.code === 'EADDRINUSE' ? 'is in use' : `cannot be used (${cause.code})`;
    const advice = 'Give another --port, or none for a free one.';
    throw new TensorDumpError('OPTION', `port ${port} ${problem}. ${advice}`, { cause });
  });
  return `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
}
