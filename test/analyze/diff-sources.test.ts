import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ownShare } from '../../lib/analyze/diff/explain/own-error.js';
import { diffDumps } from '../../lib/index.js';
import { noise } from '../runtimes/onnx/faults.js';
import { graph, model, op, T, weight } from '../runtimes/onnx/models.js';
import { recordRun, tensor } from '../runtimes/onnx/recording.js';
import { cli } from '../support/process.js';
import { convolutions, decoder, WIDTH } from './quantized.js';
import { fileOf, named } from './runs.js';

const session = { graphOptimizationLevel: 'disabled', intraOpNumThreads: 1 };
const run = (source, feeds) => recordRun(source, feeds, { session });
const TOKENS = { x0: tensor(noise(12 * WIDTH, 99), [1, 12, WIDTH]) };
const both = async (form, options?) => [
  (await run(decoder(form, options), TOKENS)).path,
  (await run(decoder('float', options), TOKENS)).path,
];
const dataOf = ({ tensors }, name) => [...tensors.find((found) => found.name === name).data];

describe.each([
  // A large activation widens the step of the dynamic quantizer, and a large weight that of its block.
  ['int8', 200, 'MatMul_quant', 'MatMulInteger'],
  ['int4', 1 / 30, 'MatMul_Q4', 'MatMulNBits'],
])('a decoder in %s', (form, factor, node, op) => {
  test.each([0, 2, 3])('with outliers in the down_proj of layer %i has that layer first', async (outliers) => {
    const [quantized, float] = await both(form, { outliers, factor, seed: outliers });
    const report = diffDumps(quantized, float);
    const task = `/layers.${outliers}/mlp/down_proj/${node}`;
    expect(report.errorSources[0]).toMatchObject({ task, op, module: `layers.${outliers}.mlp.down_proj`, step: 0 });
    expect(report.errorSources[0].share).toBeGreaterThan(0.5);
    expect(report.errorByModule[0].module).toBe(`layers.${outliers}`);
    expect(report).toMatchObject({ ok: false, errorJump: null, onlyInA: [], onlyInB: [] });
    expect(report.findings[0].text).toContain(`Most error is added by ${task}`);
    expect(diffDumps(float, quantized).errorSources[0].module).toBe(`layers.${outliers}.mlp.down_proj`);
  });

  test('without them has only products among its sources, and none stands out', async () => {
    const { errorSources, findings } = diffDumps(...(await both(form)));
    expect(findings[0].text).toMatch(/^Cannot tell which operation adds the most error/);
    expect(new Set(errorSources.map((source) => source.op))).toEqual(new Set([op]));
    expect(errorSources[0].share).toBeLessThan(0.4);
  });
});

test('the command leads with the layer, tells what its quantizer erases, and lists no copies', async () => {
  const paths = await both('int8', { outliers: 1, factor: 1000 });
  const { code, stdout } = await cli(['diff', ...paths]);
  expect(code).toBe(1);
  expect(stdout).toMatch(/^Most error is added by \/layers.1\/mlp\/down_proj\/MatMul_quant \(MatMulInteger\)/);
  expect(stdout).toMatch(/copy1 is quantized .* clips 0 of its 1,536 values, and rounds 1,4\d\d to zero/);
  expect(stdout).toMatch(/Added error by module: layers.1 \d+%/);
  expect(stdout).toMatch(/^ +0 +gated0 /m);
  expect(stdout).not.toMatch(/^ +0 +copy0 /m);
  expect((await cli(['diff', ...paths, '--all'])).stdout).toMatch(/^ +0 +copy0 /m);
});

