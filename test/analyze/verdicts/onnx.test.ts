import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkDump, headline } from '../../../lib/index.js';
import { graph, int64s, model, op, T, value, weight } from '../../runtimes/onnx/models.js';
import { ort, record, recordRun, tensor } from '../../runtimes/onnx/recording.js';
import { cli, ROOT } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { at, guarded, maskedLayers, withLog } from './attention.js';

const sines = (length, dims) =>
  tensor(
    Array.from({ length }, (_, i) => Math.sin(i)),
    dims,
  );
const batch = (mask = [1, 1, 1, 1, 0, 1, 1, 1]) => ({
  x: sines(64, [2, 4, 8]),
  attention_mask: new ort.Tensor(BigInt64Array.from(mask, BigInt), [2, 4]),
});
const check = async (bytes, feeds, options?) => checkDump((await recordRun(bytes, feeds, options)).path);

function runSteps(bytes, feedsOfSteps, options) {
  return record(async () => {
    const session = await ort.InferenceSession.create(bytes);
    for (const feeds of feedsOfSteps) await session.run(feeds);
    await session.release();
  }, options);
}

async function underExitOnNan(bytes) {
  const [dir, path] = [scratch(), join(scratch(), 'model.onnx')];
  writeFileSync(path, bytes);
  const program = join(import.meta.dirname, 'fixtures', 'attention.cjs');
  return cli(['run', '--dir', dir, '--exit-on-nan', '--', process.execPath, program, path]);
}

describe.each(['full', 'stats'])('at level %s', (level) => {
  test('a NaN that Where discards is listed, and is no finding', async () => {
    const report = await check(guarded(), batch(), { level });
    expect(report).toMatchObject({ ok: true, firstNaN: null, nanOrigin: null, tensorsWithNaN: 1 });
    expect(report.discarded).toMatchObject({
      count: 1,
      first: [{ kind: 'born', task: { name: '/attn/Softmax' }, guard: '/attn/Where_1 (Where)' }],
    });
    expect(report.infs.first).toMatchObject([{ tensor: { name: 'ninf' }, mask: true }]);
    expect(headline(report)).toMatch(/^No NaN that matters/);
  });

  test('a NaN behind a discarded one is blamed on its own node', async () => {
    const report = await check(withLog(), batch(), { level });
    expect(report).toMatchObject({ ok: false, firstNaN: { task: '/head/Log' }, discarded: { count: 1 } });
    expect(headline(report)).toMatch(/^NaN born in \/head\/Log \(Log\) at step 0, in y.*: log of a negative number$/);
  });

  test.each([
    ['ArgMax', {}, 'int64'],
    ['Cast', { to: T.int32 }, 'int32'],
    ['Sign', {}, 'float32'],
  ])('a NaN that %s swallows still matters', async (type, attributes, dtype) => {
    const swallow =
      type === 'Sign'
        ? [at('/gt', 'Greater', '/Log_0 zero'), at('/out', 'Cast', '/gt_0', { to: T.float32 }, 'y')]
        : [at('/gt', type, '/Log_0', attributes, 'y')];
    const report = await check(guarded([at('/Log', 'Log', '/Add_0'), ...swallow], value('y', dtype)), batch(), {
      level,
    });
    expect(report).toMatchObject({ ok: false, nanOrigin: { kind: 'born', task: { name: '/Log' } } });
    expect(report.nanOrigin.swallowedBy).toMatch(/^\/gt /);
  });

  test('an overflow after a mask is named, and the mask is told from it', async () => {
    const head = [
      at('/Mul', 'Mul', '/Add_0 hundred'),
      at('/Exp', 'Exp', '/Mul_0'),
      at('/Tanh', 'Tanh', '/Exp_0', {}, 'y'),
    ];
    const report = await check(guarded(head), batch([1, 1, 1, 1, 1, 1, 1, 1]), { level });
    expect(report.infs).toMatchObject({
      count: 2,
      first: [
        { task: { name: '/Exp' }, cause: 'overflow', mask: false, ledToNaN: false },
        { tensor: { name: 'ninf' }, mask: true },
      ],
    });
    expect(report.findings.map(({ text }) => text)).toContainEqual(expect.stringMatching(/^Inf born in \/Exp/));
  });
});

