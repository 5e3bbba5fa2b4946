import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { scratch } from '../../support/scratch.js';
import { chain, float, graph, int64s, model, op, T, value, weight } from './models.js';
import { ort, recordRun, tensor } from './recording.js';

const x = tensor([1, 2]);

describe('nodes', () => {
  test('each is a task with its op, reads, small constants and outputs, inside a task for the run', async () => {
    const { tensors, tasks, values, result, notes, skipped } = await recordRun(chain(), { x });
    expect(Array.from(result.y.data)).toEqual([-3, -5]);
    expect(values).toEqual({ x: [[1, 2]], a: [[2, 4]], b: [[3, 5]], y: [[-3, -5]] });
    expect(tensors.map(({ task, role }) => [task, role])).toEqual([
      [tensors[0].model, 'input'],
      ['A', 'output'],
      ['B', 'output'],
      ['Y', 'output'],
    ]);
    expect(tasks).toMatchObject([
      { op: 'InferenceSession.run', error: null },
      { name: 'A', op: 'Mul', reads: ['x', 'two'], scalars: { two: 2 }, error: null },
      { name: 'B', op: 'Add', reads: ['a', 'one'], scalars: { one: 1 } },
      { name: 'Y', op: 'Neg', reads: ['b'] },
    ]);
    expect([notes, skipped]).toEqual([[], {}]);
  });

  test('those without names, listed out of order, are named and recorded in the order of execution', async () => {
    const nodes = [op('LeakyRelu', 'a', 'y', { alpha: float(0.1) }), op('Neg', 'x', 'a')];
    const { tasks } = await recordRun(
      model(
        graph(
          'x',
          nodes.map((node) => ({ ...node, name: '' })),
          'y',
        ),
      ),
      { x },
    );
    expect(tasks.slice(1)).toMatchObject([{ name: 'Neg:a' }, { name: 'LeakyRelu:y', scalars: { alpha: 0.1 } }]);
  });

  test('an input that is left out keeps its place', async () => {
    const clip = model(graph('x', [op('Clip', ['x', '', 'top'], 'y')], 'y', [weight('top', [1.5], [])]));
    const { tasks, values } = await recordRun(clip, { x });
    expect(tasks[1].reads).toEqual(['x', '', 'top']);
    expect(values.y).toEqual([[1, 1.5]]);
  });

  test('odd names and very many inputs do not cost the other values', async () => {
    const [long, wide] = ['n'.repeat(5000), `层/${'w'.repeat(100)}`];
    const nodes = [
      op('Neg', 'x', '__proto__'),
      op('Neg', '__proto__', long),
      op('Neg', long, wide),
      op('Sum', Array(500).fill(wide), 'y'),
    ];
    const { names, skipped, notes } = await recordRun(model(graph('x', nodes, 'y')), { x });
    expect(notes).toEqual([]);
    expect(names).toEqual(['x', '__proto__', wide, 'y']);
    expect(skipped).toEqual({ 'the name of an ONNX value was over 4096 bytes': 1 });
  });

  test('a graph of any shape gives the values that plain arithmetic does, across stages and under any filter', async () => {
    const operations = { Max: Math.max, Min: Math.min, Sub: (a, b) => Math.fround(a - b) };
    const step = fc.tuple(fc.constantFrom(...Object.keys(operations)), fc.nat(), fc.nat());
    const property = fc.asyncProperty(
      fc.array(step, { minLength: 70, maxLength: 150 }),
      fc.constantFrom('', '3', '77'),
      async (steps, suffix) => {
        const expected = [3, -7];
        const nodes = steps.map(([name, ...picks], i) => {
          const [a, b] = picks.map((pick) => pick % (i + 2));
          expected.push(operations[name](expected[a], expected[b]));
          return op(name, `v${a} v${b}`, `v${i + 2}`);
        });
        const source = model(graph('v0 v1', nodes, `v${steps.length + 1}`));
        const { tensors } = await recordRun(
          source,
          { v0: tensor([3]), v1: tensor([-7]) },
          { include: [`v*${suffix}`] },
        );
        const wanted = expected.map((number, i) => [`v${i}`, number]).filter(([name]) => name.endsWith(suffix));
        expect(tensors.map(({ name, data }) => [name, data[0]])).toEqual(wanted);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 12 });
  });

  test('what a filter leaves out is not even computed', async () => {
    // No replay could run the second node without failing a task.
    const nodes = [op('Neg', 'x', 'a'), op('Gather', 'a far', 'y')];
    const { names, tasks } = await recordRun(
      model(graph('x', nodes, 'y', [int64s('far', [9])])),
      { x },
      { include: ['a'] },
    );
    expect(names).toEqual(['a']);
    expect(tasks.map(({ name }) => name)).not.toContain('Y');
  });

  test('the values inside a function are counted', async () => {
    const opsetImport = [{ version: 21n }, { domain: 'own', version: 1n }];
    const body = [op('Neg', 'p', 'q'), op('Add', 'q q', 'r')];
    const functions = [{ name: 'Twice', domain: 'own', input: ['p'], output: ['r'], node: body, opsetImport }];
    const nodes = [{ ...op('Twice', 'x', 'a'), domain: 'own' }, op('Abs', 'a', 'y')];
    const { values, skipped } = await recordRun(model(graph('x', nodes, 'y'), { opsetImport, functions }), { x });
    expect(values.a).toEqual([[-2, -4]]);
    expect(skipped).toEqual({ 'a value was inside a function of an ONNX model': 1 });
  });
});