test('a layer whose error may all have come in is not said to add the most', async () => {
  const [quantized, float] = [decoder('int4'), decoder('float')];
  const noisy = {
    x0: tensor(
      TOKENS.x0.data.map((value, i) => value * (1 + 0.3 * Math.sin(i * i))),
      [1, 12, WIDTH],
    ),
  };
  const { errorSources, findings } = diffDumps((await run(quantized, noisy)).path, (await run(float, TOKENS)).path);
  expect(errorSources.filter(({ certain }) => certain)).toEqual([]);
  expect(findings[0].text).toMatch(/^Cannot tell which/);
  expect(findings[0].caveats[0]).toContain('so it may only pass that on');
});

test('a quantized run is ranked against a reference file too', async () => {
  const options = { outliers: 2, factor: 200 };
  const [quantized, float] = [
    await run(decoder('int8', options), TOKENS),
    await run(decoder('float', options), TOKENS),
  ];
  const reference = fileOf(Object.fromEntries(float.tensors.map((found) => [found.name, found])));
  const task = '/layers.2/mlp/down_proj/MatMul_quant';
  expect(diffDumps(quantized.path, reference).errorSources[0]).toMatchObject({ task, alternatives: [] });
  const coarse = fileOf(
    Object.fromEntries(float.tensors.filter(({ name }) => /^(x|logits)/.test(name)).map((it) => [it.name, it])),
  );
  const { errorSources } = diffDumps(quantized.path, coarse);
  expect(errorSources[0]).toMatchObject({ task, alternatives: ['/layers.2/mlp/up_proj/MatMul_quant'] });
});

test.each([
  ['int8', 200, true],
  ['int4', 1 / 6, false],
])(
  "a decoder in %s is ranked against PyTorch's hooks, whether or not its new nodes have modules",
  async (form, factor, hasModules) => {
    const options = { outliers: 2, factor };
    const { tensors } = await run(decoder('float', options), TOKENS);
    const hooks = [0, 1, 2, 3].flatMap((i) => [
      [`layers.${i}:input:0`, `x${i}`],
      [`layers.${i}.mlp.up_proj`, `up${i}`],
      [`layers.${i}.mlp.down_proj:input:0`, `gated${i}`],
      [`layers.${i}.mlp.down_proj`, `down${i}`],
      [`layers.${i}.mlp`, `down${i}`],
    ]);
    const saved = [...hooks, ['output', 'logits']].map(([name, value]) => [
      name,
      tensors.find((it) => it.name === value),
    ]);
    const report = diffDumps(
      (await run(decoder(form, { ...options, hasModules }), TOKENS)).path,
      fileOf(Object.fromEntries(saved)),
    );
    expect(report).toMatchObject({ onlyInB: [] });
    expect(report.errorSources[0]).toMatchObject({ output: 'down2', module: 'layers.2.mlp.down_proj' });
  },
);