test('a guard that lets another NaN through does not put the blame on the one that it discards', async () => {
  const nodes = [
    op('Log', 'x', 'log'),
    op('Neg', 'x', 'neg'),
    op('Sqrt', 'neg', 'root'),
    op('Greater', 'x zero', 'positive'),
    op('Add', 'log root', 'sum'),
    op('Where', 'positive sum zero', 'y'),
  ];
  const bytes = model(graph('x', nodes, 'y', [weight('zero', [0], [])]));
  expect((await check(bytes, { x: tensor([-1, 2]) })).nanOrigin).toMatchObject({
    task: { name: 'ROOT' },
    index: 1,
    thinnedBy: null,
  });
  const { nanOrigin, findings } = await check(bytes, { x: tensor([-1, 2]) }, { level: 'stats' });
  expect(nanOrigin.thinnedBy).toBe('Y (Where)');
  expect(findings[0].caveats.join()).toContain('cannot tell');
});

test('a NaN that is sliced off is discarded, but not one in a table, nor one that is an output as well', async () => {
  const sliced = [op('Log', 'x', 'log'), op('Gather', 'log first', 'y')];
  const first = int64s('first', [0]);
  const x = tensor([1, -1]);
  expect(await check(model(graph('x', sliced, 'y', [first])), { x })).toMatchObject({
    ok: true,
    discarded: { count: 1 },
  });
  expect((await check(model(graph('x', sliced, 'y log', [first])), { x })).firstNaN.name).toBe('log');
  const lookUp = [op('Gather', 'table first', 'row'), op('Add', 'x row', 'y')];
  const table = weight('table', [1, Number.NaN]);
  expect((await check(model(graph('x', lookUp, 'y', [first, table])), { x })).firstNaN.name).toBe('table');
});

test('a feed with missing values is healthy if the graph mends them', async () => {
  const mend = [op('Equal', 'x x', 'known'), op('Where', 'known x zero', 'y')];
  const x = tensor([1, Number.NaN]);
  expect((await check(model(graph('x', mend, 'y', [weight('zero', [0], [])])), { x })).ok).toBe(true);
  const report = await check(model(graph('x', [op('ArgMax', 'x', 'y')], [value('y', 'int64')])), { x });
  expect(report.nanOrigin).toMatchObject({ kind: 'fed', swallowedBy: 'Y (ArgMax)' });
});

test('--exit-on-nan lets a program with a guard run, and ends one whose output has a NaN', async () => {
  const [healthy, faulty] = await Promise.all([underExitOnNan(guarded()), underExitOnNan(withLog())]);
  expect(healthy).toMatchObject({ code: 0, stdout: 'ran 0\nran 1\nran 2\n' });
  expect(healthy.stderr).toContain('/attn/Where_1 (Where) discards a NaN born in /attn/Softmax');
  expect(faulty).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('NaN born in /head/Log') });
});

test.each([-3.4028234663852886e38, -1e9, -1e5, -65504])(
  'masks of %d are not listed as overflows in float16',
  async (fill) => {
    const factors = Array.from({ length: 30 }, (_, i) => (i === 28 ? 225_619 : i === 29 ? -100_050.5 * 3 : 1));
    const { float16 } = await check(maskedLayers(fill, factors), { x: tensor([1, -40]) });
    expect(float16.overflow).toMatchObject({
      count: 2,
      first: [
        { task: '/layers.28/Mul', maxAbs: 225_619 },
        { task: '/layers.29/Mul', maxAbs: 300_151.5 },
      ],
    });
  },
);

