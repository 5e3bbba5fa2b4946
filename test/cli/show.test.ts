import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseSlice } from '../../lib/analyze/slice.js';
import { jsonElement, readElements } from '../../lib/analyze/values.js';
import { formatArray } from '../../lib/cli/show/array.js';
import { openDump } from '../../lib/index.js';
import { cli } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const { PYTHON_WITH_NUMPY, FORMAT_CORPUS } = process.env;
const single = (tensor, options?) => recordRun((dump) => dump.record('t', tensor), options);
const json = async (args: string[]) => JSON.parse((await cli(['show', ...args, '--json'])).stdout);

test('a tensor is shown with its statistics, values and histogram', async () => {
  const { code, stdout } = await cli([
    'show',
    single({ data: f32(0, 1.5, Number.NaN, 6, 0.25, 0), shape: [2, 3] }),
    't',
  ]);
  expect(code).toBe(0);
  expect(stdout).toContain('t  float32 [2, 3]');
  expect(stdout).toContain('1 NaN; first NaN at [0, 2]');
  expect(stdout).toContain('[[0.   1.5   nan]\n [6.   0.25 0.  ]]');
  expect(stdout).toMatch(/0 to 1 {2}3 {2}█{40}\n1 to 2 {2}1 {2}█{13}▍\n/);
});

test('a large array is summarised, unless --all is given', async () => {
  const path = single(Int16Array.from({ length: 2000 }, (_, i) => i));
  expect((await cli(['show', path, 't'])).stdout).toContain('[   0    1    2 ... 1997 1998 1999]');
  expect((await cli(['show', path, 't', '--all', '--no-histogram'])).stdout).toContain(' 1234');
  expect((await cli(['show', path, 't', '--slice', '-1:-4:-1'])).stdout).toContain('[1999 1998 1997]');
  expect((await json([path, 't', '--slice', '10:12'])).slice).toEqual({ shape: [2], values: [10, 11] });
});

test.each([
  [f32(0.5, Number.NaN, Infinity, -Infinity, -0, 5, 6, 7, 8), [0.5, 'NaN', 'Infinity', '-Infinity', -0, 5, 6, 7]],
  [BigInt64Array.of(-3n, 2n ** 53n + 1n), [-3, '9007199254740993']],
  [{ data: f32(1, -2), dtype: 'complex64', shape: [1] }, [[1, -2]]],
  [{ data: Uint16Array.of(0x3c00), dtype: 'float16' }, [1]],
  [{ data: f32(), shape: [0, 3] }, []],
])('head is exact in JSON (%#)', async (tensor, head) => {
  expect((await json([single(tensor), 't'])).head).toEqual(head);
});

test('a tensor without values shows its statistics and how to keep them', async () => {
  const path = single(f32(1, 3), { level: 'stats' });
  expect(await cli(['show', path, 't'])).toMatchObject({ code: 0, stdout: expect.stringMatching(/mean 2.*--mark/s) });
  expect(await json([path, 't'])).toMatchObject({ stored: false, head: null });
});

test('of several with one name the first is shown, and options pick another', async () => {
  const path = recordRun((dump) => {
    for (let step = 0; step < 3; step++, dump.nextStep()) for (const i of [0, 1]) dump.record('x*', f32(10 * step + i));
    dump.record('xy', f32(99));
  });
  expect((await cli(['show', path, 'x*'])).stderr).toContain('the first of 6');
  expect(await json([path, 'x*', '--step', '1'])).toMatchObject({ head: [10], occurrences: 2 });
  expect((await json([path, 'x*', '--step', '1', '--occurrence', '1'])).head).toEqual([11]);
  expect((await json([path, 'x*', '--occurrence', '-1'])).head).toEqual([21]);
});

test.each([
  [['encoder/wieght'], /nearest names are:\n {2}encoder\/weight\n/],
  [['bias'], /nearest names are:\n {2}encoder\/bias\n/],
  [['dense'], /is a task/],
  [['out', '--step', '4'], /matches --step 4\. It was recorded at step 0/],
  [['out', '--occurrence', '1'], /it is there 1 time/],
  [['out', '--slice', '5'], /an index from -1 to 0/],
])('%j exits 2 and says what there is', async (args, message) => {
  const path = recordRun((dump) => {
    dump.beginTask('dense', { inputs: { 'encoder/bias': f32(1), 'encoder/weight': f32(1) } }).end({ out: f32(1) });
  });
  expect(await cli(['show', path, ...args])).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});

test.skipIf(!PYTHON_WITH_NUMPY)('slices are printed as NumPy prints them, to the character', () => {
  const file = join(scratch(), 'arrays.npz');
  const script = join(import.meta.dirname, 'fixtures', 'numpy_prints.py');
  const cases = JSON.parse(execFileSync(PYTHON_WITH_NUMPY, [script, file], { encoding: 'utf8' }));
  const dump = openDump(file);
  const tensors = new Map([...dump.tensors()].map((tensor) => [tensor.name, tensor]));
  expect(cases.length).toBeGreaterThan(300);
  for (const { name, slice, printed } of cases) {
    const tensor = tensors.get(name);
    const ours = formatArray(tensor, parseSlice(slice, tensor.shape), { all: false, width: 75 });
    expect.soft(ours, `${tensor.dtype} [${tensor.shape}] [${slice}]`).toBe(printed);
  }
  dump.close();
});

test.skipIf(!FORMAT_CORPUS)('head agrees with NumPy on every file of the corpus', () => {
  const entries = JSON.parse(readFileSync(join(FORMAT_CORPUS, 'expected.json'), 'utf8')).filter(
    (entry) => entry.tensors,
  );
  expect(entries.length).toBeGreaterThan(80);
  for (const { file, tensors } of entries) {
    const dump = openDump(join(FORMAT_CORPUS, file));
    const read = [...dump.tensors()];
    for (const { name, head } of tensors) {
      const tensor = read.find((candidate) => candidate.name === name) ?? read[0];
      expect.soft(readElements(tensor, 0, 8).map(jsonElement), `${file} ${name}`).toEqual(head);
    }
    dump.close();
  }
});

test('one argument is a name, also where a file has that name', async () => {
  const cwd = scratch();
  recordRun((dump) => dump.record('output', f32(7)), { dir: join(cwd, 'tensor-dumps') });
  writeFileSync(join(cwd, 'output'), 'a log');
  expect(await cli(['show', 'output'], { cwd })).toMatchObject({ code: 0, stdout: expect.stringContaining('[7.]') });
  expect(await cli(['show', 'tensor-dumps'], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("if tensor-dumps is the dump, give a tensor's name after it"),
  });
});
