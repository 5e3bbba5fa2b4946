import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { float, graph, int64s, model, op, T, value, weight } from '../runtimes/onnx/models.js';
import { OCR, ort, record, tensor } from '../runtimes/onnx/recording.js';
import { cli, ROOT } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const sines = (shape, scale = 1, phase = 0) =>
  tensor(
    Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => scale * Math.sin(i + phase)),
    shape,
  );
const integers = (rows) => new ort.Tensor(BigInt64Array.from(rows.flat(), BigInt), [rows.length, rows[0].length]);

async function recordCalls(bytes, calls, options = {}) {
  const { path } = await record(async () => {
    const session = await ort.InferenceSession.create(bytes, { logSeverityLevel: 4 });
    for (const feeds of calls) await session.run(feeds);
    await session.release();
  }, options);
  return path;
}

const brief = ({ suspects }) => suspects.map(({ kind, name }) => `${kind} in ${name}`);
const suspectsOf = async (...args) => brief(checkDump(await recordCalls(...args)));

const scalar = (name, number) => weight(name, [number], []);
const chain = (nodes, weights = [], outputs = 'y') => model(graph('x', nodes, outputs, weights));
const x = sines([4, 4]);

/** y = -relu(x + bias) */
const rectified = (bias) =>
  chain(
    [op('Add', 'x bias', 'shifted'), op('Relu', 'shifted', 'active'), op('Neg', 'active', 'y')],
    [scalar('bias', bias)],
  );

describe('a constant output', () => {
  test.each(['full', 'stats'])(
    'of zeros is a suspect at level %s, from the operation where it begins',
    async (level) => {
      const report = checkDump(await recordCalls(rectified(-5), [{ x }], { level }));
      expect(report.suspects).toMatchObject([
        { kind: 'zeros', name: 'ACTIVE', message: 'y is all zeros at step 0. It begins in ACTIVE (Relu)' },
      ]);
      expect(report.ok).toBe(true);
      expect(report.findings.map(({ severity, text }) => [severity, text])).toEqual([
        ['warning', 'No NaN or Inf in 4 tensors, but 1 suspect'],
        ['warning', `Suspect: ${report.suspects[0].message}`],
      ]);
      expect(await suspectsOf(rectified(0), [{ x }], { level })).toEqual([]);
    },
  );

  test('is traced through a product with a gate that is shut', async () => {
    const nodes = [op('Mul', 'x zero', 'gate'), op('Mul', 'x gate', 'gated'), op('Add', 'gated three', 'y')];
    const bytes = chain(nodes, [scalar('zero', 0), scalar('three', 3)]);
    expect(await suspectsOf(bytes, [{ x }])).toEqual(['constant in GATE']);
  });

  test('is found in one step among hundreds', async () => {
    const calls = Array.from({ length: 200 }, (_, step) => ({ x: sines([4, 4], step === 117 ? 0.1 : 1, step) }));
    const { suspects } = checkDump(await recordCalls(rectified(-0.5), calls));
    expect(suspects).toMatchObject([{ kind: 'zeros', tensor: { step: 117 } }]);
  });

  test('is blamed on an input that is always zeros, but not on a warm-up', async () => {
    const zeros = { x: sines([4, 4], 0) };
    expect(await suspectsOf(rectified(0), [zeros])).toEqual(['zeros in x']);
    expect(await suspectsOf(rectified(0), [zeros, { x }])).toEqual([]);
  });

  test.each([
    ['a detector that finds nothing', [op('Add', 'x low', 'logits'), op('Sigmoid', 'logits', 'y')]],
    ['a threshold', [op('Less', 'x low', 'hit'), op('Cast', 'hit', 'y', { to: T.float32 })]],
    ['a fill', [op('Shape', 'x', 'shape'), op('ConstantOfShape', 'shape', 'y')]],
  ])('is no suspect in %s', async (_, nodes) => {
    expect(await suspectsOf(chain(nodes, [scalar('low', -200)]), [{ x }, { x: sines([4, 4], 2) }])).toEqual([]);
  });
});

