import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { decode } from '../../lib/native/kernels.js';
import { roundToHalf } from '../../lib/replay/float16/half.js';
import { recordByNode } from '../../lib/replay/record-jobs.js';
import { DTYPES } from '../../lib/tensor/dtypes.js';
import { halfChain, noise } from '../runtimes/onnx/faults.js';
import { graph, int64s, model, op, T, value, weight } from '../runtimes/onnx/models.js';
import { contentsOf, recordRun, require, tensor } from '../runtimes/onnx/recording.js';
import { cli } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { replayed, savedModel } from './project.js';

const scalar = (name, number) => weight(name, [number], []);
const constant = (name, number) => op('Constant', [], name, { value: scalar('', number) });

/** The job of the child process, run in this one. */
async function adviceFor(main, values, dims = [values.length]) {
  const runtime = { name: 'onnxruntime-node', version: null, file: require.resolve('onnxruntime-node') };
  const feeds = new Map([['x', { type: 'float32', location: 'cpu', dims, data: Float32Array.from(values) }]]);
  const place = { model: 'm', step: 0, rank: 0, label: null };
  const job = { runtime, model: savedModel(model(main)), options: {}, feeds, place, precision: 'float16' };
  const { advice, error } = await recordByNode({ ...job, dir: scratch(), runId: 'run', timeoutMs: 100_000 }, () => {});
  expect(error).toBeUndefined();
  return advice;
}

/** x / sqrt(mean(x²) + epsilon), over the last axis. */
const rmsNorm = (from, to, epsilon = 'epsilon') => [
  op('Mul', `${from} ${from}`, `${to}.square`),
  op('ReduceMean', `${to}.square last`, `${to}.mean`),
  op('Add', `${to}.mean ${epsilon}`, `${to}.sum`),
  op('Sqrt', `${to}.sum`, `${to}.root`),
  op('Div', `${from} ${to}.root`, to),
];
const LAST = int64s('last', [-1]);

test('rounding gives the nearest float16, and the even one of two', () => {
  const halves = decode(
    DTYPES.float16,
    Uint16Array.from({ length: 0x7c01 }, (_, bits) => bits),
  );
  const property = fc.property(
    fc.integer({ min: 0, max: 0x7bff }),
    fc.constantFrom(0, 0.25, 0.499, 0.5, 0.501),
    fc.constantFrom(1, -1),
    (bits, share, sign) => {
      const between = halves[bits] + share * (Math.min(halves[bits + 1], 65536) - halves[bits]);
      const isUp = share > 0.5 || (share === 0.5 && bits % 2 === 1);
      expect(roundToHalf(Float32Array.of(sign * between))[0]).toBe(sign * halves[bits + Number(isUp)]);
    },
  );
  fc.assert(property, {
    seed: 1,
    numRuns: 2000,
    examples: [
      [0, 0.5, 1],
      [0x3ff, 0.5, -1],
      [0x7bff, 0.499, 1],
      [0x7bff, 0.5, 1],
    ],
  });
  expect([...roundToHalf(Float32Array.of(Number.NaN, -Infinity))]).toEqual([Number.NaN, -Infinity]);
});

test('one pass finds every overflow, and check prints the list as Python', async () => {
  const nodes = [...rmsNorm('x', 'a'), op('Mul', 'a large', 'b'), ...rmsNorm('b', 'y')];
  nodes[0].name = 'say "é"\n';
  const path = savedModel(model(graph('x', nodes, 'y', [LAST, scalar('epsilon', 1e-5), scalar('large', 200)])));
  const { path: dump } = await recordRun(path, { x: tensor([300, 1, 2, 3]) });
  expect(checkDump(dump).float16.keep).toBeNull();
  const { code, stderr, runs, report } = await replayed(dump, ['--precision', 'float16']);
  expect([code, stderr]).toEqual([0, expect.stringMatching(/Keep 4 nodes in float32.*next: tensordump check/s)]);
  expect(report.float16.keep).toEqual(['say "é"\n', 'A.MEAN', 'Y.SQUARE', 'Y.MEAN']);
  expect(report.float16.advice.error).toBeLessThan(0.002);
  const dtypes = Object.fromEntries(contentsOf(runs[0]).tensors.map(({ name, dtype }) => [name, dtype]));
  expect(dtypes).toMatchObject({ x: 'float32', 'a.square': 'float32', 'a.mean': 'float16', y: 'float16' });
  const { stdout } = await cli(['check', runs[0]]);
  expect(stdout).toContain('  node_block_list = [\n      "say \\"é\\"\\n",\n      "A.MEAN",\n');
  writeFileSync(join(runs[0], 'float16.json'), '{"keep":[1]}');
  expect(() => checkDump(runs[0])).toThrow(/float16.json is damaged/);
  await cli(['clean', runs[0]]);
  expect(existsSync(runs[0])).toBe(false);
});

test('float16 and float32 share their random numbers, and every replay draws the same', async () => {
  const nodes = [
    op('RandomNormalLike', 'x', 'one'),
    op('RandomNormalLike', 'x', 'other'),
    op('Sub', 'one other', 'noise'),
    op('Dropout', 'x ratio mode', 'kept'),
    op('Mul', 'kept noise', 'y'),
  ];
  const main = graph('x', nodes, 'y', [scalar('ratio', 0.5), weight('mode', Uint8Array.of(1), [], 'bool')]);
  const advice = await adviceFor(main, noise(64, 1));
  expect(advice.keep).toEqual([]);
  // It would be 0 if the two nodes drew alike.
  expect(advice.error).toBeGreaterThan(0);
  expect(advice.error).toBeLessThan(0.002);
  const { path } = await recordRun(savedModel(model(main)), { x: tensor(noise(64, 1)) });
  const { report, stderr } = await replayed(path, ['--precision', 'float16']);
  expect(report.float16.advice.error).toBe(advice.error);
  expect(stderr).toContain("ONE (RandomNormalLike) and 2 more draw random numbers. They are not the program's");
});