describe('element types', () => {
  test.each([
    ['float16', [0x3c00, 0xc000, 0]],
    ['bfloat16', [0x3f80, 0xc000, 0]],
    ['float8_e4m3fn', [0x38, 0xc0, 0]],
    ['float8_e4m3fnuz', [0x40, 0xc8, 0]],
    ['float8_e5m2', [0x3c, 0xc0, 0]],
    ['float8_e5m2fnuz', [0x40, 0xc4, 0]],
    ['int4', [1, -2, 0]],
    ['int64', [1n, -2n, 0n]],
  ])('%s is recorded with its own bits, also where it crosses from stage to stage', async (type, bits) => {
    const padding = Array.from({ length: 70 }, (_, i) => op('Neg', i === 0 ? 'x' : `n${i - 1}`, `n${i}`));
    const nodes = [
      op('Cast', 'x', 'narrow', { to: T[type] }),
      op('Shape', type === 'int4' ? 'x' : 'narrow', 'size'),
      ...padding,
      op('Cast', 'narrow', 'wide', { to: T.float32 }),
      op('Add', 'wide n69', 'y'),
    ];
    const { tensors, values, notes } = await recordRun(model(graph('x', nodes, 'y')), { x: tensor([1, -2, 0]) });
    expect(notes).toEqual([]);
    expect(tensors[1]).toMatchObject({ name: 'narrow', dtype: type, shape: [3] });
    expect(values).toMatchObject({ narrow: [bits], size: [[3n]], wide: [[1, -2, 0]] });
  });

  test('a quantized value takes the type of its zero point, through the nodes that move it', async () => {
    const nodes = [
      op('QuantizeLinear', 'x scale zero', 'q'),
      op('Transpose', 'q', 'moved'),
      op('DequantizeLinear', 'moved scale zero', 'y'),
    ];
    const weights = [weight('scale', [0.5], []), weight('zero', Uint8Array.of(1), [], 'uint4')];
    const { tensors, values } = await recordRun(model(graph('x', nodes, 'y', weights)), { x: tensor([1, 2, 100]) });
    expect(tensors.map(({ dtype }) => dtype)).toEqual(['float32', 'uint4', 'uint4', 'float32']);
    expect(values).toMatchObject({ moved: [[3, 5, 15]], y: [[1, 2, 7]] });
  });

  test('an infinity and a NaN survive in float8', async () => {
    const nodes = [op('Cast', 'x', 'narrow', { to: T.float8_e5m2, saturate: 0 }), op('Cast', 'narrow', 'y', { to: 1 })];
    const { values } = await recordRun(model(graph('x', nodes, 'y')), { x: tensor([Infinity, NaN]) });
    expect(values.narrow[0][0]).toBe(0x7c);
    expect(values.narrow[0][1] & 0x7f).toBeGreaterThan(0x7c);
  });

  test('strings and sequences are counted, and the tensors after them are recorded', async () => {
    const nodes = [
      op('Cast', 'text', 'x', { to: T.float32 }),
      op('SequenceConstruct', 'x x', 'list'),
      ...Array.from({ length: 70 }, (_, i) => op('Neg', 'x', `n${i}`)),
      op('ConcatFromSequence', 'list', 'joined', { axis: 0 }),
      op('Neg', 'joined', 'y'),
    ];
    const source = model(graph([value('text', 'string')], nodes, 'y'));
    const { values, skipped } = await recordRun(source, { text: new ort.Tensor(['1.5']) });
    expect(values.joined).toEqual([[1.5, 1.5]]);
    expect(skipped).toEqual({ 'ONNX strings, sequences, maps and optionals are not numeric tensors': 2 });
  });
});

