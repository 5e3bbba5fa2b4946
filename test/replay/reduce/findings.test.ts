import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkDump, diffDumps, openDump } from '../../../lib/index.js';
import { findModel } from '../../../lib/replay/model-file.js';
import { findStep } from '../../../lib/replay/recorded-step.js';
import { reduceStep } from '../../../lib/replay/reduce/reduce.js';
import { halfChain, noise, PADS, padAndPool, padPool } from '../../runtimes/onnx/faults.js';
import { countdown } from '../../runtimes/onnx/hazards.js';
import { chain, graph, int64s, model, op, T, value, weight } from '../../runtimes/onnx/models.js';
import { require, tensor } from '../../runtimes/onnx/recording.js';
import { scratch } from '../../support/scratch.js';
import { SWIFTSHADER as env, hasWebGpu } from '../../support/swiftshader.js';
import { recorded, savedModel, x } from '../project.js';
import { dumpOf, reduced, repro } from './reduced.js';

const [INDEX, GO, GO_ON] = [value('i', 'int64', []), value('go', 'bool', []), value('goOn', 'bool', [])];

/** A Loop of five iterations, in which `nodes` make b of a and of n = x - i. */
function loopOf(nodes, weights) {
  const body = graph(
    [INDEX, GO, 'a'],
    [op('Identity', 'go', 'goOn'), op('Sub', 'start i', 'n'), ...nodes],
    [GO_ON, 'b'],
  );
  const main = [op('Cast', 'x', 'start', { to: T.int64 }), op('Loop', ['five', '', 'x'], 'y', { body })];
  return model(graph('x', main, 'y', [int64s('five', [5], []), ...weights]));
}

/** Both branches name their nodes and values alike. The second is taken for a sum of x below 0. */
function branching(first, second, weights) {
  const [then_branch, else_branch] = [first, second].map((nodes) => graph('', nodes, 'z'));
  const choice = [op('ReduceSum', 'x', 'sum', { keepdims: 0 }), op('Greater', 'sum zero', 'positive')];
  const nodes = [...choice, op('If', 'positive', 'y', { then_branch, else_branch })];
  return model(graph('x', nodes, 'y', [weight('zero', [0], []), ...weights]));
}

test('a NaN comes down to its node, with the recorded values, and not to one that a guard discards', async () => {
  const guarded = [op('Sqrt', 'x', 'root'), op('IsNaN', 'root', 'bad'), op('Where', 'bad zero root', 'safe')];
  const nodes = [...guarded, op('Mul', 'safe w', 'a'), op('Div', 'a divisor', 'q'), op('Neg', 'q', 'y')];
  const weights = [weight('zero', [0], []), weight('w', [3, 3]), weight('divisor', [0, 2])];
  const result = await reduced(await dumpOf(model(graph('x', nodes, 'y', weights)), { x: tensor([-1, 4]) }));
  expect(result).toMatchObject({
    code: 0,
    ops: ['Div'],
    weights: ['divisor'],
    inputs: { a: [0, 6] },
    outputs: { q: [NaN, 3] },
  });
  expect(result.stdout).toMatch(/^1 of 6 nodes shows the NaN on cpu\n {2}Q \(Div\)\n/);
  expect(result.stdout).toContain('holds real inputs and weights');
  expect(await repro(result.out)).toMatchObject({ code: 1, stdout: "NaN in 1 of the 2 values of 'q'.\n" });

  const mended = graph([value('a')], [op('Neg', 'a', 'q')], 'q');
  writeFileSync(join(result.out, 'model.onnx'), model(mended));
  expect(await repro(result.out)).toMatchObject({ code: 0, stdout: 'The finding does not show.\n' });
});

test('a NaN in a weight comes down to the node that reads it', async () => {
  const result = await reduced(await dumpOf(chain(NaN), { x: tensor([1]) }));
  expect(result).toMatchObject({ ops: ['Mul'], weights: ['two'], inputs: { x: [1] } });
});

test('a NaN of float16 is fed the Inf that leads to it', async () => {
  const result = await reduced(await dumpOf(halfChain(), { x: tensor([300, 1], [1, 2]) }));
  expect(result.ops).toEqual(['Softmax']);
  expect(result.stdout).toContain('input scaled: float16 [1, 2], which holds an Inf');
});

test.for([{}, { include: ['x', 'y'] }])(
  'an Inf that leads to no NaN comes down to the node in which it was born, with the options %o',
  async (options) => {
    const nodes = [op('Abs', 'x', 'a'), op('Exp', 'a', 'e'), op('Neg', 'e', 'y')];
    const dump = await dumpOf(model(graph('x', nodes, 'y')), { x: tensor([0, -100]) }, options);
    expect(checkDump(dump).findings.find(({ command }) => command).topic).toBe('inf');
    const result = await reduced(dump);
    expect(result).toMatchObject({ ops: ['Exp'], inputs: { a: [0, 100] }, outputs: { e: [1, Infinity] } });
    expect(result.stdout).toMatch(/^1 of 3 nodes shows the Inf on cpu\n.*Inf in 1 of the 2 values of 'e'\./s);
  },
);

