// What the commands and the matchers say of a program whose model has a fault.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { cli } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { listed, project } from '../../testing/project.js';
import { halfChain, halfTransformer, noise, padPool, quantizedChain } from './faults.js';
import { graph, int64s, model, op, value, weight } from './models.js';
import { contentsOf } from './recording.js';

// Optimizing the wasm build would take most of these tests' time.
const PROGRAM = [process.execPath, '--liftoff-only', join(import.meta.dirname, 'fixtures', 'once.mjs')];

async function recorded(
  bytes,
  feeds,
  { runtime = 'onnxruntime-node', level = 'all', flags = [], folder = scratch() } = {},
) {
  const [path, dir] = [join(folder, 'model.onnx'), join(folder, `${runtime}-${level}`)];
  writeFileSync(path, bytes);
  const program = [...PROGRAM, runtime, path, level, JSON.stringify(feeds)];
  return { dir, ...(await cli(['run', '--dump-tensor', '--dir', dir, ...flags, '--', ...program])) };
}

const checked = async ({ dir }) => (await cli(['check', dir])).stdout;

describe('a Pad that the optimizer wrongly folds into a MaxPool', () => {
  const CHANGE = "The optimizer's change to /pool/MaxPool (MaxPool), which took in /pool/Pad, alters y";
  const feeds = { x: ['float32', noise(300, 9), [1, 3, 10, 10]] };
  const { folder, run } = project();
  let optimized: Awaited<ReturnType<typeof recorded>>;
  let written: typeof optimized;
  beforeAll(async () => {
    optimized = await recorded(padPool(), feeds, { folder });
    written = await recorded(padPool(), feeds, { folder, level: 'disabled' });
    expect(optimized.stdout).not.toBe(written.stdout);
  });

  test('is named by run and by check, unless it is turned off', async () => {
    expect(optimized.stderr).toContain(CHANGE);
    expect((await checked(optimized)).split('\n')[0]).toContain(CHANGE);
    expect(written.stderr + (await checked(written))).not.toMatch(/optimizer|replay/);
  });

  test('show and export give what the program got', async () => {
    const got = JSON.parse(optimized.stdout);
    const shown = JSON.parse((await cli(['show', optimized.dir, 'y', '--json'])).stdout);
    expect(shown.head).toEqual(got);
    const out = join(scratch(), 'all.safetensors');
    await cli(['export', optimized.dir, '--out', out]);
    expect(contentsOf(out).values.y).toEqual([got]);
  });

  test('so does a snapshot', async () => {
    const body = `expect(${JSON.stringify(optimized.dir)}).toMatchTensorSnapshot()`;
    writeFileSync(join(folder, 'dump.test.js'), `test('dump', () => ${body});`);
    const { passed, output } = await run('vitest');
    expect(passed, output).toBe(1);
    const snapshots = join(folder, '__snapshots__', 'dump.test.js.tensors');
    expect(contentsOf(join(snapshots, listed(snapshots)[0])).values.y).toEqual([JSON.parse(optimized.stdout)]);
  });

  test('diff names it, against a file of the right output and against a run with no optimization', async () => {
    const reference = join(scratch(), 'reference.npz');
    await cli(['export', written.dir, '--out', reference, '--name', 'y']);
    for (const other of [reference, written.dir]) {
      const { code, stdout } = await cli(['diff', optimized.dir, other]);
      expect([code, stdout]).toEqual([1, expect.stringContaining("optimizer's change to /pool/MaxPool")]);
    }
  });

  test('on the wasm back end, the dump says that it cannot tell', async () => {
    const { stderr } = await recorded(padPool(), feeds, { runtime: 'onnxruntime-web' });
    expect(stderr).toContain("The replay does not give the program's y at step 0: the dump cannot tell why");
  });
});