describe('weights', () => {
  const using = (weights, constants = []) =>
    model(
      graph('x', [...constants, op('Neg', 'x', 'a'), op('CastLike', 'w a', 'b'), op('Add', 'a w2', 'y')], 'y', [
        ...weights,
        weight('w2', [1, 2]),
      ]),
    );
  const listed = (dataType, fields) => ({ name: 'w', dataType, dims: [2n], ...fields });

  test.each([
    ['raw bytes', using([weight('w', [1, NaN])]), [1, NaN]],
    ['a list of floats', using([listed(T.float32, { floatData: [1, -Infinity] })]), [1, -Infinity]],
    ['a list of doubles', using([listed(T.float64, { doubleData: [NaN, 1] })]), [NaN, 1]],
    ['a list of float16 bits', using([listed(T.float16, { int32Data: [0x7c00, 0xbc00] })]), [0x7c00, 0xbc00]],
    ['a Constant', using([], [op('Constant', '', 'w', { value: weight('', [1, NaN]) })]), [1, NaN]],
    ['a Constant of one float', using([], [op('Constant', '', 'w', { value_float: float(NaN) })]), [NaN]],
  ])('one that is not finite is recorded before its reader: %s', async (_, source, expected) => {
    const { names, values, tensors } = await recordRun(source, { x });
    expect(names).toEqual(['x', 'a', 'w', 'b', 'y']);
    expect(tensors[2].role).toBe('value');
    expect(values.w).toEqual([expected]);
  });

  test.each([
    ['an initializer', 'flat indices', int64s('', [1, 6])],
    ['an initializer', 'coordinates', int64s('', [0, 0, 1, 0, 1, 2], [2, 3])],
    ['a Constant', 'flat indices', int64s('', [1, 6])],
    ['a Constant', 'coordinates', int64s('', [0, 0, 1, 0, 1, 2], [2, 3])],
  ])('a sparse one is recorded whole: %s with %s', async (kind, _, indices) => {
    const sparse = { values: weight('s', [5, Infinity]), indices, dims: [1n, 2n, 4n] };
    const main = graph('x', [op('Add', 'x s', 'y')], 'y');
    if (kind === 'a Constant')
      main.node.unshift(op('Constant', '', 's', { sparse_value: { type: 11, sparseTensor: sparse } }));
    const source = model({ ...main, sparseInitializer: kind === 'a Constant' ? [] : [sparse] });
    const { tensors, values, tasks, result } = await recordRun(source, { x: tensor([0]) });
    expect(tensors[1]).toMatchObject({ name: 's', shape: [1, 2, 4] });
    expect(values.s).toEqual([[0, 5, 0, 0, 0, 0, Infinity, 0]]);
    expect(values.s[0]).toEqual(Array.from(result.y.data));
    expect(tasks[1].constants).toEqual({ s: { dtype: 'float32', shape: [1, 2, 4], finite: false } });
  });

  test('a task has the type and shape of each, and says which is not finite although a filter left it out', async () => {
    const { names, tasks } = await recordRun(using([weight('w', [NaN], [1, 1])]), { x }, { exclude: ['w'] });
    expect(names).not.toContain('w');
    expect(tasks.map(({ constants }) => constants)).toEqual([
      undefined,
      undefined,
      { w: { dtype: 'float32', shape: [1, 1], finite: false } },
      { w2: { dtype: 'float32', shape: [2] } },
    ]);
  });

  describe.each([false, true])('in external data, as optimized: %s', (asOptimized) => {
    const externalData = Object.entries({ location: 'weights.bin', offset: '4', length: '4000' }).map(
      ([key, value]) => ({ key, value }),
    );
    const outside = { name: 'w', dataType: 1, dims: [1000n], dataLocation: 1, externalData };
    const source = model(graph('x', [op('Mul', 'x w', 'a'), op('Neg', 'a', 'y')], 'y', [outside]));
    const data = new Uint8Array(Float32Array.from({ length: 1001 }, (_, i) => (i === 1000 ? Infinity : i)).buffer);

    test.each(['beside the model', 'in a stated folder', 'in memory'])('%s', async (where) => {
      const folder = scratch();
      writeFileSync(join(folder, 'model.onnx'), source);
      writeFileSync(join(folder, 'weights.bin'), data);
      const [given, session] = {
        'beside the model': [join(folder, 'model.onnx'), {}],
        'in a stated folder': [
          source,
          { extra: { session: { model_external_initializers_file_folder_path: folder } } },
        ],
        'in memory': [source, { externalData: [{ path: 'weights.bin', data }] }],
      }[where];
      const { names, tensors, notes } = await recordRun(given, { x: tensor([2]) }, { session, asOptimized });
      expect(notes).toEqual([]);
      expect(names).toEqual(['x', 'w', 'a', 'y']);
      expect([0, 1, 999].map((i) => tensors[2].data[i])).toEqual([2, 4, Infinity]);
    });
  });
});