test('a mask of -Inf is no finding', async () => {
  const nodes = [op('Less', 'x zero', 'hidden'), op('Where', 'hidden fill x', 's'), op('Softmax', 's', 'y')];
  const bytes = model(graph('x', nodes, 'y', [weight('zero', [0], []), weight('fill', [-Infinity], [])]));
  expect(await reduced(await dumpOf(bytes, { x: tensor([1, -1]) }))).toMatchObject({ code: 2, written: false });
});

test('a NaN inside a Loop is fed the values of its iteration', async () => {
  const nodes = [op('Cast', 'n', 'f', { to: T.float32 }), op('Sqrt', 'f', 'root'), op('Add', 'a root', 'b')];
  const result = await reduced(await dumpOf(loopOf(nodes, []), { x: tensor([2]) }));
  expect(result).toMatchObject({ ops: ['Sqrt'], inputs: { f: [-1] } });
});

test('a NaN inside an If is looked for in the branch that was taken', async () => {
  const branches = ['one', 'nought'].map((name) => [op('Sub', 'x x', 'a'), op('Div', ['a', name], 'z')]);
  const bytes = branching(...branches, [weight('one', [1]), weight('nought', [0])]);
  expect(await reduced(await dumpOf(bytes, { x: tensor([-2]) }))).toMatchObject({ ops: ['Div'], weights: ['nought'] });
});

test('a node that reads a sequence keeps the nodes that make it', async () => {
  const nodes = [op('Neg', 'x', 'a'), op('SequenceConstruct', 'a', 'list'), op('SequenceAt', 'list two', 'y')];
  const result = await reduced(
    await dumpOf(model(graph('x', nodes, 'y', [int64s('two', [2], [])])), { x: tensor([1]) }),
  );
  expect(result).toMatchObject({ ops: ['SequenceConstruct', 'SequenceAt'], inputs: { a: [-1] } });
});

test('an error comes down to the node that fails, also where fixed shapes would be refused on loading', async () => {
  const nodes = [op('Neg', 'x', 'a'), op('Add', 'a mask', 'b'), op('Neg', 'b', 'y')];
  const result = await reduced(
    await dumpOf(model(graph('x', nodes, 'y', [weight('mask', [1, 2, 3])])), { x: tensor([1, 2]) }),
  );
  expect(result).toMatchObject({ ops: ['Add'], inputs: { a: [-1, -2] }, outputs: {} });
  expect(result.stdout).toMatch(/The run fails: .*2 by 3/);
});

test.skipIf(process.arch !== 'x64')('a crash inside a Loop comes down to its node, from level watch', async () => {
  // The lowest integer over -1 is a trap on x86.
  const bytes = loopOf(
    [op('Div', 'lowest n', 'q'), op('Cast', 'q', 'b', { to: T.float32 })],
    [int64s('lowest', [-(2n ** 63n)])],
  );
  const dump = await recorded(savedModel(bytes), [x(9), x(-1)], { flags: ['--dump-tensor=watch'] });
  expect(checkDump(dump).findings[0].command).toMatch(/^tensordump reduce \S+ --out reduced$/);
  const result = await reduced(dump);
  expect(result).toMatchObject({ ops: ['Div'], inputs: { n: [-1] } });
  expect(result.stdout).toContain('The process crashes with SIGFPE.');
});

test('a hang comes down to the Loop that never ends', async () => {
  const dump = await dumpOf(chain(), { x: tensor([0.5]) });
  const result = await reduced(dump, ['--model', savedModel(countdown()), '--timeout', '0.3']);
  expect(result).toMatchObject({ ops: ['Loop'], inputs: { x: [0.5] } });
  expect(result.stdout).toContain('The run does not end within 0.3 s.');
});

const IMAGE = { x: tensor(noise(300, 1), [1, 3, 10, 10]) };

test.for([
  ['a small model', {}],
  ['one in the channel-blocked layout', { channels: 16, before: 2, after: 2 }],
])('a faulty optimization in %s comes down to Pad and MaxPool', async ([, options]) => {
  const result = await reduced(await dumpOf(padPool(options), IMAGE));
  expect(result).toMatchObject({ ops: ['Pad', 'MaxPool'], weights: ['pads'] });
  // The expected output is that of the graph as it is written, in which the padding's zeros win at the corner.
  expect([result.inputs.stem[0] < 0, result.outputs.pooled[0]]).toEqual([true, 0]);
  expect(result.stdout).toMatch(/Value 0 of 'pooled' is -\d.*, and should be 0\./);
});

