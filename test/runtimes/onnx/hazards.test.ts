import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { cli, node } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { hasWebGpu, SWIFTSHADER } from '../../support/swiftshader.js';
import { externalWeight, floats, portable, scaled, skipNorm, writeAsInHubCache, writeFiles } from './hazards.js';
import { chain, graph, op, T } from './models.js';
import { contentsOf, countSessions, ort, record, recordRun, tensor } from './recording.js';

/** Runs a program both ways, and expects it to print the same and to end well. */
async function recorded(fixture, args, env = {}) {
  const dir = scratch();
  const program = ['--liftoff-only', join(import.meta.dirname, 'fixtures', fixture), ...args];
  const [plain, run] = await Promise.all([
    node(program, { env }),
    cli(['run', '--dir', dir, '--', process.execPath, ...program], { env }),
  ]);
  expect(plain, plain.stderr).toMatchObject({ code: 0 });
  expect(run, run.stderr).toMatchObject({ code: 0, stdout: plain.stdout });
  return { ...run, ...contentsOf(dir) };
}

test.each(['SkipLayerNormalization', 'SkipSimplifiedLayerNormalization'])(
  'the outputs that %s leaves empty are not fetched, which would crash',
  async (opType) => {
    const x = tensor([1, 2, 3, 4, 5, 6, 7, 9], [1, 2, 4]);
    const { names, notes, skipped } = await recordRun(skipNorm(opType), { x });
    expect(names).toEqual(expect.arrayContaining(['a', 'sum', 'y']));
    expect([notes, skipped]).toEqual([[], {}]);
  },
);

describe.each([false, true])('external data behind links (as optimized: %s)', (asOptimized) => {
  test('is read as in the Hugging Face cache', async () => {
    const folder = writeAsInHubCache(scratch(), { 'model.onnx': scaled(), 'weights.bin': floats(2, Infinity) });
    const { values, notes } = await recordRun(join(folder, 'model.onnx'), { x: tensor([3]) }, { asOptimized });
    expect([notes, values.w, values.a]).toEqual([[], [[2, Infinity]], [[6, Infinity]]]);
  });

  test('is read from several folders, and inside a branch', async () => {
    const branch = (name) => graph('', [op('Mul', 'a inner', name)], name, [externalWeight('inner', 'deep/inner.bin')]);
    const nodes = [
      op('Mul', 'x outer', 'a'),
      op('Cast', 'x', 'any', { to: T.bool }),
      op('If', 'any', 'y', { then_branch: branch('b'), else_branch: branch('c') }),
    ];
    const source = portable(graph('x', nodes, 'y', [externalWeight('outer', 'outer.bin')]));
    const folder = writeAsInHubCache(scratch(), { 'model.onnx': source, 'outer.bin': floats(2, 3) });
    writeFiles(folder, { 'real/inner.bin': floats(10, 100) });
    symlinkSync('real', join(folder, 'deep'));
    const { values, notes } = await recordRun(join(folder, 'model.onnx'), { x: tensor([1]) }, { asOptimized });
    expect([notes, values.a, values.b]).toEqual([[], [[2, 3]], [[20, 300]]]);
  });
});

test('on wasm, a model that loads while another runs gets its own external data', async () => {
  const folder = scratch();
  writeFiles(folder, { 'model.onnx': scaled() });
  const { stdout, values, notes } = await recorded('loads-while-running.cjs', [join(folder, 'model.onnx')]);
  const factors = stdout.trim().split('\n').map(Number);
  expect(factors).toEqual(Array.from({ length: 60 }, (_, i) => -(i + 2)));
  expect([notes, values.a.length]).toEqual([[], 120]);
});

test("the handler's own dispose frees the sessions of the replay", async () => {
  const session = (await record(() => ort.InferenceSession.create(chain()))).result;
  const sessions = countSessions();
  await record(() => session.run({ x: tensor([1]) }));
  await session.handler.dispose();
  await new Promise(setImmediate);
  expect([sessions(), sessions.open()]).toEqual([1, 0]);
});

test('a call that the runtime refuses is a failed task', async () => {
  const { tasks, result } = await recordRun(chain(), {});
  expect(result.message).toContain("input 'x' is missing");
  expect(tasks).toMatchObject([{ op: 'InferenceSession.run', error: expect.stringContaining(result.message) }]);
});

test.skipIf(!hasWebGpu)('feeds and outputs in GPU memory are captured, and stay there', async () => {
  const folder = scratch();
  writeFiles(folder, { 'model.onnx': chain() });
  const { stdout, values, notes, skipped } = await recorded('gpu-cache.cjs', [join(folder, 'model.onnx')], SWIFTSHADER);
  expect(stdout).toBe('gpu-buffer gpu-buffer\n5,9\n');
  expect([notes, skipped]).toEqual([[], {}]);
  expect(values).toEqual({
    x: [
      [1, 2],
      [-3, -5],
    ],
    a: [
      [2, 4],
      [-6, -10],
    ],
    b: [
      [3, 5],
      [-5, -9],
    ],
    y: [
      [-3, -5],
      [5, 9],
    ],
  });
});
