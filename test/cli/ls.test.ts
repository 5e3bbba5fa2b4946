import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const run = (options = {}) =>
  recordRun((dump) => {
    dump.record('loss', f32(1, Number.NaN, 3));
    dump.nextStep();
    dump.beginTask('dense', { inputs: { x: Int8Array.of(0, 4) } }).end({ 层1: { data: f32(-Infinity), shape: [] } });
  }, options);

const rows = async (args: string[]) =>
  (await cli(['ls', ...args, '--json'])).stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

test('the table is aligned, wide characters included, and a NaN is no finding', async () => {
  expect(await cli(['ls', run()])).toMatchObject({
    code: 0,
    stdout: `\
step  task   role    name  dtype    shape  min  max  mean  std
   0  -      value   loss  float32  [3]      1    3     2    1  1 NaN
   1  dense  input   x     int8     [2]      0    4     2    2
   1  dense  output  层1   float32  []       -    -     -    -  1 -Inf
`,
  });
});

test('--json gives a line a tensor', async () => {
  expect(await rows([run({ level: 'stats', mark: ['x'] })])).toMatchObject([
    {
      name: 'loss',
      step: 0,
      task: null,
      role: 'value',
      dtype: 'float32',
      shape: [3],
      stored: false,
      stats: { nan: 1, min: 1, max: 3, mean: 2 },
    },
    { name: 'x', step: 1, task: 'dense', role: 'input', stored: true, stats: { zeros: 1, std: 2 } },
    { name: '层1', stats: { posInf: 0, negInf: 1, min: null, max: null, mean: null, std: null } },
  ]);
});

test.each([
  [['--name', 'l*'], ['loss']],
  [['--step', '0'], ['loss']],
  [['--task', 'd*', '--role', 'output'], ['层1']],
])('%j filters', async (filter, names) => {
  expect((await rows([run(), ...filter])).map(({ name }) => name)).toEqual(names);
});

test('a filter that matches nothing is said, on standard error', async () => {
  expect(await cli(['ls', run(), '--step', '7'])).toMatchObject({
    code: 0,
    stdout: '',
    stderr: 'tensordump: no tensor matches --step 7\n',
  });
});

test('there is no colour in a pipe, even in CI, unless it is forced', async () => {
  const ls = async (env) =>
    (await cli(['ls', run()], { env: { NO_COLOR: undefined, FORCE_COLOR: undefined, ...env } })).stdout;
  expect(await ls({ CI: '1' })).not.toContain('\u001b');
  expect(await ls({ FORCE_COLOR: '1' })).toContain('\u001b[31m1 NaN');
});

test('an export is listed with the steps, tasks and roles of its run', async () => {
  const [path, out] = [run(), join(scratch(), 'run.npz')];
  await cli(['export', path, '--out', out]);
  const { stdout } = await cli(['ls', out]);
  expect(stdout).toMatch(/^ +1 +dense +input +x /m);
  expect(stdout).toBe((await cli(['ls', path])).stdout);
});
