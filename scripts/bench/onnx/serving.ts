// An embedding server in a process of its own, and concurrent requests to it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { CLI } from '../../paths.js';

const CLIENTS = 8;

export interface Server {
  /** How many requests it has been sent. */
  sent: number;
  /** Keeps several requests under way for so long. Gives the numbers of those whose embedding was not finite. */
  load(milliseconds: number, isBad?: (request: number) => boolean): Promise<number[]>;
  memory(): Promise<number>;
  stop(): Promise<void>;
}

/** With `dir`, it runs at level `watch`. */
export async function serve(path: string, tokens: number, dir?: string): Promise<Server> {
  const recorder = dir ? [CLI, 'run', '--dump-tensor=watch', '--dir', dir, '--', process.execPath] : [];
  const child = spawn(process.execPath, [...recorder, join(__dirname, 'server.cjs'), path, String(tokens)]);
  const [errors, ended] = [text(child.stderr), once(child, 'close')];
  const [printed] = await Promise.race([once(child.stdout, 'data'), ended.then(() => [])]);
  if (!printed) throw new Error(`the server did not start: ${await errors}`);
  const agent = new Agent({ keepAlive: true });
  const ask = async (url: string): Promise<string> => {
    const [response] = await once(get({ host: '127.0.0.1', port: Number(printed), path: url, agent }), 'response');
    return text(response);
  };
  const server: Server = {
    sent: 0,
    async load(milliseconds, isBad = () => false) {
      const end = performance.now() + milliseconds;
      const spoilt: number[] = [];
      const client = async () => {
        while (performance.now() < end) {
          const id = server.sent++;
          if ((await ask(`/${isBad(id) ? 'bad' : 'good'}/${id}`)) !== 'true') spoilt.push(id);
        }
      };
      await Promise.all(Array.from({ length: CLIENTS }, client));
      return spoilt;
    },
    memory: async () => Number(await ask('/memory')),
    async stop() {
      await ask('/stop').catch(() => child.kill());
      agent.destroy();
      await ended;
    },
  };
  return server;
}