describe('a constant channel', () => {
  const scaled = (scales, shape, last = 'Neg') =>
    chain(
      [op('Mul', 'x scales', 'scaled'), op('Add', 'scaled one', 'moved'), op(last, 'moved', 'y')],
      [weight('scales', scales, shape), scalar('one', 1)],
    );

  test('is a suspect on the last axis, and on axis 1 of an image', async () => {
    const { suspects } = checkDump(await recordCalls(scaled([1, 2, 0, 3]), [{ x }]));
    expect(suspects).toMatchObject([
      { kind: 'constant-channel', message: 'Channel 2 on axis 1 of y is all -1 at step 0. It begins in SCALED (Mul)' },
    ]);
    const image = { x: sines([1, 3, 5, 5]) };
    expect(await suspectsOf(scaled([1, 0, 2], [3, 1, 1]), [image])).toEqual(['constant-channel in SCALED']);
    expect(await suspectsOf(scaled([1, 3, 2], [3, 1, 1]), [image])).toEqual([]);
  });

  test('is none if a Relu or the input makes it, or if it varies in another call', async () => {
    const dead = chain([op('Add', 'x bias', 'shifted'), op('Relu', 'shifted', 'y')], [weight('bias', [2, -9, 2, 2])]);
    expect(await suspectsOf(dead, [{ x }])).toEqual([]);
    const alpha = tensor(
      Array.from(x.data, (number, i) => (i % 4 === 3 ? 1 : number)),
      [4, 4],
    );
    expect(await suspectsOf(scaled([1, 2, 3, 4]), [{ x: alpha }])).toEqual([]);
    const signs = tensor(
      Array.from(x.data, (number, i) => (i % 4 === 3 ? (-1) ** (i >> 2) : number)),
      [4, 4],
    );
    const square = chain([op('Mul', 'x x', 'y')]);
    expect(await suspectsOf(square, [{ x: signs }, { x }])).toEqual([]);
  });
});

describe('the same output for different inputs', () => {
  const biased = (factor) =>
    chain(
      [op('Tanh', 'x', 'features'), op('Mul', 'features factor', 'scaled'), op('Add', 'scaled bias', 'y')],
      [scalar('factor', factor), weight('bias', [1, 2, 3, 4])],
    );
  const calls = [0, 1, 2].map((phase) => ({ x: sines([1, 4], 1, phase) }));

  test.each(['full', 'stats'])('is a suspect between calls at level %s', async (level) => {
    expect(await suspectsOf(biased(0), calls, { level })).toEqual(['same-output in SCALED']);
    expect(await suspectsOf(biased(1), calls, { level })).toEqual([]);
  });

  test('is a suspect between the items of a batch', async () => {
    expect(await suspectsOf(biased(0), [{ x }])).toEqual(['same-output in SCALED']);
  });

  test("is blamed on what loses the first input's difference, and not another's", async () => {
    const nodes = [
      op('Mul', 'x zero', 'dead'),
      op('Add', 'dead z', 'scores'),
      op('Mul', 'scores dead', 'mixed'),
      op('Add', 'mixed bias', 'y'),
    ];
    const bytes = model(graph('x z', nodes, 'y', [scalar('zero', 0), weight('bias', [1, 2, 3, 4])]));
    expect(await suspectsOf(bytes, [{ x, z: sines([4, 4], 2) }])).toEqual(['same-output in DEAD']);
  });

  test('is none if the inputs are the same too, or if another output differs', async () => {
    expect(await suspectsOf(biased(0), [calls[0], calls[0]])).toEqual([]);
    const two = model(graph('x z', [op('Neg', 'z', 'same'), op('Neg', 'x', 'y')], 'same y'));
    expect(
      await suspectsOf(
        two,
        calls.map((feeds) => ({ ...feeds, z: calls[0].x })),
      ),
    ).toEqual([]);
  });
});

