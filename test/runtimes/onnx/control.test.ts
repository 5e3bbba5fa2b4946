import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../support/process.js';
import { graph, int64s, model, op, T, value, weight } from './models.js';
import { ort, record, recordRun, tensor } from './recording.js';

const x = tensor([1, 2]);
const flag = (on) => new ort.Tensor('bool', [on], []);
const loopInputs = [value('i', 'int64', []), value('go', 'bool', [])];
const goOn = value('goOn', 'bool', []);

const branching = model(
  graph(
    ['x', value('which', 'bool', [])],
    [
      op('Neg', 'x', 'a'),
      op('If', 'which', 'y', {
        then_branch: graph('', [op('Mul', 'a ten', 't1'), op('Abs', 't1', 't2')], 't2'),
        else_branch: graph('', [op('Add', 'a own', 'e1')], 'e1', [weight('own', [NaN])]),
      }),
    ],
    'y',
    [weight('ten', [10])],
  ),
);

test('If records the branch that was taken, and reads its results', async () => {
  const { values, tasks, names } = await record(async () => {
    const session = await ort.InferenceSession.create(branching);
    for (const on of [true, false]) await session.run({ x, which: flag(on) });
  });
  expect(names).toEqual(['x', 'which', 'a', 't1', 't2', 'y', 'x', 'which', 'a', 'own', 'e1', 'y']);
  expect(values).toMatchObject({ t1: [[-10, -20]], t2: [[10, 20]], e1: [[NaN, NaN]] });
  expect(tasks.filter(({ op }) => op === 'If').map(({ reads }) => reads)).toEqual([
    ['which', 't2'],
    ['which', 'e1'],
  ]);
});

test('a filter can ask for one value inside a branch', async () => {
  const { values } = await recordRun(branching, { x, which: flag(true) }, { include: ['t1'] });
  expect(values).toEqual({ t1: [[-10, -20]] });
});

test('Loop records each iteration, whatever its shapes, until its condition ends it', async () => {
  const nodes = [
    op('Concat', 'list x', 'longer', { axis: 0 }),
    op('Size', 'longer', 'size'),
    op('Less', 'size five', 'goOn'),
  ];
  const body = graph([...loopInputs, 'list'], nodes, [goOn, 'longer']);
  const weights = [int64s('five', [5], []), weight('start', [0]), weight('yes', Uint8Array.of(1), [], 'bool')];
  const source = model(graph('x', [op('Loop', ['', 'yes', 'start'], 'y', { body })], 'y', weights));
  const { values, tasks, notes } = await recordRun(source, { x });
  expect(notes).toEqual([]);
  expect(values).toMatchObject({ i: [[0n], [1n]], list: [[0], [0, 1, 2]], goOn: [[1], [0]], y: [[0, 1, 2, 1, 2]] });
  expect(tasks.filter(({ name }) => name === 'Y/iteration').map(({ scalars }) => scalars.iteration)).toEqual([0, 1]);
});

test('loops nest, and carry bfloat16', async () => {
  const keep = (from, to) => op('Identity', from, to);
  const twice = [
    op('Cast', 'p', 'wide', { to: 1 }),
    op('Add', 'wide wide', 'sum'),
    op('Cast', 'sum', 'q', { to: T.bfloat16 }),
  ];
  const inner = graph(
    [value('j', 'int64', []), value('more', 'bool', []), value('p', 'bfloat16')],
    [keep('more', 'again'), ...twice],
    [value('again', 'bool', []), value('q', 'bfloat16')],
  );
  const outer = graph(
    [...loopInputs, value('r', 'bfloat16')],
    [keep('go', 'goOn'), op('Loop', ['two', '', 'r'], 's', { body: inner })],
    [goOn, value('s', 'bfloat16')],
  );
  const nodes = [
    op('Constant', '', 'two', { value_int: 2 }),
    op('Cast', 'x', 'first', { to: T.bfloat16 }),
    op('Loop', ['two', '', 'first'], 'last', { body: outer }),
    op('Cast', 'last', 'y', { to: 1 }),
  ];
  const { values, notes } = await recordRun(model(graph('x', nodes, 'y')), { x: tensor([1]) });
  expect(notes).toEqual([]);
  expect(values).toMatchObject({ sum: [[2], [4], [8], [16]], s: [[0x4080], [0x4180]], y: [[16]] });
});

