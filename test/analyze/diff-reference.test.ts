// The references hold what hooks in PyTorch save: the values of a correct model, under its modules' names.
import { describe, expect, test } from 'vitest';
import { diffDumps } from '../../lib/index.js';
import { noise } from '../runtimes/onnx/faults.js';
import { graph, int64s, model, op, weight } from '../runtimes/onnx/models.js';
import { recordRun, tensor } from '../runtimes/onnx/recording.js';
import { cli } from '../support/process.js';
import { fileOf } from './runs.js';

const X = { x: tensor(noise(6 * 4, 1), [6, 4]) };
const square = (name, seed, factor = 1) => weight(name, noise(16, seed, factor), [4, 4]);

/** How each exporter marks a node of a module. */
const EXPORTERS = {
  torchscript: (module, node) => ({
    ...node,
    name: `/${[...module.split('.'), `${node.opType}_${node.output[0]}`].filter(Boolean).join('/')}`,
  }),
  dynamo: (module, node) => ({
    ...node,
    name: `node_${node.output[0]}`,
    metadataProps: [{ key: 'pkg.torch.onnx.name_scopes', value: `['', '${module}', '${node.output[0]}']` }],
  }),
};

const run = (nodes, weights, exporter = EXPORTERS.torchscript) =>
  recordRun(
    model(
      graph(
        'x',
        nodes.map(([module, ...rest]) => exporter(module, op(...rest))),
        'y',
        weights,
      ),
    ),
    X,
  );

/** `names` gives the graph's value for each name in the reference. */
const hooked = ({ tensors }, names, more = {}) =>
  fileOf({
    ...Object.fromEntries(
      Object.entries(names).map(([name, value]) => [name, tensors.find((it) => it.name === value)]),
    ),
    ...more,
  });

const partnersIn = ({ pairs }) => Object.fromEntries(pairs.map(({ a, b }) => [b.name, a.name]));

describe('an export that overwrites where PyTorch adds up', () => {
  const pooling = (reduction) =>
    run(
      [
        ['enc.fc', 'MatMul', 'x w', 'fc'],
        ['enc.act', 'Relu', 'fc', 'act'],
        [
          'pool',
          'ScatterElements',
          'zeros segments act',
          'pooled',
          { reduction: { type: 3, s: Buffer.from(reduction) } },
        ],
        ['head', 'MatMul', 'pooled v', 'y'],
      ],
      [
        square('w', 2),
        square('v', 3),
        weight('zeros', new Float32Array(12), [3, 4]),
        int64s(
          'segments',
          Array.from({ length: 24 }, (_, i) => i >> 3),
          [6, 4],
        ),
      ],
    );
  const NAMES = { 'enc.fc': 'fc', 'enc.act': 'act', enc: 'act', pool: 'pooled', head: 'y', output: 'y' };

  test('is paired with no names file, and its node is named', async () => {
    const [wrong, right] = [await pooling('none'), await pooling('add')];
    const reference = hooked(right, NAMES);
    const report = diffDumps(wrong.path, reference);
    expect(partnersIn(report)).toEqual(NAMES);
    const task = '/pool/ScatterElements_pooled';
    expect(report).toMatchObject({
      firstDivergence: { task },
      errorJump: { task, module: 'pool' },
      errorSources: [{ task }],
    });
    expect(diffDumps(reference, wrong.path).errorJump).toMatchObject({ task });
    expect(diffDumps(right.path, reference)).toMatchObject({ ok: true, compared: 6, onlyInB: [] });
  });

  test('leads with an input of another shape, and lists a value that several hooks saved once', async () => {
    const right = await pooling('add');
    const longer = Object.fromEntries(
      ['input:x', 'enc.fc', 'enc.act'].map((name, i) => [
        name,
        { data: new Float32Array(noise(28, i + 1)), shape: [7, 4] },
      ]),
    );
    const [first] = diffDumps(right.path, fileOf(longer)).findings;
    expect(first.text).toMatch(/^First divergence: x = input:x/);
    const reference = hooked(right, { 'enc.act': 'act', pool: 'pooled', 'head:input:0': 'pooled', output: 'y' });
    const { stdout } = await cli(['diff', (await pooling('none')).path, reference]);
    expect(stdout.match(/^ +0 +pooled = /gm)).toHaveLength(1);
  });

  test('has nothing blamed if little pairs, and the headline says so', async () => {
    const unknown = Object.fromEntries([1, 2, 3, 4].map((i) => [`t${i}`, noise(7, i)]));
    const paths = [
      (await pooling('none')).path,
      hooked(
        await pooling('add'),
        { y: 'y' },
        Object.fromEntries(Object.entries(unknown).map(([name, values]) => [name, [...values]])),
      ),
    ];
    expect(diffDumps(...paths)).toMatchObject({ ok: false, errorJump: null, errorRegion: null, errorSources: [] });
    const { stdout } = await cli(['diff', ...paths]);
    expect(stdout).toMatch(/^Not equal, but only 1 of 5 tensors in B could be paired/);
    expect(stdout).not.toContain('/head/');
  });
});

