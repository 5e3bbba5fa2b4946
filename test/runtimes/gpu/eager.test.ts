// TensorFlow.js and jax-js on WebGPU. test/package/gpu.slow.ts has the slower cases.
import { describe, expect, test } from 'vitest';
import { checkDump, diffDumps } from '../../../lib/index.js';
import { cli } from '../../support/process.js';
import { hasWebGpu } from '../../support/swiftshader.js';
import { contents } from '../captured.js';
import { lineOf, run } from './run.js';

describe.skipIf(!hasWebGpu).each([
  { runtime: 'TensorFlow.js', file: 'tfjs.cjs', origin: { name: 'hidden/Sqrt', step: 2 }, watched: 4 },
  { runtime: 'jax-js', file: 'jax.mjs', origin: { name: 'sqrt', step: 1 }, watched: 3 },
])('$runtime on webgpu', ({ runtime, file, origin, watched }) => {
  test('runs as it does unrecorded, and every value agrees with a run on the CPU', async () => {
    const [plain, gpu, cpu] = await Promise.all([
      run([file, 'webgpu', 'arithmetic']),
      run([file, 'webgpu', 'arithmetic'], 'full'),
      run([file, 'cpu', 'arithmetic'], 'full'),
    ]);
    expect(gpu.stdout).toBe(plain.stdout);
    const report = diffDumps(gpu.dir, cpu.dir);
    expect(report).toMatchObject({
      equal: true,
      compared: contents(cpu.dir).tensors.length,
      a: { backends: [{ runtime, name: 'webgpu', adapter: expect.stringContaining('SwiftShader') }] },
      b: { backends: [{ runtime, name: 'cpu', adapter: null }] },
    });
    // The GPU rounds differently, so these are not values of the CPU.
    expect(report.largestError.maxAbs).toBeGreaterThan(0);
    expect((await cli(['diff', gpu.dir, cpu.dir])).stdout).toContain(
      `The back ends differ: A ran ${runtime} on webgpu`,
    );
    expect(diffDumps(gpu.dir, gpu.dir).findings.map(({ topic }) => topic)).toEqual(['verdict']);
  });

  test('level watch keeps the step of a NaN, with its line, and no other', async () => {
    const { dir } = await run([file, 'webgpu', 'nan'], 'watch');
    expect(checkDump(dir)).toMatchObject({
      watched,
      wentWrong: 1,
      holes: [],
      unfinished: [],
      steps: { first: origin.step, last: origin.step },
      firstNaN: origin,
      nanOrigin: { source: { line: lineOf(file, 'The line of the NaN') } },
    });
    expect((await cli(['check', dir])).stdout).toContain(`back end  ${runtime} on webgpu (SwiftShader`);
  });

  test('a NaN that a guard discards is no fault, unless the program reads it', async () => {
    const [guarded, read] = await Promise.all(['guarded', 'read'].map((it) => run([file, 'webgpu', it], 'watch')));
    expect(checkDump(guarded.dir)).toMatchObject({ ok: true, wentWrong: 0, recorded: 0, notes: [] });
    expect(checkDump(read.dir)).toMatchObject({ ok: false, wentWrong: 1 });
    expect(contents(read.dir).tasks.map(({ name }) => name)).toContain('read');
  });
});

test.skipIf(!hasWebGpu)(
  'a batch that WebGPU drops is the same when recorded, and its values are not stored',
  async () => {
    const args = ['tfjs.cjs', 'webgpu', 'refused'];
    const [plain, { dir, stdout }] = await Promise.all([run(args), run(args, 'full')]);
    const printed = (text: string) => text.match(/^\S+ \{.*/gm);
    expect(printed(plain.stdout).map((line) => line.split(' ')[0])).toEqual(['0,0', '0,0', '0,0', '3,6']);
    expect(printed(stdout)).toEqual(printed(plain.stdout));
    const { values, skipped } = contents(dir);
    expect(['Square', 'Neg', 'Exp', 'Multiply', 'Sqrt'].map(values)).toEqual([[], [], [], [[3, 6]], [[1, 3]]]);
    expect(new Set(skipped.map(({ reason }) => reason.split(': ')[1]))).toEqual(
      new Set(['WebGPU refused a kernel, and dropped its whole batch']),
    );
  },
);

test.skipIf(!hasWebGpu)('record takes a tensor on the GPU as it is at the call', async () => {
  const { dir } = await run(['tfjs.cjs', 'webgpu', 'library'], 'full');
  expect(contents(dir).values('variable')).toEqual([
    [1, 4],
    [10, 40],
  ]);
});