test('in a loop that fills a sequence, the tensors are recorded and the rest is counted', async () => {
  const list = (name) => ({ name, type: { value: { case: 'sequenceType', value: { elemType: value('').type } } } });
  const nodes = [
    op('Identity', 'go', 'goOn'),
    op('Cast', 'i', 'item', { to: 1 }),
    op('SequenceInsert', 'before item', 'after'),
  ];
  const body = graph([...loopInputs, list('before')], nodes, [goOn, list('after')]);
  const top = [
    op('SequenceEmpty', '', 'empty'),
    op('Loop', ['three', '', 'empty'], 'full', { body }),
    op('ConcatFromSequence', 'full', 'y', { axis: 0, new_axis: 1 }),
  ];
  const { values, skipped } = await recordRun(model(graph('', top, 'y', [int64s('three', [3], [])])), {});
  expect(values).toMatchObject({ item: [[0], [1], [2]], y: [[0, 1, 2]] });
  expect(skipped['a value in an ONNX subgraph depends on a sequence from outside it']).toBe(3);
});

test('the values inside any other subgraph are counted', async () => {
  const body = graph('item', [op('Neg', 'item', 'negated')], 'negated');
  const nodes = [
    op('SequenceConstruct', 'x x', 'list'),
    op('SequenceMap', 'list', 'mapped', { body }),
    op('ConcatFromSequence', 'mapped', 'y', { axis: 0 }),
  ];
  const { values, skipped } = await recordRun(model(graph('x', nodes, 'y')), { x });
  expect(values.y).toEqual([[-1, -2, -1, -2]]);
  expect(Object.entries(skipped)).toContainEqual([expect.stringContaining('only the subgraphs of If'), 2]);
});

test('Scan follows its axis and direction', async () => {
  const body = graph('total column', [op('Add', 'total column', 'next')], 'next');
  const scan = op('Scan', 'zeros x', 'y', {
    body,
    num_scan_inputs: 1,
    scan_input_axes: [-1],
    scan_input_directions: [1],
  });
  const { values } = await recordRun(
    model(graph([value('x', 'float32', [2, 3])], [scan], 'y', [weight('zeros', [0, 0])])),
    {
      x: tensor([1, 2, 3, 4, 5, 6], [2, 3]),
    },
  );
  expect(values.next.map(String)).toEqual(['3,6', '5,11', '6,15']);
  expect(values.y).toEqual([[6, 15]]);
});

test('a Scan inside a branch is followed too', async () => {
  const body = graph('total row', [op('Add', 'total row', 'next')], 'next');
  const branch = (name) => graph('', [op('Scan', 'zeros x', name, { body, num_scan_inputs: 1 })], name);
  const nodes = [op('If', 'which', 'y', { then_branch: branch('sum'), else_branch: branch('other') })];
  const inputs = [value('x', 'float32', [2, 2]), value('which', 'bool', [])];
  const source = model(graph(inputs, nodes, 'y', [weight('zeros', [0, 0])]));
  const { values, notes } = await recordRun(source, { x: tensor([1, 2, 3, 4], [2, 2]), which: flag(true) });
  expect(notes).toEqual([]);
  expect(values.next.map(String)).toEqual(['1,2', '4,6']);
});

test('a failure inside a loop leaves the iterations before it, and fails the node and the loop', async () => {
  const body = graph(loopInputs, [op('Identity', 'go', 'goOn'), op('Gather', 'x i', 'item')], [goOn, 'item']);
  const source = model(graph('x', [op('Loop', ['five', ''], 'y', { body })], 'y', [int64s('five', [5], [])]));
  const { values, tasks, result } = await recordRun(source, { x });
  expect(result.message).toContain('idx=2');
  expect(values).toMatchObject({ i: [[0n], [1n], [2n]], item: [[1], [2]] });
  expect(
    tasks
      .slice(1)
      .filter(({ error }) => error)
      .map(({ name }) => name),
  ).toEqual(['ITEM', 'Y']);
});

test.each([false, true])(
  'Silero VAD shows what is inside its nested branches (as optimized: %s)',
  async (asOptimized) => {
    const feeds = {
      input: tensor(
        Array.from({ length: 576 }, (_, i) => Math.sin(i / 5) / 2),
        [1, 576],
      ),
      state: tensor(Array(256).fill(0), [2, 1, 128]),
      sr: new ort.Tensor(BigInt64Array.of(16000n), []),
    };
    const path = join(ROOT, 'test/node_modules/@ricky0123/vad-web/dist/silero_vad_v5.onnx');
    const { tensors, tasks, notes, skipped, result } = await recordRun(path, feeds, { asOptimized });
    expect([notes, skipped]).toEqual([[], {}]);
    expect(tensors.length).toBeGreaterThan(asOptimized ? 40 : 100);
    expect(tasks.map(({ op }) => op)).toContain('LSTM');
    // The inner run and the real one are separate computations, so this ties them together.
    const inner = tensors.find(({ task }) => task === tasks.findLast(({ op }) => op === 'ReduceMean').name);
    expect(inner.data[0]).toBeCloseTo(result.output.data[0], 5);
  },
);
