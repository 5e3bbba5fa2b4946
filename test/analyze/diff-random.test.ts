import { describe, expect, test } from 'vitest';
import { checkDump, diffDumps } from '../../lib/index.js';
import { noise, padPoolGraph } from '../runtimes/onnx/faults.js';
import { float, graph, model, op, value, weight } from '../runtimes/onnx/models.js';
import { ort, record, recordRun, tensor } from '../runtimes/onnx/recording.js';
import { recordRun as recordTasks } from '../support/record.js';
import { fileOf } from './runs.js';

const x = tensor(noise(64, 1));

/** Within one process the runtime draws alike in each new session, so the seed stands for another process. */
function voice(seed, { before = 0.1, after = 0.1 } = {}) {
  const nodes = [
    op('LeakyRelu', 'x', 'mean', { alpha: float(before) }),
    op('RandomNormalLike', 'mean', 'noise', { seed: float(seed) }),
    op('Mul', 'noise scale', 'scaled'),
    op('Add', 'mean scaled', 'sample'),
    op('LeakyRelu', 'sample', 'active', { alpha: float(after) }),
    op('Neg', 'active', 'y'),
  ];
  return model(graph('x scale', nodes, 'y'));
}

const run = (seed, scale, faults?) => recordRun(voice(seed, faults), { x, scale: tensor([scale]) });
const diff = async (a, b, options?) => diffDumps((await a).path, (await b).path, options);
const UNBLAMED = { different: 0, firstDivergence: null, errorJump: null, errorRegion: null, errorSources: [] };

describe('noise that is turned off, or is within the tolerance', () => {
  test.each([0, 1e-7])('at scale %d leaves healthy runs equal, and hides no fault', async (scale) => {
    const healthy = await run(1, scale);
    expect(await diff(await run(2, scale), healthy)).toMatchObject({
      ...UNBLAMED,
      ok: true,
      random: { node: { task: 'NOISE' }, reaches: null, leftOut: scale === 0 ? 1 : 2 },
    });
    expect(await diff(await run(2, scale, { after: 0.3 }), healthy)).toMatchObject({
      ok: false,
      firstDivergence: { name: 'active' },
      errorJump: { task: 'ACTIVE' },
      errorSources: [{ task: 'ACTIVE' }],
    });
  });

  test('does not excuse an output that differs from a reference file', async () => {
    const [healthy, faulty] = [await run(1, 0), await run(2, 0, { after: 0.3 })];
    const reference = fileOf({ y: [...healthy.result.y.data] });
    expect(diffDumps(healthy.path, reference).ok).toBe(true);
    expect(diffDumps(faulty.path, reference)).toMatchObject({ firstDivergence: { name: 'y' }, random: null });
  });

  test('is not called harmless if no output was compared', async () => {
    const { findings } = await diff(await run(1, 0), await run(2, 0), { name: 'noise' });
    expect(findings[0]).toMatchObject({ severity: 'error', text: expect.stringContaining('may reach the outputs') });
  });
});

