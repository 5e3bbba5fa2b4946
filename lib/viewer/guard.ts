import { randomBytes, timingSafeEqual } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import type { Socket } from 'node:net';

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
