import { zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { diffDumps } from '../../lib/index.js';
import { npy, saved } from '../support/files.js';
import { cli } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';

const model = (last: number) =>
  recordRun((dump) => {
    const h = { data: f32(1, 2, 3, last), shape: [2, 2] };
    dump.beginTask('layer1', { inputs: { x: f32(1, 2) }, op: 'Gelu' }).end({ h });
    dump.beginTask('sum', { reads: ['h'] }).end({ y: f32(6 + last) });
  });

const single = (tensor, options?, name = 'x') => recordRun((dump) => dump.record(name, tensor), options);

test('the first line is the answer, and the jump and the other pairs follow', async () => {
  expect(await cli(['diff', model(5), model(4)])).toMatchObject({
    code: 1,
    stdout: `\
First divergence: h from layer1 at step 0
  1 of 4 values differs, in float32 [2, 2]
  worst at [1, 1]: 5 in A, 4 in B
  max abs 1, max rel 0.2, cosine 0.993999, SNR 14.8 dB
  tolerance: atol 4e-4, rtol 1e-4

The error jumps in layer1 (Gelu) at step 0, although its inputs agree:
  input   x  error 0
  output  h  error 0.2

2 of 3 pairs differ:
step  name  shape   differing  max abs  max rel    cosine  SNR dB  worst at
   0  h     [2, 2]          1        1      0.2  0.993999    14.8  [1, 1]
   0  y     [1]             1        1   0.0909  1.000000      20  [0]
`,
  });
});

test('--json prints what diffDumps returns, with non-finite numbers as strings', async () => {
  const [a, b] = [model(Number.NaN), model(4)];
  const { code, stdout } = await cli(['diff', a, b, '--json']);
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toEqual(diffDumps(a, b));
  expect(JSON.parse(stdout).firstDivergence).toMatchObject({ name: 'h', maxAbs: 'Infinity', worst: { a: 'NaN' } });
});

test('past --max-pairs, each row is the worst of its pairs, and rows that agree are left out', async () => {
  const errors = { 3: 1, 40: 1, 41: 5, 99: 2 };
  const [a, b] = [errors, {}].map((added) =>
    recordRun((dump) => Array.from({ length: 100 }, (_, i) => dump.record(`t${i}`, f32(10 + (added[i] ?? 0))))),
  );
  const { stdout } = await cli(['diff', a, b, '--max-pairs', '10']);
  expect(stdout.match(/(?<=^ +0 +)t\d+/gm)).toEqual(['t3', 't41', 't99']);
  expect(stdout).toContain('the worst of 16 pairs');
});

test('zeros equal zeros, with no NaN in the report', async () => {
  const zeros = single(f32(0, 0));
  expect(await cli(['diff', zeros, zeros])).toMatchObject({ code: 0, stdout: 'Equal: 1 pair agrees exactly.\n' });
  expect((await cli(['diff', zeros, zeros, '--json'])).stdout).not.toContain('NaN');
});

test('a given tolerance decides', async () => {
  const paths = [model(4.5), model(4)];
  expect(await cli(['diff', ...paths, '--atol', '0.5'])).toMatchObject({ code: 0 });
  expect(await cli(['diff', ...paths, '--rtol', '0.1'])).toMatchObject({ code: 1 });
});

const six = (shape) => ({ data: f32(1, 2, 3, 4, 5, 6), shape });

test.each([
  ['the shapes differ: [2, 3] in A, [3, 2] in B', 1, () => [single(six([2, 3])), single(six([3, 2]))]],
  ['compared by statistics only', 0, () => [1, 2].map(() => single(f32(1), { level: 'stats' }))],
  [
    '2 pairs agree by their values or statistics',
    0,
    () =>
      [1, 2].map(() =>
        recordRun((dump) => ['x', 'y'].map((name) => dump.record(name, f32(1))), { level: 'stats', mark: ['x'] }),
      ),
  ],
  ['Nothing was compared.', 1, () => [single(f32(1)), saved('y.npy', npy('<f4', [1], f32(1)))]],
  [
    '9007199254740993 in A, 9007199254740992 in B',
    1,
    () => [1n, 0n].map((n) => single(BigInt64Array.of(2n ** 53n + n))),
  ],
  ['First divergence: \\u001b[2J', 1, () => [1, 2].map((value) => single(f32(value), {}, '\u001b[2J'))],
])('the report says "%s"', async (text, code, paths) => {
  expect(await cli(['diff', ...paths()])).toMatchObject({ code, stdout: expect.stringContaining(text) });
});

test('one path is enough to compare two steps', async () => {
  const run = recordRun((dump) => {
    dump.record('w', f32(1));
    dump.nextStep();
    dump.record('w', f32(2));
  });
  expect((await cli(['diff', run, '--step-a', '1', '--step-b', '0'])).stdout).toContain('w at step 1 against 0');
});

test.each([
  [['a'], "missing argument 'b'"],
  [['a', 'b', '--atol', 'small'], 'Expected 0 or more'],
  [['no-such-run', 'b'], 'no-such-run'],
])('diff %j exits 2', async (args, message) => {
  expect(await cli(['diff', ...args])).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
});

test.for([1000, 2 ** 20])('a flipped bit in an .npz of %i values is damage, to diff and check alike', async (size) => {
  const ones = new Float32Array(size).fill(1);
  const sound = zipSync({ 'x.npy': npy('<f4', [size], ones), 'y.npy': npy('<f4', [1], f32(NaN)) }, { level: 0 });
  const flipped = Buffer.from(sound);
  flipped[flipped.lastIndexOf(Buffer.from(f32(1).buffer))] ^= 1;
  const damaged = saved('a.npz', flipped);
  for (const other of [saved('b.npz', sound), single(ones, { level: 'stats' })]) {
    const { code, stdout } = await cli(['diff', damaged, other, '--json']);
    expect(code).toBe(1);
    expect(JSON.parse(stdout)).toMatchObject({ equal: false, a: { damaged: 1 }, b: { damaged: 0 } });
  }
  const { code, stdout } = await cli(['check', damaged, '--json']);
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({ damaged: 1, checked: 1, firstNaN: { name: 'y' } });
});