describe.each(Object.entries(EXPORTERS))('a decoder from the %s exporter', (_, exporter) => {
  /** It was exported inside a wrapper, so its paths begin with `model`. */
  const llama = (scale = 0.5) =>
    run(
      [
        ['model.rotary', 'Cos', 'x', 'cos'],
        ['model.rotary', 'Sin', 'x', 'sin'],
        ['model.block.attn.q_proj', 'MatMul', 'x w', 'q'],
        ['model.block.attn', 'Mul', 'q cos', 'turned'],
        ['model.block.attn', 'Add', 'turned sin', 'rotated'],
        ['model.block.attn', 'Mul', 'rotated scale', 'scaled'],
        ['model.block.attn', 'Softmax', 'scaled', 'mixed'],
        ['model.block.attn.o_proj', 'MatMul', 'mixed v', 'attended'],
        ['model.block', 'Add', 'x attended', 'hidden'],
        ['model.lm_head', 'MatMul', 'hidden w', 'y'],
      ],
      [square('w', 2), square('v', 3), weight('scale', [scale], [])],
      exporter,
    );
  const NAMES = {
    'input:0': 'x',
    'rotary:0': 'cos',
    'rotary:1': 'sin',
    'block.attn.q_proj': 'q',
    'block.attn.o_proj:input:0': 'mixed',
    'block.attn.o_proj': 'attended',
    'block.attn.dropout': 'attended',
    'block.attn:0': 'attended',
    'block:0': 'hidden',
    lm_head: 'y',
    'output:logits': 'y',
  };

  test('pairs tuples, inputs and modules that left no node', async () => {
    const right = await llama();
    const report = diffDumps(right.path, hooked(right, NAMES));
    expect(partnersIn(report)).toEqual(NAMES);
    expect(report.ok).toBe(true);
  });

  test('has the module at fault named, with the nodes that could be', async () => {
    const paths = [(await llama(2)).path, hooked(await llama(), NAMES)];
    const report = diffDumps(...paths);
    expect(partnersIn(report)).toEqual(NAMES);
    expect(report).toMatchObject({
      errorJump: null,
      errorRegion: { module: 'model.block.attn', uncomparedInputs: [] },
    });
    expect(report.errorRegion.nodes.map(({ op }) => op)).toEqual(['Mul', 'Add', 'Mul', 'Softmax']);
    expect((await cli(['diff', ...paths])).stdout).toMatch(
      /begins in the module model.block.attn at step 0.\n +4 nodes could be at fault: .*scaled \(Mul\)/,
    );
  });

  test('says so if the fault may lie in an input that the reference lacks', async () => {
    const { 'input:0': _, ...names } = NAMES;
    const { tensors } = await llama();
    const shifted = {
      tensors: tensors.map((it) =>
        /hidden|y/.test(it.name) ? { ...it, data: it.data.map((value) => value + 1) } : it,
      ),
    };
    const report = diffDumps((await llama()).path, hooked(shifted, names));
    expect(report).toMatchObject({ errorJump: null, errorRegion: { uncomparedInputs: ['x'] } });
  });
});