test.each([0, 1])(
  'of two runs at once in one step, the NaN of run %i is explained with its own inputs',
  async (bad) => {
    const { path } = await record(async (dump) => {
      const session = await ort.InferenceSession.create(model(graph('x', [op('Div', 'x x', 'y')], 'y')));
      for (let step = 0; step < 2; step++, dump.nextStep()) {
        await Promise.all([0, 1].map((run) => session.run({ x: tensor([run === bad && step === 1 ? 0 : 7]) })));
      }
      await session.release();
    });
    const { nanOrigin } = checkDump(path);
    expect(nanOrigin).toMatchObject({ cause: '0/0', task: { step: 1, inputs: [{ value: 0 }, { value: 0 }] } });
  },
);

describe('under keepLastBytes', () => {
  const healthy = () => ({ ...batch(), x: tensor(Array(64).fill(1), [2, 4, 8]) });

  test('the NaN that matters is still born, with its inputs, however many were discarded before it', async () => {
    const steps = Array.from({ length: 120 }, (_, step) => (step === 40 ? batch() : healthy()));
    const report = checkDump((await runSteps(withLog(), steps, { keepLastBytes: 200_000 })).path);
    expect(report.steps.last).toBe(119);
    expect(report.overwritten).toBeGreaterThan(60 * 15);
    expect(report.nanOrigin).toMatchObject({
      kind: 'born',
      cause: 'log of a negative number',
      task: { name: '/head/Log', step: 40, inputs: [{ name: '/Add_0', tensor: { shape: [2, 4, 8] } }] },
    });
  });

  test.each([100, 101, 102, 103, 104, 105, 106])(
    'a discarded NaN stays so, wherever eviction cuts %i steps',
    async (length) => {
      const report = checkDump(
        (await runSteps(guarded(), Array.from({ length }, healthy), { keepLastBytes: 150_000 })).path,
      );
      expect(report.ok).toBe(true);
      expect(headline(report)).toMatch(/Not all was looked at: [\d,]+ tensors were evicted$/);
    },
  );
});

test('the headline tells of steps that were not sampled, and a check of nothing does not pass', async () => {
  const bytes = model(graph('x', [op('Log', 'x', 'y')], 'y'));
  const steps = Array.from({ length: 9 }, (_, step) => ({ x: tensor([step === 3 ? -1 : 1]) }));
  const [sampled, none] = [await runSteps(bytes, steps, { every: 7 }), await runSteps(bytes, steps, { steps: '20-' })];
  expect(await cli(['check', sampled.path])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      /^No NaN or Inf in 4 tensors. Not all was looked at: steps were filtered by every 7\n/,
    ),
  });
  expect(await cli(['check', none.path])).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^Nothing was recorded: steps/),
  });
});

test('a few integers are shown by their values', async () => {
  const bytes = model(graph([value('x'), value('shape', 'int64')], [op('Reshape', 'x shape', 'y')], 'y'));
  const { path } = await recordRun(bytes, {
    x: tensor([1, 2, 3]),
    shape: new ort.Tensor(BigInt64Array.of(7n, -1n, 2n)),
  });
  expect((await cli(['check', path])).stdout).toMatch(/input +shape +int64 \[3\] +\[7, -1, 2\]/);
});

test('where the guard is filtered out, the dump says that it cannot tell', async () => {
  const { nanOrigin, findings } = await check(guarded(), batch(), { include: '*Softmax*' });
  expect(nanOrigin).toMatchObject({ kind: 'seen', mayBeDiscarded: true });
  expect(findings[0].caveats).toContain('The dump cannot tell whether a guard discards it.');
});