describe('noise that reaches the output', () => {
  test('gives "cannot tell" against a run and against a file, and equal draws are compared as usual', async () => {
    const [one, other] = [await run(1, 1), await run(2, 1)];
    for (const reference of [other.path, fileOf({ y: [...other.result.y.data] })]) {
      const report = diffDumps(one.path, reference);
      expect(report).toMatchObject({ ...UNBLAMED, equal: false, ok: false });
      expect(report.findings[0].text).toMatch(/^Cannot tell past NOISE \(RandomNormalLike\) at step 0: .* reach y/);
    }
    expect(await diff(await run(1, 1), one)).toMatchObject({ ok: true, random: null });
    expect((await diff(await run(1, 1, { after: 0.3 }), one)).errorJump.task).toBe('ACTIVE');
  });

  test('comes after a fault before it', async () => {
    const report = await diff(await run(1, 1, { before: 0.3 }), await run(2, 1));
    expect(report).toMatchObject({ different: 1, errorJump: { task: 'MEAN' }, errorSources: [{ task: 'MEAN' }] });
    expect(report.findings.map(({ topic }) => topic)).toEqual(['divergence', 'jump', 'random']);
  });

  test('is followed into the input that the program makes of it', async () => {
    const twoSteps = (seed) =>
      record(async () => {
        const session = await ort.InferenceSession.create(voice(seed));
        const { y } = await session.run({ x, scale: tensor([1]) });
        await session.run({ x: tensor(y.data.map((it) => it / 2)), scale: tensor([1]) });
      });
    expect(await diff(await twoSteps(1), await twoSteps(2))).toMatchObject(UNBLAMED);
  });

  test('is seen inside a function', async () => {
    const called = (seed) => {
      const opsetImport = [{ version: 21n }, { domain: 'own', version: 1n }];
      const node = [op('RandomUniformLike', 'a', 'b', { seed: float(seed) })];
      const functions = [{ name: 'Draw', domain: 'own', input: ['a'], output: ['b'], node, opsetImport }];
      const nodes = [{ ...op('Draw', 'x', 'r'), domain: 'own' }, op('Neg', 'r', 'y')];
      return recordRun(model(graph('x', nodes, 'y'), { functions, opsetImport }), { x });
    };
    expect(await diff(await called(1), await called(2))).toMatchObject({
      ...UNBLAMED,
      random: { node: { op: 'Draw' } },
    });
  });
});

test('a Dropout is random only in training mode', async () => {
  const dropout = (seed, mode) => {
    const weights = [weight('ratio', [0.5], []), weight('mode', Uint8Array.of(mode), [], 'bool')];
    const nodes = [op('Dropout', 'x ratio mode', 'kept', { seed }), op('Neg', 'kept', 'y')];
    return recordRun(model(graph('x', nodes, 'y', weights)), { x });
  };
  const [training, evaluating] = [await dropout(1, 1), await dropout(2, 0)];
  for (const [a, b] of [
    [training, evaluating],
    [evaluating, training],
  ])
    expect(await diff(a, b)).toMatchObject({ ...UNBLAMED, ok: false, random: { node: { op: 'Dropout' } } });
  const other = fileOf({ y: noise(64, 2) });
  expect(diffDumps(evaluating.path, other)).toMatchObject({ different: 1, random: null });
});

test.each([
  ['Multinomial', null],
  ['ArgMax', 'pick'],
])('an eager %s that gives other ids is blamed: %s', async (name, blamed) => {
  const picks = (id) =>
    recordTasks((dump) => dump.beginTask('pick', { op: name, inputs: { x: x.data } }).end({ id: Int32Array.of(id) }));
  const report = diffDumps(await picks(3), await picks(40));
  expect([report.ok, report.errorJump?.task ?? null]).toEqual([false, blamed]);
});

describe('the cause of a disagreement', () => {
  /** The second run of a session, as the replay's own session then starts its draws over. */
  const secondRun = (main, feeds) =>
    record(
      async () => {
        const session = await ort.InferenceSession.create(model(main));
        for (let i = 0; i < 2; i++) await session.run(feeds);
      },
      { steps: '1' },
    );

  test.each([
    [0, { cause: 'optimizer', fusion: { name: '/pool/MaxPool' } }],
    [10, { cause: 'random' }],
  ])('with noise of scale %d after a wrong fusion', async (scale, expected) => {
    const main = padPoolGraph();
    const added = [
      op('RandomNormalLike', 'y', 'noise'),
      op('Mul', 'noise scale', 'scaled'),
      op('Add', 'y scaled', 'z'),
    ];
    const noisy = {
      ...main,
      node: [...main.node, ...added],
      input: [...main.input, value('scale')],
      output: [value('z')],
    };
    const image = tensor(
      Array.from({ length: 300 }, (_, i) => Math.sin(i)),
      [1, 3, 10, 10],
    );
    expect((await secondRun(noisy, { x: image, scale: tensor([scale]) })).disagreements).toMatchObject([expected]);
  });

  test("check says that a NaN comes from the replay's draws", async () => {
    const main = graph('x', [op('RandomNormalLike', 'x', 'r', { seed: float(1) }), op('Sqrt', 'r', 'y')], 'y');
    const { findings } = checkDump((await secondRun(main, { x })).path);
    expect(findings[0].caveats.join()).toContain("other random numbers than the program's");
  });
});