test('a model that is in float16 already is refused', async () => {
  const { path } = await recordRun(savedModel(halfChain()), { x: tensor([300, 1]) });
  expect(await replayed(path, ['--precision', 'float16'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('float16 already'),
  });
});

test('values that vanish are kept where that changes the result, and only there', async () => {
  const rows = [...noise(64, 1), ...noise(8, 2, 3e-5)];
  const norm = (epsilon) => graph('x', [constant('epsilon', epsilon), ...rmsNorm('x', 'y')], 'y', [LAST]);
  const advice = await adviceFor(norm(1e-12), rows, [9, 8]);
  expect(advice.keep).toEqual(['Y.SQUARE', 'Y.MEAN', 'Y.SUM', 'Y.ROOT', 'Y', 'EPSILON']);
  expect(advice.error).toBeLessThan(0.01);
  expect((await adviceFor(norm(1e-3), rows, [9, 8])).keep).toEqual([]);
  expect((await adviceFor(norm(1e-12), noise(72, 3), [9, 8])).keep).toEqual([]);
});

test('the log of a probability that vanishes is kept with the node that made it', async () => {
  const main = graph('x', [op('Abs', 'x', 'a'), op('Softmax', 'a', 'p'), op('Log', 'p', 'y')], 'y');
  expect(await adviceFor(main, [0, 30])).toMatchObject({
    keep: ['P', 'Y'],
    causes: [{ name: 'Y', kind: 'not finite' }],
  });
  expect((await adviceFor(main, [0, 3])).keep).toEqual([]);
});

test('every reader of an initializer that float16 cannot hold is kept', async () => {
  const nodes = [op('Mul', 'x huge', 'a'), op('Div', 'a huge', 'b'), op('Neg', 'b', 'c'), op('Min', 'c huge', 'y')];
  expect((await adviceFor(graph('x', nodes, 'y', [scalar('huge', 1e6)]), [0.01, 0.02])).keep).toEqual(['A', 'B', 'Y']);
});

test('a mask is no overflow, unless a whole row of scores becomes -Inf', async () => {
  const attention = (mask) =>
    graph('x', [op('Mul', 'mask lowest', 'm'), op('Add', 'x m', 's'), op('Softmax', 's', 'y')], 'y', [
      weight('mask', mask),
      scalar('lowest', -3.4028e38),
    ]);
  expect(await adviceFor(attention([0, 1]), [-40, -50])).toMatchObject({ keep: [], error: 0 });
  expect((await adviceFor(attention([1, 1]), [-40, -50])).keep).toEqual(['S', 'Y']);
});

test('a large negative value that is no mask is kept, as a weight and as an input', async () => {
  const scaled = graph('x', [op('Mul', 'x huge', 'a'), op('Div', 'a huge', 'y')], 'y', [scalar('huge', -3e8)]);
  expect((await adviceFor(scaled, [1, 0.5])).keep).toEqual(['A', 'Y']);
  const shrunk = graph('x', [op('Mul', 'x small', 'y')], 'y', [scalar('small', 2 ** -14)]);
  expect((await adviceFor(shrunk, [-2.5e8, 1e4])).keep).toEqual(['Y']);
});

test('a mask is still one after it is scaled', async () => {
  const nodes = [
    op('Mul', 'mask fill', 'm'),
    op('Add', 'x m', 's'),
    op('Div', 's eight', 'd'),
    op('Softmax', 'd', 'y'),
  ];
  const weights = [weight('mask', [0, 1]), scalar('fill', -1e9), scalar('eight', 8)];
  expect(await adviceFor(graph('x', nodes, 'y', weights), [1, 2])).toMatchObject({ keep: [], error: 0 });
});

test('nodes inside an If and a Loop are found, and what they hand on is followed', async () => {
  const body = graph(
    [value('i', 'int64', []), value('go', 'bool', []), 'a'],
    [op('Identity', 'go', 'on'), op('Mul', 'a a', 'square'), op('Sqrt', 'square', 'root'), op('Add', 'root root', 'b')],
    [value('on', 'bool'), 'b'],
  );
  const branches = {
    then_branch: graph([], [op('Loop', ['thrice', '', 'x'], 'looped', { body })], 'looped'),
    else_branch: graph([], [op('Neg', 'x', 'other')], 'other'),
  };
  const nodes = [op('Cast', 'thrice', 'yes', { to: T.bool }), op('If', 'yes', 'z', branches), op('Neg', 'z', 'y')];
  const main = graph('x', nodes, 'y', [int64s('thrice', [3], [])]);
  expect(await adviceFor(main, [100])).toMatchObject({ keep: ['SQUARE', 'ROOT'], error: 0 });
  expect((await adviceFor(main, [10])).keep).toEqual([]);
});

test('values are followed through a sequence, and a node with no name is counted', async () => {
  const nodes = [
    op('SplitToSequence', 'x', 'parts'),
    op('SequenceAt', 'parts first', 'a'),
    op('Exp', 'a', 'e'),
    { ...op('Log', 'e', 'y'), name: '' },
  ];
  expect(await adviceFor(graph('x', nodes, 'y', [int64s('first', [0], [])]), [20, 1])).toMatchObject({
    keep: ['E', 'Log:y'],
    unnamed: 1,
  });
});