test('a wrong fusion after an integer kernel is named, however large the zero point', async () => {
  const nodes = [
    op('QuantizeLinear', 'x scale zero', 'x8'),
    op('DequantizeLinear', 'x8 scale zero', 'rounded'),
    op('DequantizeLinear', 'filter8 scale zero', 'filter'),
    op('Conv', 'rounded filter', 'negated'),
    op('Pad', 'negated pads', 'padded'),
    op('MaxPool', 'padded', 'pooled', { kernel_shape: [3, 3] }),
    op('QuantizeLinear', 'pooled scale zero', 'y8'),
    op('DequantizeLinear', 'y8 scale zero', 'y'),
  ];
  const weights = [
    int64s('pads', [0, 0, 1, 1, 0, 0, 1, 1]),
    weight('scale', [0.1], []),
    weight('zero', Uint8Array.of(200), [], 'uint8'),
    weight('filter8', Uint8Array.of(190), [1, 1, 1, 1], 'uint8'),
  ];
  const shape = [1, 1, 6, 6];
  const source = model(graph([value('x', 'float32', shape)], nodes, 'y', weights));
  const run = await recorded(source, { x: ['float32', noise(36, 1).map((x) => 1 + x / 4), shape] });
  expect(await checked(run)).toMatch(/The optimizer's change to .*(POOLED|PADDED)/);
});

test('a healthy quantized model gets no note on the wasm back end either, where the optimizer cannot be cleared', async () => {
  // The optimizer makes one pair of the two, which rounds once.
  const pair = (from, to, scale) => [
    op('QuantizeLinear', [from, scale, 'zero'], `${to}8`),
    op('DequantizeLinear', [`${to}8`, scale, 'zero'], to),
  ];
  const weights = [
    weight('fine', [0.011], []),
    weight('coarse', [0.017], []),
    weight('zero', Uint8Array.of(128), [], 'uint8'),
  ];
  const source = model(
    graph('x', [...pair('x', 'a', 'fine'), ...pair('a', 'b', 'coarse'), op('Neg', 'b', 'y')], 'y', weights),
  );
  const run = await recorded(source, { x: ['float32', noise(64, 1), [64]] }, { runtime: 'onnxruntime-web' });
  const { names, disagreements, notes } = contentsOf(run.dir);
  expect([names.slice(-2), disagreements, notes]).toEqual([['y (replayed)', 'y'], [], []]);
});

test('on the wasm back end, an error that quantizers may or may not explain gets a note, and no verdict', async () => {
  const pixels = noise(4 * 144, 3).map((number, i) => (i % 144 < 24 ? -1 : 1.5 + number));
  const feeds = { x: ['float32', pixels, [1, 4, 12, 12]] };
  const { dir } = await recorded(quantizedChain('before'), feeds, { runtime: 'onnxruntime-web' });
  expect(contentsOf(dir)).toMatchObject({
    disagreements: [],
    notes: [expect.stringContaining('could not be checked')],
  });
});

describe.each(['onnxruntime-node', 'onnxruntime-web'])('float16 on %s', (runtime) => {
  // Other processors have kernels for float16, and overflow in the real run too.
  test.runIf(process.arch === 'x64')(
    "a NaN of the replay is said to be a device's, and does not end the program",
    async () => {
      const run = await recorded(
        halfChain(),
        { x: ['float32', [300, 1], [1, 2]] },
        { runtime, flags: ['--exit-on-nan'] },
      );
      expect([run.code, run.stdout]).toEqual([0, '[1,0]\n']);
      expect(contentsOf(run.dir).values).toMatchObject({
        qk: [[0x7c00, 0x3c00]],
        scaled: [[0x7c00, 0x3000]],
        y: [[1, 0]],
      });
      expect(await checked(run)).toMatch(/A float16 device gives NaN here.*Inf born in QK/s);
    },
  );

  test("the program's own NaN ends it", async () => {
    const run = await recorded(
      halfChain(),
      { x: ['float32', [1, 'NaN'], [1, 2]] },
      { runtime, flags: ['--exit-on-nan'] },
    );
    expect([run.code === 0, run.stdout]).toEqual([false, '']);
  });

  test('a healthy transformer gets no note', async () => {
    const run = await recorded(halfTransformer(), { x: ['float32', noise(12 * 32, 1), [12, 32]] }, { runtime });
    expect(await checked(run)).toMatch(/^No NaN or Inf in \d+ tensors\n\nrun .*\nback end .*\n$/);
  });
});

test("a mask that was frozen at export shows its shape beside the scores', and the ids their values", async () => {
  const nodes = [
    op('Gather', 'table ids', 'e'),
    op('Transpose', 'e', 't', { perm: [0, 2, 1] }),
    op('MatMul', 'e t', 'scores'),
    op('Where', 'frozen_mask scores fill', 'y'),
  ];
  const weights = [
    weight('table', noise(40, 1), [20, 2]),
    weight('frozen_mask', new Uint8Array(144), [1, 12, 12], 'bool'),
    weight('fill', [-1e4], []),
  ];
  const run = await recorded(model(graph([value('ids', 'int64')], nodes, 'y', weights)), {
    ids: ['int64', [3, 1, 4, 1, 5], [1, 5]],
  });
  expect(run.stdout).toBe('failed\n');
  expect(run.stderr).toMatch(
    /: Y \(Where\) failed at step 0: Attempting to broadcast .* 5 by 12\n.*next: tensordump check/s,
  );
  expect(await checked(run)).toMatch(
    /frozen_mask +bool \[1, 12, 12\].*scores +float32 \[1, 5, 5\].*\[3, 1, 4, 1, 5\]/s,
  );
});

test("a sparse weight's Inf is given at its place in the whole tensor", async () => {
  const sparseInitializer = [{ values: weight('s', [5, Infinity]), indices: int64s('', [1, 6]), dims: [1n, 2n, 4n] }];
  const source = model({ ...graph('x', [op('Add', 'x s', 'y')], 'y'), sparseInitializer });
  const run = await recorded(source, { x: ['float32', [1, 2, 3, 4, 5, 6, 7, 8], [1, 2, 4]] });
  expect(await checked(run)).toMatch(/s\[0, 1, 2\].*float32 \[1, 2, 4\]/s);
});