describe('static quantization that drops a Relu', () => {
  const IMAGE = { x: tensor(noise(4 * 8 * 8, 5), [1, 4, 8, 8]) };

  test('is compared like with like, whichever side it is', async () => {
    const [quantized, float] = [await run(convolutions(0.03), IMAGE), await run(convolutions(), IMAGE)];
    const pairsOf = ({ pairs }, ...sides) => pairs.map((pair) => [...sides.map((side) => pair[side].name), pair.equal]);
    const expected = [
      ['x', 'x', true],
      ['relu', 'conv', true],
      ['relu_dq', 'relu', false],
      ['y', 'y', false],
    ];
    const report = diffDumps(quantized.path, float.path);
    expect(pairsOf(report, 'a', 'b')).toEqual(expected);
    expect(pairsOf(diffDumps(float.path, quantized.path), 'b', 'a')).toEqual(expected);
    expect(report).toMatchObject({ onlyInA: [], onlyInB: [], a: { converted: 1 } });
    expect(report.errorSources[0].quantizer).toMatchObject({ clipped: 0 });
    expect(diffDumps(quantized.path, float.path, { atol: 0.1 }).ok).toBe(true);
    expect(diffDumps(quantized.path, float.path, { name: 'relu' }).different).toBe(0);
  });

  test("is compared like with like against PyTorch's hooks", async () => {
    const { tensors } = await run(convolutions(), IMAGE);
    const names = { 'block.conv': 'conv', 'block.relu': 'relu', block: 'relu', output: 'y' };
    const saved = Object.entries(names).map(([name, value]) => [name, tensors.find((it) => it.name === value)]);
    const { pairs, errorSources } = diffDumps(
      (await run(convolutions(0.03), IMAGE)).path,
      fileOf(Object.fromEntries(saved)),
    );
    expect(errorSources[0].quantizer).toMatchObject({ clipped: 0 });
    expect(Object.fromEntries(pairs.map(({ a, b }) => [b.name, a.name]))).toEqual({
      'block.conv': 'relu',
      'block.relu': 'relu_dq',
      block: 'relu_dq',
      output: 'y',
    });
  });

  test('has the values that too narrow a range clips counted, and not those that the Relu would', async () => {
    const [quantized, float] = [await run(convolutions(0.001), IMAGE), await run(convolutions(), IMAGE)];
    const values = dataOf(float, 'relu');
    const lost = values.map((value) => Math.max(0, value - 0.255));
    expect(diffDumps(quantized.path, float.path).errorSources[0]).toMatchObject({
      task: 'relu_QuantizeLinear',
      added: expect.closeTo(Math.hypot(...lost) / Math.hypot(...values), 3),
      quantizer: { input: 'relu', values: 256, clipped: values.filter((value) => value > 0.2555).length },
    });
  });
});

describe("a converter's nodes", () => {
  const X = { x: tensor(noise(8 * 16, 3), [8, 16]) };
  const weights = [weight('w', noise(16 * 16, 4, 0.25), [16, 16]), weight('b', noise(16, 5))];
  const pathOf = async (...nodes) => (await run(model(graph('x', nodes, 'y', weights)), X)).path;
  const written = () => pathOf(op('MatMul', 'x w', 'product'), op('Add', 'product b', 'sum'), op('Tanh', 'sum', 'y'));

  test('need no partner if they are casts, or were fused', async () => {
    const fused = await pathOf(
      op('Gemm', 'x w b', 'sum'),
      op('Tanh', 'sum', 'wide'),
      op('Cast', 'wide', 'y', { to: T.float32 }),
    );
    expect(diffDumps(fused, await written())).toMatchObject({ ok: true, a: { converted: 1 }, b: { converted: 1 } });
  });

  test('that it kept in float32 are compared under the names that it gave them', async () => {
    const kept = (activation) =>
      pathOf(
        op('MatMul', 'x w', 'product_cast_to_fp16'),
        op(activation, 'product_cast_to_fp16 b', 'sum_cast_to_fp16'),
        op('Tanh', 'sum_cast_to_fp16', 'y'),
      );
    expect(diffDumps(await kept('Add'), await written())).toMatchObject({ ok: true, compared: 4 });
    expect(diffDumps(await written(), await kept('Sub')).firstDivergence.name).toBe('sum');
  });

  test('need none if they were folded into a weight', async () => {
    const unfolded = await pathOf(
      op('Neg', 'b', 'n'),
      op('Neg', 'n', 'bias'),
      op('MatMul', 'x w', 'product'),
      op('Add', 'product bias', 'sum'),
      op('Tanh', 'sum', 'y'),
    );
    expect(diffDumps(await written(), unfolded)).toMatchObject({ ok: true, b: { converted: 2 } });
  });

  test('are told from others that only one side has', async () => {
    const longer = await pathOf(
      op('MatMul', 'x w', 'product'),
      op('Add', 'product b', 'sum'),
      op('Neg', 'sum', 'n'),
      op('Neg', 'n', 'm'),
      op('Tanh', 'm', 'y'),
    );
    expect(diffDumps(longer, await written())).toMatchObject({ ok: false, different: 0, onlyInA: ['n', 'm'] });
  });
});

