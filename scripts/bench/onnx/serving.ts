// An embedding server in a process of its own, and concurrent requests to it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { Agent, get } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { CLI, ROOT } from '../measure.js';

const { graph, model, op, T, value } = require('../../../test/runtimes/onnx/models.ts');

const CLIENTS = 8;

export const pretrained = (name: string): string => join(ROOT, '.tools', 'models', name, 'onnx', 'model.onnx');

/** Says so if one of these files is missing, so that the other suites can go on. */
export function isBuilt(...paths: string[]): boolean {
  const missing = paths.find((path) => !existsSync(path));
  if (missing) console.error(`skipped: ${missing} is missing. "npm run test:models" builds it`);
  return !missing;
}

/** MiniLM with the usual mean over the unmasked tokens, as `embedding`. Protobuf merges two models that are joined. */
export function pooledEncoder(folder: string): string {
  const nodes = [
    op('Cast', 'attention_mask', 'pool_mask', { to: T.float32 }),
    op('Unsqueeze', 'pool_mask', 'pool_row', { axes: [1] }),
    op('MatMul', 'pool_row last_hidden_state', 'pool_sum'),
    op('ReduceSum', 'pool_row', 'pool_count'),
    op('Div', 'pool_sum pool_count', 'embedding'),
  ];
  const pooling = model(graph([], nodes, [value('embedding')]), { opsetImport: [] });
  const path = join(folder, 'pooled.onnx');
  writeFileSync(path, Buffer.concat([readFileSync(pretrained('minilm')), pooling]));
  return path;
}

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
