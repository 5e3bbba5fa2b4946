import { onTestFinished } from 'vitest';
import { CLI, start } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';

/** Starts `tensordump view` for the length of the test. */
export async function view(args: string[], options = {}) {
  const server = start(process.execPath, [CLI, 'view', ...args], options);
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
