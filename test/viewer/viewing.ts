import { onTestFinished } from 'vitest';
import { openDump, TensorDumpCollector } from '../../lib/index.js';
import { DumpSnapshot } from '../../lib/viewer/snapshot.js';
import { CLI, start } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

/** Starts `tensordump view` for the length of the test. */
export async function view(args: string[], options = {}) {
  const server = start(process.execPath, [CLI, 'view', ...args], { timeout: 600_000, ...options });
  onTestFinished(async () => {
    server.child.kill();
    await server.ended;
  });
  const url = (await server.printed('/\n')).trim();
  const get = (topic: string, query = {}) => fetch(`${url}${topic}?${new URLSearchParams(query)}`);
  const ask = async (topic: string, query = {}) => {
    const response = await get(topic, query);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  return { ...server, url, get, ask };
}

export const serve = (...args: string[]) => view([...args, '--no-open']);

/** What the server would answer from, with no server. */
export function snapshot(path: string, other?: string, comparison = {}) {
  const [a, b] = [path, other].map((it) => it && openDump(it));
  onTestFinished(() => [a, b].map((dump) => dump?.close()));
  return new DumpSnapshot({ a, b, comparison, transcribe: () => [] });
}

/** A collector that records until the test ends, unless it is finalized before. */
export function running(options = {}) {
  const dump = new TensorDumpCollector({ dir: scratch(), bufferBytes: 2 ** 22, ...options });
  onTestFinished(() => void dump.finalizeSync());
  return dump;
}

/** Records some steps of a job, and returns its folder of runs. */
export function job(ranks: number[], steps: number, program: (dump, rank: number, step: number) => unknown) {
  const dir = scratch();
  const dumps = ranks.map((rank) => running({ dir, runId: 'job', rank }));
  for (let step = 0; step < steps; step++) {
    for (const [i, dump] of dumps.entries()) {
      program(dump, ranks[i], step);
      dump.nextStep();
    }
  }
  for (const dump of dumps) dump.finalizeSync();
  return dir;
}

export function numbers({ bits, base64 }): number[] {
  const { buffer } = new Uint8Array(Buffer.from(base64, 'base64'));
  return [...(bits === 32 ? new Float32Array(buffer) : new Float64Array(buffer))];
}

/** Three steps of x, a shifted x, its logarithm and their sum. The last step takes the logarithm of -0.5 and of 0. */
export const logRun = (options = {}, shift = 0) =>
  recordRun((dump) => {
    const tensor = (data: Float32Array) => ({ data, shape: [2, 3] });
    for (let step = 0; step < 3; step++) {
      const x = f32(4, 3, 1.5, 5, 2, 6);
      const shifted = x.map((value) => value - step + (step === 1 ? shift : 0));
      const logged = shifted.map(Math.log);
      dump.record('x', tensor(x));
      dump.beginTask('shift', { op: 'Sub', reads: ['x'] }).end({ shifted: tensor(shifted) });
      dump.beginTask('log', { op: 'Log', reads: ['shifted'] }).end({ logged: tensor(logged) });
      dump.beginTask('sum', { op: 'ReduceSum', reads: ['logged'] }).end({ total: f32(logged.reduce((a, b) => a + b)) });
      dump.nextStep();
    }
  }, options);

export const MARKUP = [
  '<img src=x onerror="document.title=1">',
  '</script><script>document.title=1</script>',
  '<!--<script>',
  '"><b>bold</b>&amp; #?=%',
  "$& $` $' ../层",
];