test('one wrong weight is the only source, with its channel, and stays the first divergence', async () => {
  const scaled = (gain) =>
    model(
      graph('x', [op('Mul', 'x gain', 'h'), op('Softmax', 'h', 'y')], 'y', [
        weight('gain', new Float32Array(16).fill(1).fill(gain, 11, 12)),
      ]),
    );
  const X = { x: tensor(noise(8 * 16, 3), [8, 16]) };
  const report = diffDumps((await run(scaled(2), X)).path, (await run(scaled(1), X)).path);
  expect(report.errorSources).toMatchObject([
    { task: 'H', share: 1, channels: { axis: 1, worst: [{ index: 11, share: 1 }] } },
  ]);
  expect(report.findings[0].text).toMatch(/^First divergence: h from H/);
});

test('logits get the agreement of their top choice and their KL divergence', () => {
  const logits = (...rows) =>
    fileOf({ logits: { data: Float32Array.from(rows.flat(), Math.log), shape: [rows.length, 2] } });
  const { logits: found, findings } = diffDumps(logits([0.9, 0.1], [0.4, 0.6]), logits([0.9, 0.1], [0.75, 0.25]));
  const kl = (0.75 * Math.log(0.75 / 0.4) + 0.25 * Math.log(0.25 / 0.6)) / 2;
  expect(found).toEqual({ name: 'logits', rows: 2, topAgrees: 1, kl: expect.closeTo(kl, 6) });
  expect(findings[1].text).toContain('the top choice is the same in 1 of 2 rows');
  expect(diffDumps(named({ y: 1 }), named({ y: 2 }))).toMatchObject({ logits: null, errorSources: [] });
});

test("a layer's own share of its error is found whatever its gain", () => {
  const [rows, inputs, outputs] = [12, 96, 256];
  const matrix = (height, width, seed, scale) => {
    const values = noise(height * width, seed, scale);
    return Array.from({ length: height }, (_, i) => values.slice(i * width, (i + 1) * width));
  };
  const times = (x, w) => x.map((row) => w[0].map((_, j) => row.reduce((sum, value, k) => sum + value * w[k][j], 0)));
  const power = (x) => x.flat().reduce((sum, value) => sum + value * value, 0);
  const property = fc.property(
    fc.integer({ min: 1, max: 1e4 }),
    fc.constantFrom(0.2, 1, 5),
    fc.constantFrom(0, 0.02, 0.1, 1),
    (seed, gain, loss) => {
      // The tokens of a text have much in common, and their errors have a pattern of their own.
      const [common] = matrix(1, inputs, seed, 1);
      const x = matrix(rows, inputs, seed + 1, 0.5).map((row) => row.map((value, k) => value + common[k]));
      const dx = matrix(rows, inputs, seed + 2, 0.1).map((row, i) => row.map((value) => value * (1 + (i % 3))));
      const [passed, own] = [
        times(dx, matrix(inputs, outputs, seed + 3, gain)),
        times(x, matrix(inputs, outputs, seed + 4, loss)),
      ];
      const error = passed.map((row, i) => row.map((value, j) => value + own[i][j]));
      expect(Math.abs(ownShare(x, dx, error) - power(own) / (power(own) + power(passed)))).toBeLessThan(0.2);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 12 });
});

test('an unchanged node that magnifies error is not certain to add any, unless its inputs agree', async () => {
  const reciprocal = async (numerator, last) => {
    const source = model(graph('x', [op('Div', 'n x', 'y')], 'y', [weight('n', [numerator], [])]));
    return (await run(source, { x: tensor([100, 200, 300, last]) })).path;
  };
  const reference = await reciprocal(1, 1);
  expect(diffDumps(await reciprocal(1, 2), reference).errorSources).toMatchObject([{ op: 'Div', certain: false }]);
  expect(diffDumps(await reciprocal(2, 1), reference).errorSources).toMatchObject([{ op: 'Div', certain: true }]);
});