describe('a node that fails', () => {
  const failing = (name) => {
    const nodes = [
      op('Neg', 'x', 'a'),
      op('Abs', 'a', 'b'),
      { ...op('Gather', 'b at', 'c'), name },
      op('Neg', 'c', 'y'),
    ];
    return model(graph(['x', value('at', 'int64')], nodes, 'y'));
  };

  test.each([
    ["it's here", "it's here"],
    ['', 'Gather:c'],
  ])('leaves the values before it and a failed task, and the program its own error (%j)', async (name, task) => {
    const { result, names, tasks, notes } = await recordRun(failing(name), {
      x,
      at: new ort.Tensor(BigInt64Array.of(5n)),
    });
    expect(result.message).toContain(`Gather node. Name:'${name}' Status Message: indices element out of data bounds`);
    expect(names).toEqual(['x', 'at', 'a', 'b']);
    expect(tasks[0].error).toContain(result.message);
    expect(tasks.at(-1)).toMatchObject({ name: task, reads: ['b', 'at'], error: expect.stringContaining('idx=5') });
    expect(notes).toEqual([]);
  });

  test('inside a function, where the error has another name for it, fails the call', async () => {
    const opsetImport = [{ version: 21n }, { domain: 'own', version: 1n }];
    const body = [op('Gather', 'p i', 'r')];
    const functions = [{ name: 'Pick', domain: 'own', input: ['p', 'i'], output: ['r'], node: body, opsetImport }];
    const call = { ...op('Pick', 'b at', 'c'), domain: 'own' };
    const nodes = [op('Neg', 'x', 'a'), op('Abs', 'a', 'b'), call, op('Neg', 'c', 'd'), op('Neg', 'd', 'y')];
    const source = model(graph(['x', value('at', 'int64')], nodes, 'y'), { opsetImport, functions });
    const { names, tasks, notes } = await recordRun(source, { x, at: new ort.Tensor(BigInt64Array.of(5n)) });
    expect([names, notes]).toEqual([['x', 'at', 'a', 'b'], []]);
    expect(tasks.at(-1)).toMatchObject({ name: 'C', op: 'Pick', error: expect.stringContaining('idx=5') });
  });

  test('feeds that the runtime refuses are recorded, and nothing is replayed', async () => {
    const source = model(graph([value('x', 'float32', [3])], [op('Neg', 'x', 'y')], 'y'));
    const { result, names, tasks } = await recordRun(source, { x });
    expect(result.message).toContain('invalid dimensions');
    expect(names).toEqual(['x']);
    expect(tasks).toMatchObject([{ error: expect.stringContaining('invalid dimensions') }]);
  });
});