test('values that the optimizer would fold become weights, so that the fusion still happens', async () => {
  const pads = [
    op('Constant', '', 'half', { value: int64s('', [0, 0, 1, 1]) }),
    op('Concat', 'half half', 'pads', { axis: 0 }),
  ];
  const bytes = model(graph('x', [op('Neg', 'x', 'a'), ...pads, ...padAndPool('a', 'y')], 'y'));
  const result = await reduced(await dumpOf(bytes, { x: tensor([1, 2, 3, 4], [1, 1, 2, 2]) }));
  expect(result).toMatchObject({ ops: ['Pad', 'MaxPool'], weights: ['pads'] });
});

const POOL_IN_BRANCH = branching(
  [op('Neg', 'x', 'z')],
  [op('Abs', 'x', 'a'), op('Neg', 'a', 'b'), ...padAndPool('b', 'c'), op('Neg', 'c', 'z')],
  [PADS],
);
const BELOW_ZERO = [
  [-1, -2, -3, -4],
  [1, 1, 2, 2],
];

test('where no node is named, the whole model is searched, and then its subgraphs', async () => {
  const dump = openDump(await dumpOf(POOL_IN_BRANCH, { x: tensor(...BELOW_ZERO) }));
  const step = findStep(dump, {});
  const runtime = { name: 'onnxruntime-node', file: require.resolve('onnxruntime-node') };
  const plan = { dump, step, runtime, model: findModel(step.session), out: scratch(), timeoutMs: 60_000, onPhase() {} };
  const { least } = await reduceStep({ ...plan, finding: { kind: 'optimizer' } }).finally(() => dump.close());
  expect(least.cut.nodes.map((node) => node.op)).toEqual(['Pad', 'MaxPool']);
});

test.runIf(process.env.LONG_TESTS)(
  'a faulty optimization of onnxruntime-web, which names no fusion, is found',
  async () => {
    const steps = [{ feeds: { x: ['float32', ...BELOW_ZERO] } }];
    const dump = await recorded(savedModel(POOL_IN_BRANCH), steps, { runtime: 'onnxruntime-web' });
    expect(checkDump(dump).disagreements).toMatchObject([{ cause: 'unknown' }]);
    expect((await reduced(dump)).ops).toEqual(['Pad', 'MaxPool']);
  },
);

/** WGSL promises the accuracy of a sine only between -π and π. */
const SINE = model(
  graph('x', [op('Mul', 'x two', 'a'), op('Neg', 'a', 'b'), op('Sin', 'b', 'c'), op('Add', 'c two', 'y')], 'y', [
    weight('two', [2], []),
  ]),
);

test.skipIf(!hasWebGpu)(
  'two providers come down to the node on which they disagree, and to nothing where they agree',
  async () => {
    const dump = await recorded(savedModel(SINE), [x(0.75), x(1e8)]);
    const agreeing = await reduced(dump, ['--against', 'webgpu', '--step', '0'], { env });
    expect(agreeing).toMatchObject({
      code: 1,
      written: false,
      stderr: expect.stringContaining('the two providers agree'),
    });
    const result = await reduced(dump, ['--against', 'webgpu', '--step', '1'], { env });
    expect(result).toMatchObject({
      ops: ['Sin'],
      inputs: { b: [-2e8] },
      outputs: { c: [expect.closeTo(Math.sin(-2e8), 5)] },
    });
    expect(result.stdout).toContain('shows that webgpu disagrees with cpu');
  },
);

test.skipIf(!hasWebGpu)('diff suggests --against for one model on two providers, and not for two models', async () => {
  const [path, steps] = [savedModel(SINE), [x(1e8)]];
  const onCpu = await recorded(path, steps);
  const onGpu = await recorded(path, steps, { options: { executionProviders: ['webgpu'] }, env });
  const commandOf = (a, b) => diffDumps(a, b).findings[0].command;
  expect(commandOf(onCpu, onGpu)).toMatch(/^tensordump reduce \S+ --step 0 --against webgpu --out reduced$/);
  expect(commandOf(await dumpOf(chain(), { x: tensor([1e8]) }), onGpu)).toBeUndefined();
});

test('two providers are compared past a random node, and are not said to agree past one in a subgraph', async () => {
  const draw = (name) => op('RandomNormalLike', 'x', name);
  const branches = { then_branch: graph('', [draw('a')], 'a'), else_branch: graph('', [op('Neg', 'x', 'b')], 'b') };
  const yes = weight('yes', Uint8Array.of(1), [], 'bool');
  for (const [source, said] of [
    [draw('noise'), 'the two providers agree'],
    [op('If', 'yes', 'noise', branches), 'y follows from random numbers, so it cannot be compared'],
  ]) {
    const dump = await dumpOf(model(graph('x', [source, op('Add', 'x noise', 'y')], 'y', [yes])), {
      x: tensor([1, 2]),
    });
    expect(await reduced(dump, ['--against', 'wasm'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(said),
    });
  }
});