describe('a value that the export computes once for all layers', () => {
  /** PyTorch hands each layer `keep`, and each turns it into `hide`. The export does that in the first layer alone. */
  const layers = ({ first = 'Add', second = 'Add', factor = 1 } = {}) =>
    run(
      [
        ['embed', 'Tanh', 'x', 'embedded'],
        ['masker', 'Sign', 'x', 'keep'],
        ['one', 'Neg', 'keep', 'hide'],
        ['one', first, 'embedded hide', 'a'],
        ['two', second, 'a hide', 'b'],
        ['head', 'MatMul', 'b w', 'y'],
      ],
      [square('w', 2, factor)],
    );
  const NAMES = { 'input:0': 'x', embed: 'embedded', one: 'a', 'two:input:0': 'a', two: 'b', output: 'y' };

  describe.each([
    ['an identical tensor that agrees', { masker: 'keep', 'two:input:1': 'keep' }],
    ['nothing else', { 'two:input:1': 'keep' }],
  ])('with %s in the reference', (_, masks) => {
    test.each([
      ['no module', {}, undefined],
      ['the first layer', { first: 'Sub' }, 'a'],
      ['the second layer', { second: 'Sub' }, 'b'],
      ['the head', { factor: 3 }, 'y'],
    ])('is no difference when %s is at fault', async (_, fault, name) => {
      const report = diffDumps((await layers(fault)).path, hooked(await layers(), { ...NAMES, ...masks }));
      expect([report.ok, report.firstDivergence?.name]).toEqual([name === undefined, name]);
      expect(partnersIn(report)['two:input:1']).toBe('keep');
    });
  });

  test('is not taken for a tensor of another kind of dtype, whatever follows from it', async () => {
    const mask = { dtype: 'int32', shape: [6, 4], data: Int32Array.from({ length: 24 }, (_, i) => i % 2) };
    const { 'two:input:0': _, ...names } = NAMES;
    const report = diffDumps(
      (await layers({ second: 'Sub' })).path,
      hooked(await layers(), names, { 'two:input:1': mask }),
    );
    expect(report).toMatchObject({ firstDivergence: { name: 'b' }, onlyInB: ['two:input:1'] });
  });

  test('leaves a part of a tuple paired if it resembles its value, and its error goes on', async () => {
    const net = (factor) =>
      run(
        [
          ['attn', 'MatMul', 'x w', 'context'],
          ['attn', 'Softmax', 'x', 'weights'],
          ['head', 'Add', 'context weights', 'y'],
        ],
        [square('w', 2, factor)],
      );
    const names = { 'input:0': 'x', 'attn:0': 'context', 'attn:1': 'weights', output: 'y' };
    const report = diffDumps((await net(3)).path, hooked(await net(1), names));
    expect([partnersIn(report), report.errorJump.op]).toEqual([names, 'MatMul']);
  });
});

test('a module that is called twice has its first call compared, however wrong it is', async () => {
  const shared = (seed) =>
    run(
      [
        ['fc', 'MatMul', 'x w', 'once'],
        ['fc_1', 'MatMul', 'once w', 'y'],
      ],
      [square('w', seed)],
    );
  const reference = hooked(await shared(2), { 'input:0': 'x', fc: 'once', 'fc#': 'y', output: 'y' });
  expect(diffDumps((await shared(3)).path, reference).errorJump.output).toMatchObject({
    name: 'once',
    b: { name: 'fc' },
  });
  expect(diffDumps((await shared(2)).path, reference).ok).toBe(true);
});

test('an input with no name is not paired with what an exported wrapper makes it of', async () => {
  const wrapped = await run(
    [
      ['', 'Neg', 'x', 'prepared'],
      ['model.fc', 'MatMul', 'prepared w', 'y'],
    ],
    [square('w', 2)],
  );
  const names = { 'input:0': 'prepared', fc: 'y', output: 'y' };
  const report = diffDumps(wrapped.path, hooked(wrapped, names));
  expect([report.ok, partnersIn(report)]).toEqual([true, names]);
});

describe('a guess raises no alarm and hides none', () => {
  const net = (last = 'Tanh') =>
    run(
      [
        ['conv', 'MatMul', 'x w', 'folded'],
        ['act', 'Relu', 'folded', 'act'],
        ['head', 'MatMul', 'act v', 'scores'],
        ['', last, 'scores', 'y'],
      ],
      [square('w', 2), square('v', 3)],
    );
  const other = { data: Float32Array.from(noise(24, 9)), shape: [6, 4] };

  test('for a module that took in the one after it', async () => {
    const right = await net();
    const report = diffDumps(
      right.path,
      hooked(right, { norm: 'folded', act: 'act', head: 'scores', output: 'y' }, { conv: other }),
    );
    expect(report).toMatchObject({ ok: true, onlyInB: ['conv'] });
    expect(partnersIn(report).norm).toBe('folded');
  });

  test('for names that say nothing, which pair by their values alone', async () => {
    const right = await net();
    const names = { t0: 'folded', t1: 'act', t2: 'scores', t3: 'y' };
    const report = diffDumps(right.path, hooked(right, names));
    expect([report.ok, partnersIn(report)]).toEqual([true, names]);
  });

  test.each([
    { conv: 'folded', act: 'act', head: 'scores', output: 'y' },
    { t0: 'folded', t1: 'act', t2: 'scores', t3: 'y' },
    { t3: 'y', t2: 'scores' },
    { act: 'act', head: 'scores', squash: 'y' },
  ])('for an export that lacks its last operation, against %j', async (names) => {
    const short = await run(
      [
        ['conv', 'MatMul', 'x w', 'folded'],
        ['act', 'Relu', 'folded', 'act'],
        ['head', 'MatMul', 'act v', 'y'],
      ],
      [square('w', 2), square('v', 3)],
    );
    expect(diffDumps(short.path, hooked(await net(), names)).ok).toBe(false);
  });
});
