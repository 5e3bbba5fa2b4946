// The control channel: a Unix socket on which any process of the command can ask for a stop.
import { randomBytes } from 'node:crypto';
import { createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ControlChannel, requestFor, STOPS, type Stop } from '../../record/stop.js';

/** The whole of `sun_path`, since versions of Node disagree on whether a shorter abstract name is padded. */
const ADDRESS_BYTES = 108;
/** Anyone can connect, so strangers must not use up the descriptors. A real request is read as soon as it is accepted. */
const MOST_CONNECTIONS = 8;

export const randomHex = (bytes: number): string => randomBytes(bytes).toString('hex');

/** Linux's abstract sockets need no disk, which may be full or stuck. macOS has none. */
export function newChannel(): ControlChannel {
  const name = `tensordump-${randomHex(8)}`;
  const address = process.platform === 'linux' ? `\0${name}`.padEnd(ADDRESS_BYTES, '\0') : join(tmpdir(), name);
  return { address, secret: randomHex(16) };
}

/**
 * A process that asks waits until it is hung up on, so `onStop` runs before its parent can see it exit, and go on to the
 * next command of a script. Returns the way to close the channel.
 */
export function listen(
  channel: ControlChannel,
  onStop: (stop: Stop) => void,
  onError: (error: NodeJS.ErrnoException) => void,
): () => void {
  const open = new Set<Socket>();
  const server = createServer((socket) => {
    if (open.add(socket).size > MOST_CONNECTIONS) [...open][0].destroy();
    socket.on('error', () => {}).on('close', () => open.delete(socket));
    socket.once('data', (request) => {
      const stop = Object.values(STOPS).find((it) => requestFor(it, channel) === request.toString());
      if (stop) onStop(stop);
      socket.destroy();
    });
  });
  server.on('error', onError).listen({ path: channel.address, exclusive: true });
  return () => {
    server.close();
    for (const socket of open) socket.destroy();
  };
}