test('a NaN that comes into a softmax is not what the guard after it is for', async () => {
  const scores = [at('/Log', 'Log', 'x'), at('/Softmax', 'Softmax', '/Log_0'), at('/IsNaN', 'IsNaN', '/Softmax_0')];
  const bytes = model(
    graph('x', [...scores, at('/Where', 'Where', '/IsNaN_0 zero /Softmax_0', {}, 'y')], 'y', [weight('zero', [0], [])]),
  );
  expect((await check(bytes, { x: tensor([1, -1]) })).nanOrigin).toMatchObject({
    task: { name: '/Log' },
    swallowedBy: '/Where (Where)',
  });
  expect(await check(bytes, { x: tensor([0, 0]) })).toMatchObject({ ok: true, discarded: { count: 1 } });
});

test('where two NaNs mix and a selection keeps some, both are named', async () => {
  const nodes = [
    op('Softmax', 'x', 'attention'),
    op('Sub', 'attention half', 'centred'),
    op('Log', 'centred', 'bug'),
    op('Gather', 'bug last', 'y'),
  ];
  const bytes = model(graph('x', nodes, 'y', [weight('half', [0.5], []), int64s('last', [1], [])]));
  const report = await check(bytes, { x: tensor([-Infinity, -Infinity, 1, 2], [2, 2]) });
  expect(report).toMatchObject({
    nanOrigin: { thinnedBy: 'Y (Gather)' },
    bornLater: { task: { name: 'BUG' }, index: 2 },
  });
  expect(report.findings[0].caveats.join()).toMatch(/cannot tell .* here or in BUG/);
});

test('the part of a Split that no node reads is left behind', async () => {
  const bytes = model(graph('x', [op('Log', 'x', 'log'), op('Split', 'log', 'y rest', { num_outputs: 2 })], 'y'));
  expect((await check(bytes, { x: tensor([1, -1]) })).ok).toBe(true);
  expect((await check(bytes, { x: tensor([-1, 1]) })).ok).toBe(false);
});

test.each([
  ['a guard mends', 0, [op('IsNaN', 'x', 'missing'), op('Where', 'missing zero x', 'y')]],
  ['a comparison swallows', 1, [op('Greater', 'x zero', 'positive'), op('Cast', 'positive', 'y', { to: T.float32 })]],
])('under --exit-on-nan, runs at once whose feeds have a NaN that %s end with %i', async (_, code, nodes) => {
  const [dir, path] = [scratch(), join(scratch(), 'model.onnx')];
  writeFileSync(path, model(graph('x', nodes, 'y', [weight('zero', [0], [])])));
  const program = [join(ROOT, 'test/runtimes/onnx/fixtures/program.mjs'), 'require:onnxruntime-node', path];
  const ended = await cli([
    'run',
    '--dir',
    dir,
    '--exit-on-nan',
    '--',
    process.execPath,
    ...program,
    '1,NaN',
    'NaN,NaN',
    'NaN',
  ]);
  expect([ended.code, checkDump(dir).nanOrigin?.kind]).toEqual([code, code ? 'fed' : undefined]);
});

test('a NaN in a weight is said to be one, with the node that reads it', async () => {
  const weights = [weight('w', [1, Number.NaN]), weight('b', [Number.NaN, 1])];
  const bytes = model(graph('x', [op('Neg', 'x', 'a'), op('Sum', 'a w b', 'y')], 'y', weights));
  const { nanOrigin, findings } = await check(bytes, { x: tensor([1, 2]) });
  expect(nanOrigin).toMatchObject({ tensor: { name: 'w' }, weightOf: 'Y (Sum)' });
  expect(findings[0].caveats).toContain('It is in a weight of the model, which Y (Sum) reads first.');
});

test('an overflow is shown before an earlier log of zero', async () => {
  const nodes = [op('Log', 'x', 'l'), op('Exp', 'x', 'e'), op('Concat', 'l e', 'y', { axis: 0 })];
  const { findings } = await check(model(graph('x', nodes, 'y')), { x: tensor([0, 100]) });
  const causes = findings.filter(({ topic }) => topic === 'inf').map(({ text }) => text.split(': ').at(-1));
  expect(causes).toEqual(['overflow', 'log of zero']);
});