describe('a wholly masked row', () => {
  const TOKENS = 6;
  const triangle = (isHidden, fill) =>
    Array.from({ length: TOKENS ** 2 }, (_, i) => (isHidden(Math.floor(i / TOKENS), i % TOKENS) ? fill : 0));

  function attention({ fill = -1e9, isHidden = () => false, mask = 'attention_mask' } = {}) {
    const inputs = ['x', value('input_ids', 'int64'), value(mask, 'int64')];
    const nodes = [
      op('Cast', mask, 'isToken', { to: T.bool }),
      op('Where', 'isToken zero fill', 'padding'),
      op('Unsqueeze', 'padding axes', 'wide'),
      op('Add', 'x causal', 'ordered'),
      op('Add', 'ordered wide', 'scores'),
      op('Softmax', 'scores', 'weights'),
      op('Mul', 'weights x', 'y'),
    ];
    const causal = weight('causal', triangle(isHidden, fill), [TOKENS, TOKENS]);
    return model(graph(inputs, nodes, 'y', [scalar('zero', 0), scalar('fill', fill), int64s('axes', [1, 2]), causal]));
  }

  /** Sentences of some lengths, padded to one. */
  function batch(lengths, { left = false, inverted = false, mask = 'attention_mask' } = {}) {
    const flags = lengths.map((length) =>
      Array.from({ length: TOKENS }, (_, at) => (left ? TOKENS - 1 - at : at) < length),
    );
    return {
      x: sines([lengths.length, 2, TOKENS, TOKENS]),
      input_ids: integers(flags.map((row) => row.map((isToken, at) => (isToken ? 100 + at : 0)))),
      [mask]: integers(flags.map((row) => row.map((isToken) => Number(isToken !== inverted)))),
    };
  }

  test('from an inverted attention mask is a suspect, with the softmax and the mask', async () => {
    const report = checkDump(await recordCalls(attention(), [batch([6, 3], { inverted: true })]));
    expect(report.ok).toBe(true);
    expect(brief(report)).toEqual(['masked-row in WEIGHTS']);
    expect(report.suspects[0].message).toMatch(/^Row \[0, 0, 0\] of scores .* from PADDING \(Where\).* looks inverted/);
  });

  test('from a mask of zeros says that, and does not call it inverted', async () => {
    const [{ message }] = checkDump(await recordCalls(attention(), [batch([0, 0])])).suspects;
    expect(message).toContain('attention_mask is all zeros');
    expect(message).not.toContain('inverted');
  });

  test('is a suspect at level stats only if all rows are masked', async () => {
    const level = { level: 'stats' };
    expect(await suspectsOf(attention(), [batch([6], { inverted: true })], level)).toContain('masked-row in WEIGHTS');
    expect(await suspectsOf(attention(), [batch([6, 3], { inverted: true })], level)).toEqual([]);
  });

  test('is a suspect whatever the mask is called, and wherever the longest sentence is', async () => {
    const feeds = batch([3, 6], { inverted: true, mask: 'keep' });
    expect(await suspectsOf(attention({ mask: 'keep' }), [feeds])).toEqual(['masked-row in WEIGHTS']);
  });

  test.each([
    ['hides the past', (row, column) => column <= row],
    ['hides each token from itself', (row, column) => column >= row],
  ])('is a suspect if a causal mask %s', async (_, isHidden) => {
    expect(await suspectsOf(attention({ isHidden }), [batch([6, 6])])).toEqual(['masked-row in WEIGHTS']);
  });

  test('is never a suspect in a padded batch, and always is once the mask is inverted', async () => {
    const cases = fc.record({
      lengths: fc.array(fc.integer({ min: 3, max: TOKENS }), { maxLength: 3 }),
      longestAt: fc.nat(3),
      fillers: fc.nat(2),
      left: fc.boolean(),
      isCausal: fc.boolean(),
      fill: fc.constantFrom(-1e4, -1e9, -3.4028234663852886e38),
    });
    const property = fc.asyncProperty(cases, async ({ lengths, longestAt, fillers, left, isCausal, fill }) => {
      const bytes = attention({ fill, isHidden: (row, column) => isCausal && column > row });
      const all = [...lengths.toSpliced(longestAt, 0, TOKENS), ...Array(fillers).fill(0)];
      expect(await suspectsOf(bytes, [batch(all, { left })])).toEqual([]);
      const { suspects } = checkDump(await recordCalls(bytes, [batch(all, { left, inverted: true })]));
      expect(suspects.map(({ kind }) => kind)).toContain('masked-row');
    });
    await fc.assert(property, { seed: 17, numRuns: 25 });
  });
});

describe('an empty batch', () => {
  test('is a suspect where it is fed, or where a slice leaves nothing', async () => {
    expect(await suspectsOf(rectified(0), [{ x }, { x: sines([0, 4]) }])).toEqual(['empty-batch in x']);
    const sliced = chain(
      [op('Slice', 'x from to', 'part'), op('Neg', 'part', 'y')],
      [int64s('from', [4]), int64s('to', [8])],
    );
    expect(await suspectsOf(sliced, [{ x }], { level: 'stats' })).toEqual(['empty-batch in PART']);
  });

  test('is none for an empty cache, or a search that finds nothing', async () => {
    const cached = model(graph('x past', [op('Concat', 'past x', 'y', { axis: 0 })], 'y'));
    expect(await suspectsOf(cached, [{ x, past: sines([0, 4]) }])).toEqual([]);
    const nodes = [op('Greater', 'x two', 'hit'), op('NonZero', 'hit', 'at'), op('Cast', 'at', 'y', { to: T.float32 })];
    expect(await suspectsOf(chain(nodes, [scalar('two', 2)]), [{ x }])).toEqual([]);
  });
});

