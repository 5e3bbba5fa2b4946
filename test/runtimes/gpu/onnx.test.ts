// onnxruntime-node's provider webgpu, with the feeds and the outputs in GPU memory.
import { describe, expect, test } from 'vitest';
import { checkDump, diffDumps } from '../../../lib/index.js';
import { hasWebGpu } from '../../support/swiftshader.js';
import { contents } from '../captured.js';
import { op } from '../onnx/models.js';
import { modelOf, run } from './run.js';

describe.skipIf(!hasWebGpu)('on webgpu', () => {
  test('inner values are those of the GPU, so diff names the kernel that parts from the CPU', async () => {
    // SwiftShader's log of zero is finite. The provider has no Softsign.
    const path = modelOf([op('Softsign', 'x', 'soft'), op('Log', 'soft', 'log'), op('Sigmoid', 'log', 'y')]);
    const [gpu, cpu] = await Promise.all(['webgpu', 'cpu'].map((it) => run(['onnx.cjs', it, path, '0,3'], 'full')));
    expect(gpu.stdout).toMatch(/^gpu-buffer gpu-buffer /);
    expect([gpu, cpu].map(({ dir }) => Number.isFinite(contents(dir).values('log')[0][0]))).toEqual([true, false]);
    expect(diffDumps(gpu.dir, cpu.dir)).toMatchObject({
      firstDivergence: { op: 'Log' },
      a: { backends: [{ runtime: 'onnxruntime-node', name: 'webgpu' }] },
      b: { backends: [{ runtime: 'onnxruntime-node', name: 'cpu' }] },
    });
    expect(checkDump(gpu.dir)).toMatchObject({
      holes: [],
      notes: [expect.stringMatching(/CPU.*: SOFT \(Softsign\)$/)],
    });
    expect(checkDump(cpu.dir).notes).toEqual([]);
  });

  test('a session that lists the CPU first still runs on the GPU, and the dump says so', async () => {
    const path = modelOf([op('Softsign', 'x', 'soft'), op('Log', 'soft', 'log'), op('Sigmoid', 'log', 'y')]);
    const { dir } = await run(['onnx.cjs', 'cpu,webgpu', path, '0,3'], 'full');
    expect(Number.isFinite(contents(dir).values('log')[0][0])).toBe(true);
    expect(checkDump(dir)).toMatchObject({
      backends: [{ name: 'webgpu' }],
      notes: [expect.stringMatching(/CPU.*: SOFT \(Softsign\)$/)],
    });
  });

  test('level watch finds a NaN in an output that stays there, and traces it to its node', async () => {
    const path = modelOf([op('Neg', 'x', 'negated'), op('Sqrt', 'negated', 'root'), op('Exp', 'root', 'y')]);
    const args = ['onnx.cjs', 'webgpu', path, '-1,-4', '-1,4', '-9,-4'];
    const [plain, { dir, stdout }] = await Promise.all([run(args), run(args, 'watch')]);
    expect(stdout).toBe(plain.stdout);
    expect(checkDump(dir)).toMatchObject({
      watched: 9,
      holes: [],
      notes: [],
      firstNaN: { name: 'root', step: 1 },
      nanOrigin: { kind: 'born', task: { op: 'Sqrt' } },
    });
    expect(contents(dir).values('negated')).toEqual([[1, -4]]);
  });

  test('level watch finds a NaN that is only in a cache that stays there', async () => {
    const nodes = [op('Abs', 'x', 'y'), op('Neg', 'x', 'present.0'), op('Sqrt', 'x', 'present.1')];
    const { dir } = await run(
      ['onnx.cjs', 'webgpu', modelOf(nodes, [], 'y present.0 present.1'), '1,4', '1,-4'],
      'watch',
    );
    expect(checkDump(dir)).toMatchObject({
      wentWrong: 1,
      holes: [],
      notes: [],
      firstNaN: { name: 'present.1', step: 1 },
    });
  });
});