describe.each([
  ['Sigmoid', 'hidden', {}],
  ['Tanh', 'hidden', {}],
  ['HardSigmoid', 'hidden', { alpha: float(1 / 6) }],
  ['Clip', 'hidden zero six', {}],
])('an input that saturates a %s', (bounded, operands, attributes) => {
  const net = (factor) =>
    chain(
      [op('Mul', 'x factor', 'hidden'), op(bounded, operands, 'bounded', attributes), op('Neg', 'bounded', 'y')],
      [scalar('factor', factor), scalar('zero', 0), scalar('six', 6)],
    );
  const [small, large] = [1, 255].map((scale) => [{ x: sines([1, 64], scale) }]);

  test('is a suspect, from the statistics alone', async () => {
    expect(await suspectsOf(net(2), large, { level: 'stats' })).toEqual(['saturation in BOUNDED']);
  });

  test('is none if the model scales it down, or if the input is small', async () => {
    expect(await suspectsOf(net(1 / 255), large)).toEqual([]);
    expect(await suspectsOf(net(500), small)).toEqual([]);
  });
});

describe("of a program's own tasks", () => {
  const step = (dump, hidden, options) => {
    dump.beginTask('clear', { inputs: { old: f32(4, 5) } }).end({ buffer: f32(0, 0) });
    dump.beginTask('relu', { inputs: { x: f32(-1, -2) }, ...options }).end({ hidden });
    dump.beginTask('double', { inputs: { hidden } }).end({ y: hidden.map((number) => 2 * number) });
  };
  const suspectsOfStep = (...args) => brief(checkDump(recordRun((dump) => step(dump, ...args))));

  test('the last one gives the result, unless the step trains', () => {
    expect(suspectsOfStep(f32(0, 0))).toEqual(['zeros in relu']);
    expect(suspectsOfStep(f32(1, 2))).toEqual([]);
    expect(suspectsOfStep(f32(0, 0), { phase: 'backward' })).toEqual([]);
  });
});

test('the command shows a suspect, and exits 0', async () => {
  expect(await cli(['check', await recordCalls(rectified(-5), [{ x }])])).toMatchObject({
    code: 0,
    stdout: `\
No NaN or Inf in 4 tensors, but 1 suspect

Suspect: y is all zeros at step 0. It begins in ACTIVE (Relu)
  shows   y       float32 [4, 4]  0
  begins  active  float32 [4, 4]  0

run       complete, 4 tensors in step 0
back end  onnxruntime-node on cpu
`,
  });
});

test('of three TensorFlow.js models only the dead one is a suspect, which the closing lines of run name', async () => {
  const [dir, program] = [scratch(), join(ROOT, 'test/analyze/fixtures/suspects-tfjs.cjs')];
  const { code, stderr } = await cli(['run', '--dir', dir, '--', process.execPath, program]);
  const { suspects } = checkDump(dir);
  expect(suspects).toMatchObject([{ kind: 'zeros', name: 'head', tensor: { model: 'dead' } }]);
  expect(stderr).toContain(`Suspect: ${suspects[0].message}`);
  expect(code).toBe(0);
});

describe('pretrained models', () => {
  test.each([
    ['ch_ppocr_mobile_v2.0_cls_infer.onnx', [2, 3, 48, 96]],
    ['ch_PP-OCRv4_det_infer.onnx', [1, 3, 32, 32]],
  ])('%s raises none, unless its pixels run to 255', async (file, shape) => {
    const calls = (scale) => [0, 1].map((phase) => ({ x: sines(shape, scale, phase) }));
    expect(await suspectsOf(join(OCR, file), calls(1))).toEqual([]);
    const { suspects } = checkDump(await recordCalls(join(OCR, file), calls(255).slice(1)));
    expect(suspects[0]).toMatchObject({ kind: 'saturation', tensor: { name: 'x' } });
  });

  test('Silero VAD raises none on silence and a tone, unless its samples run to 32,767', async () => {
    const path = join(ROOT, 'test/node_modules/@ricky0123/vad-web/dist/silero_vad_v5.onnx');
    const sr = new ort.Tensor(BigInt64Array.of(16000n), []);
    const calls = (...scales) =>
      scales.map((scale) => ({ input: sines([1, 576], scale), state: sines([2, 1, 128], 0), sr }));
    expect(await suspectsOf(path, calls(0, 0, 0.5))).toEqual([]);
    expect(await suspectsOf(path, calls(32767))).toEqual([expect.stringMatching(/^saturation in .*LSTM$/)]);
  });
});
