import os from 'node:os';
import { describe, expect, test, vi } from 'vitest';
import {
  FAINT_FEED,
  faintFusion,
  fourBitProduct,
  HALF_CHAIN,
  halfChain,
  halfTransformer,
  noise,
  PADS,
  padAndPool,
  padPool,
  padPoolGraph,
  quantizedChain,
} from './faults.js';
import { chain, float, graph, int64s, model, op, T, value, weight } from './models.js';
import { countSessions, ort, record, recordRun, skipWaitForHangs, tensor } from './recording.js';

const image = tensor(noise(300, 9), [1, 3, 10, 10]);
const x = tensor([1, 2]);
const yes = new ort.Tensor('bool', [true], []);
const PAD_POOL = { name: '/pool/MaxPool', op: 'MaxPool', value: 'pooled', replaces: ['/pool/Pad', '/pool/MaxPool'] };
// Other processors have kernels for float16, and overflow in the real run too.
const onX86 = process.arch === 'x64';

const find = ({ tensors }, wanted) => tensors.filter(({ name }) => name === wanted);

describe("an output's name stands for what the program got, once a step", () => {
  test('where the replay agrees, it is the output of its node', async () => {
    const { tensors } = await recordRun(chain(), { x });
    expect(tensors.map(({ name, replayed }) => [name, replayed])).toEqual([
      ['x', false],
      ['a', true],
      ['b', true],
      ['y', false],
    ]);
  });

  test.each([{}, { include: ['y', 'flat'] }, { exclude: ['pooled'] }, { level: 'marked', mark: ['y', 'flat'] }])(
    "where it does not, it is the run's, and the node has another name (%j)",
    async (options) => {
      const run = await recordRun(padPool(), { x: image }, options);
      const written = await recordRun(padPool(), { x: image }, { session: { graphOptimizationLevel: 'disabled' } });
      expect(run.result.y.data).not.toEqual(written.result.y.data);
      expect(find(run, 'y')).toMatchObject([{ task: run.tasks[0].name, replayed: false, data: run.result.y.data }]);
      expect(find(run, 'y (replayed)')).toMatchObject([{ task: 'Y', replayed: true, data: written.result.y.data }]);
      expect(run.disagreements).toMatchObject([{ outputs: ['y'], count: 1, cause: 'optimizer', fusion: PAD_POOL }]);
      expect([written.disagreements, find(written, 'y (replayed)')]).toEqual([[], []]);
    },
  );

  test("a later node reads the replay's, and several outputs make one disagreement", async () => {
    const main = padPoolGraph();
    const source = model({
      ...main,
      node: [...main.node, op('Neg', 'y', 'z')],
      output: ['y', 'z', 'a0'].map((name) => value(name)),
    });
    const { tasks, disagreements, names } = await recordRun(source, { x: image });
    expect(tasks.find(({ name }) => name === 'Z').reads).toEqual(['y (replayed)']);
    expect(disagreements).toMatchObject([{ outputs: ['y', 'z'], count: 2 }]);
    expect(names.filter((name) => ['a0', 'y', 'z'].includes(name))).toEqual(['a0', 'y', 'z']);
  });

  test('one that the program did not fetch, or did not get, has only the name of the replay', async () => {
    const nodes = [op('Neg', 'x', 'a'), op('Gather', 'a at', 'y')];
    const source = model(graph(['x', value('at', 'int64')], nodes, 'a y'));
    const { names } = await record(async () => {
      const session = await ort.InferenceSession.create(source, { logSeverityLevel: 4 });
      const at = (index) => new ort.Tensor(BigInt64Array.of(index));
      await session.run({ x, at: at(0n) }, ['y']);
      await expect(session.run({ x, at: at(9n) }, { logSeverityLevel: 4 })).rejects.toThrow('out of data bounds');
    });
    expect(names).toEqual(['x', 'at', 'a (replayed)', 'y', 'x', 'at', 'a (replayed)']);
  });

  test('so has a value of a branch that is named like an output', async () => {
    const branch = (name) => graph('', [op(name, 'x', 'y')], 'y');
    const nodes = [op('If', 'which', 'y', { then_branch: branch('Neg'), else_branch: branch('Abs') })];
    const { names, tasks } = await recordRun(model(graph(['x', value('which', 'bool', [])], nodes, 'y')), {
      x,
      which: yes,
    });
    expect(names).toEqual(['x', 'which', 'y (replayed)', 'y']);
    expect(tasks.at(-1).reads).toEqual(['which', 'y (replayed)']);
  });

  test('one that is also an input or a weight is not recorded twice', async () => {
    const weights = [weight('mask', [0, -Infinity]), weight('plain', [3, 4])];
    const { names } = await recordRun(model(graph('x', [op('Sum', 'x mask plain', 'y')], 'x mask plain y', weights)), {
      x,
    });
    expect(names).toEqual(['x', 'mask', 'y', 'plain']);
  });
});

describe("the optimizer's change is named", () => {
  test.each([
    ['at the basic level', {}, { graphOptimizationLevel: 'basic' }],
    ['in blocks of channels', { channels: 16 }, {}],
    ['early in a deep graph', { channels: 32, after: 40 }, {}],
    ['late in a deep graph', { channels: 16, before: 30, after: 2 }, {}],
  ])('%s, with its value', async (_, shape, session) => {
    const run = await recordRun(padPool(shape), { x: image }, { session });
    expect(run.disagreements).toMatchObject([{ cause: 'optimizer', fusion: PAD_POOL }]);
    const [[stem], [evidence]] = [find(run, 'stem'), find(run, 'pooled (optimized)')];
    expect(evidence).toMatchObject({ shape: stem.shape, replayed: true });
    // The first corner of channel 5 or 1, where the written graph has the zero of the padding.
    const corner = 64 * (5 % stem.shape[1]);
    expect(find(run, 'pooled')[0].data[corner]).toBe(0);
    expect(evidence.data[corner]).toBeCloseTo(Math.max(...[0, 1, 8, 9].map((at) => stem.data[corner + at])), 4);
  });

  test('but not where it changes nothing', async () => {
    const { disagreements, names } = await recordRun(padPool({ channels: 16, after: 5, bias: 3 }), { x: image });
    expect([disagreements, names.at(-1)]).toEqual([[], 'y']);
  });

  test('and not an earlier one whose difference is gone by the output', async () => {
    const harmless = [
      op('Pad', 'x pads', 'p'),
      op('MaxPool', 'p', 'm', { kernel_shape: [3, 3] }),
      op('Relu', 'm', 'r'),
    ];
    const nodes = [...harmless, op('Add', 'r x', 'low'), ...padAndPool('low', 'pooled'), op('Neg', 'pooled', 'y')];
    const { disagreements } = await recordRun(model(graph('x', nodes, 'y', [PADS])), {
      x: tensor(Array(9).fill(-1), [1, 1, 3, 3]),
    });
    expect(disagreements).toMatchObject([{ fusion: PAD_POOL }]);
  });

  test.each(['If', 'Loop'])('inside %s', async (kind) => {
    const flag = (name) => value(name, 'bool', []);
    const nodes = (from) => [...padAndPool(from, 'pooled'), op('Neg', 'pooled', 'out')];
    const body = graph(
      [value('i', 'int64', []), flag('go'), 'state'],
      [op('Identity', 'go', 'on'), ...nodes('state')],
      [flag('on'), 'out'],
      [PADS],
    );
    const branches = {
      then_branch: graph('', nodes('a'), 'out', [PADS]),
      else_branch: graph('', [op('Abs', 'a', 'e')], 'e'),
    };
    const control = kind === 'If' ? op('If', 'which', 'y', branches) : op('Loop', 'twice which a', 'y', { body });
    const source = model(graph(['x', flag('which')], [op('Neg', 'x', 'a'), control], 'y', [int64s('twice', [2], [])]));
    // A loop starts above zero, so that only its second pass goes wrong.
    const feed = tensor(Array(9).fill(kind === 'If' ? 1 : -1), [1, 1, 3, 3]);
    expect((await recordRun(source, { x: feed, which: yes })).disagreements).toMatchObject([{ fusion: PAD_POOL }]);
  });

  test('in float16', async () => {
    const nodes = [
      op('Cast', 'x', 'h', { to: T.float16 }),
      op('Tanh', 'h', 't'),
      ...padAndPool('t', 'pooled'),
      op('Exp', 'pooled', 'e'),
      op('Cast', 'e', 'y', { to: 1 }),
    ];
    const { disagreements } = await recordRun(model(graph('x', nodes, 'y', [PADS])), {
      x: tensor(Array(9).fill(-1), [1, 1, 3, 3]),
    });
    expect(disagreements).toMatchObject([{ cause: 'optimizer', fusion: PAD_POOL }]);
  });

  test('in float16, in the branch that was taken, although the other has the same names for its values', async () => {
    const branch = (...nodes) =>
      graph('', [op('Tanh', 'h', 't'), ...nodes, op('Exp', 'pooled', 'e')], [value('e', 'float16')], [PADS]);
    const branches = {
      then_branch: branch(...padAndPool('t', 'pooled')),
      else_branch: branch(op('Abs', 't', 'pooled')),
    };
    const source = model(
      graph(
        [value('h', 'float16'), value('which', 'bool', [])],
        [op('If', 'which', 'y', branches)],
        [value('y', 'float16')],
      ),
    );
    const h = new ort.Tensor('float16', new Uint16Array(9).fill(0xbc00), [1, 1, 3, 3]);
    expect((await recordRun(source, { h, which: yes })).disagreements).toMatchObject([{ fusion: PAD_POOL }]);
  });

  test('after an integer kernel, which is not blamed', async () => {
    const { nodes, weights } = fourBitProduct('x', 'product');
    const after = [
      op('Sub', 'product nine', 'low'),
      op('Reshape', 'low square', 'image'),
      ...padAndPool('image', 'pooled'),
      op('Neg', 'pooled', 'y'),
    ];
    const source = model(
      graph('x', [...nodes, ...after], 'y', [...weights, PADS, weight('nine', [9]), int64s('square', [1, 1, 8, 8])]),
    );
    const { disagreements } = await recordRun(source, { x: tensor(noise(64, 1), [2, 32]) });
    expect(disagreements).toMatchObject([{ fusion: PAD_POOL }]);
  });

  test.each([
    ['changes a few values', -0.3, [{ fusion: { name: '/pool/MaxPool' } }]],
    ['changes none', 0.3, []],
  ])('between a Conv and its quantizer, where the fusion %s', async (_, corner, expected) => {
    const nodes = [
      op('Conv', 'x w', 'features'),
      ...padAndPool('features', 'pooled'),
      op('QuantizeLinear', 'pooled step zero', 'q'),
      op('DequantizeLinear', 'q step zero', 'y'),
    ];
    const zero = weight('zero', Uint8Array.of(128), [], 'uint8');
    const weights = [weight('w', [1], [1, 1, 1, 1]), PADS, weight('step', [0.02], []), zero];
    const pixels = noise(100, 3).map((number, i) => (i % 10 < 2 && i < 20 ? corner : 1.5 + number));
    const source = model(graph([value('x', 'float32', [1, 1, 10, 10])], nodes, 'y', weights));
    const { disagreements } = await recordRun(source, { x: tensor(pixels, [1, 1, 10, 10]) });
    expect(disagreements).toMatchObject(expected);
  });

  test.each([
    ['before', 'moves a few values by some steps', -0.2, [{ fusion: { name: '/pool/MaxPool' } }]],
    ['after', 'moves a few values by some steps', -0.2, [{ fusion: { name: '/pool/MaxPool' } }]],
    ['before', 'changes none', 0.2, []],
    ['after', 'changes none', 0.2, []],
  ])('in a chain of integer kernels, where a fusion %s a quantizer %s', async (place, _, corner, expected) => {
    const pixels = noise(4 * 144, 3).map((number, i) => (i % 12 < 2 && i < 24 ? corner : 1.5 + number));
    for (const type of ['uint8', 'int8']) {
      const run = await recordRun(quantizedChain(place, type), { x: tensor(pixels, [1, 4, 12, 12]) });
      expect(run.disagreements, type).toMatchObject(expected);
    }
  });

  test('but not two quantizers that it makes one of, with another scale under the same name', async () => {
    const pair = (from, to, scale) => [
      op('QuantizeLinear', [from, scale, 'zero'], `${to}8`),
      op('DequantizeLinear', [`${to}8`, scale, 'zero'], to),
    ];
    const zero = weight('zero', Uint8Array.of(128), [], 'uint8');
    const weights = [weight('fine', [0.011], []), weight('coarse', [0.012], []), zero];
    const nodes = [...pair('x', 'a', 'coarse'), ...pair('a', 'b', 'fine'), op('Neg', 'b', 'y')];
    const { disagreements, names } = await recordRun(model(graph('x', nodes, 'y', weights)), {
      x: tensor(noise(64, 1)),
    });
    expect([disagreements, names.at(-2)]).toEqual([[], 'y (replayed)']);
  });

  describe('where it moves the output of a float16 model by less than the tolerance', () => {
    const feeds = { x: tensor(FAINT_FEED, [1, 1, 8, 8]) };

    test('and only that output', async () => {
      const { disagreements, names } = await recordRun(model(faintFusion()), feeds);
      expect(names).not.toContain('y (replayed)');
      expect(disagreements).toMatchObject([{ cause: 'optimizer', outputs: ['y'], count: 1, fusion: PAD_POOL }]);
    });

    test.runIf(process.platform === 'linux')('unless memory is too short to look, which is noted', async () => {
      const main = faintFusion();
      const source = model({
        ...main,
        initializer: [...main.initializer, weight('unused', new Float32Array(2 ** 19))],
      });
      const free = vi.spyOn(os, 'freemem').mockReturnValue(100 * 2 ** 20);
      const run = await recordRun(source, feeds).finally(() => free.mockRestore());
      expect(run.names).toContain('pooled');
      expect(run).toMatchObject({ disagreements: [], notes: [expect.stringContaining('could not be checked')] });
    });

    test('but not if a later node undoes it', async () => {
      expect((await recordRun(model(faintFusion('Relu')), feeds)).disagreements).toEqual([]);
    });

    test('in a branch that only a later run takes, which pays for one more search', async () => {
      const branch = (last) => ({ ...faintFusion(last), input: [], output: [value('y')] });
      const choice = op('If', 'which', 'out', { then_branch: branch('Neg'), else_branch: branch('Relu') });
      choice.attribute[1].g.node = choice.attribute[1].g.node.map((node) => ({ ...node, name: `else ${node.name}` }));
      const sessions = countSessions();
      const { result, disagreements } = await record(async () => {
        const session = await ort.InferenceSession.create(
          model(graph(['x', value('which', 'bool', [])], [choice], 'out')),
        );
        const counts = [];
        for (const which of [false, true, false, true])
          counts.push(await session.run({ ...feeds, which: new ort.Tensor('bool', [which], []) }).then(sessions));
        return counts;
      });
      expect(disagreements).toMatchObject([1, 3].map((step) => ({ step, outputs: ['out'], fusion: PAD_POOL })));
      expect(result[3]).toBe(result[1]);
    });
  });

  test('in every run of a loop, which pays for one search', async () => {
    const sessions = countSessions();
    const { result, disagreements } = await record(async () => {
      const session = await ort.InferenceSession.create(padPool());
      const counts = [];
      for (let i = 0; i < 4; i++) counts.push(await session.run({ x: image }).then(sessions));
      return counts;
    });
    expect(new Set(result).size).toBe(1);
    expect(disagreements.map(({ step, fusion }) => [step, fusion])).toEqual(
      [0, 1, 2, 3].map((step) => [step, PAD_POOL]),
    );
  });

  test('unless the optimized graph does not give what the program got either', async () => {
    const { disagreements } = await record(async () => {
      const session = await ort.InferenceSession.create(padPool());
      const { run } = session.handler;
      session.handler.run = async (...args) => {
        const outputs = await run.apply(session.handler, args);
        outputs.y.data[0] += 100;
        return outputs;
      };
      await session.run({ x: image });
    });
    expect(disagreements.map(({ cause, fusion }) => [cause, fusion])).toEqual([['unknown', undefined]]);
  });

  test('a random output does not hide it', async () => {
    const main = padPoolGraph();
    const node = [...main.node, op('RandomUniformLike', 'x', 'r', { seed: float(1) })];
    const { disagreements } = await record(
      async () => {
        const session = await ort.InferenceSession.create(model({ ...main, node, output: [value('y'), value('r')] }));
        for (let i = 0; i < 2; i++) await session.run({ x: image });
      },
      { steps: '1' },
    );
    expect(disagreements).toMatchObject([{ outputs: ['y'], fusion: PAD_POOL }]);
  });
});

test('an integer kernel that only rounds otherwise is no disagreement, and is looked into once', async () => {
  const { nodes, weights } = fourBitProduct('x', 'y');
  const sessions = countSessions();
  const { result, names, disagreements, notes } = await record(async () => {
    const session = await ort.InferenceSession.create(model(graph('x', nodes, 'y', weights)));
    const counts = [];
    for (let seed = 0; seed < 3; seed++)
      counts.push(await session.run({ x: tensor(noise(64, seed), [2, 32]) }).then(sessions));
    return counts;
  });
  expect([disagreements, notes, new Set(result).size]).toEqual([[], [], 1]);
  if (onX86) expect(names.slice(-2)).toEqual(['y (replayed)', 'y']);
});

describe('float16', () => {
  const large = tensor([300, 1], [1, 2]);
  const INF = 0x7c00;

  test('each node reads the value that was recorded before it', async () => {
    const { values } = await recordRun(halfChain(), { x: large });
    expect(values).toMatchObject({ qk: [[INF, 0x3c00]], scaled: [[INF, 0x3000]] });
  });

  test('also where it only rounds, and inside a branch, whose If gives what the branch gave', async () => {
    // 2048 + 1 is 2048 in float16.
    const nodes = [op('Add', 'h one', 'sum'), op('Sub', 'sum h', 'rest'), op('Sqrt', 'rest', 'root')];
    const [then_branch, else_branch] = [
      graph('', nodes, [value('root', 'float16')]),
      graph('', [op('Abs', 'h', 'e')], [value('e', 'float16')]),
    ];
    const one = op('Constant', '', 'one', { value: weight('', Uint16Array.of(0x3c00), [], 'float16') });
    then_branch.node.unshift(one);
    const main = [op('If', 'which', 'out', { then_branch, else_branch }), op('Shape', 'out', 'y')];
    const source = model(graph([value('h', 'float16'), value('which', 'bool', [])], main, [value('y', 'int64')]));
    const { values } = await recordRun(source, { h: new ort.Tensor('float16', Uint16Array.of(0x6800)), which: yes });
    expect(values).toMatchObject({ sum: [[0x6800]], rest: [[0]], out: [[0]] });
  });

  test.runIf(onX86)('what only a float16 device would give has that cause', async () => {
    const { values, disagreements, notes } = await recordRun(halfChain(), { x: large });
    expect(values.y).toEqual([[1, 0]]);
    expect(values['y (replayed)'][0][0]).toBeNaN();
    expect([disagreements, notes]).toMatchObject([[{ outputs: ['y'], cause: 'float16' }], []]);
  });

  test.runIf(onX86)('as optimized, the values are those of the real run', async () => {
    const { values, tensors, disagreements } = await recordRun(halfChain(), { x: large }, { asOptimized: true });
    expect([values.y, disagreements]).toEqual([[[1, 0]], []]);
    expect(tensors.map(({ data }) => data)).toContainEqual(Float32Array.of(11250, 0.125));
  });

  test('an overflow that the outputs do not show is no disagreement', async () => {
    const nodes = [...HALF_CHAIN.nodes.slice(0, 2), op('Tanh', 'qk', 'p'), HALF_CHAIN.nodes.at(-1)];
    const { values, disagreements, notes } = await recordRun(
      model(graph('x', nodes, 'y', HALF_CHAIN.weights.slice(0, 1))),
      { x: large },
    );
    expect([values.qk[0][0], disagreements, notes]).toEqual([INF, [], []]);
  });

  test.runIf(onX86).each([
    ['is padding', -10000, []],
    ['is no mask', -5000, [{ cause: 'float16' }]],
  ])('a row whose scores are lost to rounding counts unless it %s', async (_, fill, expected) => {
    const half = (from, to) => op('Cast', from, to, { to: T.float16 });
    // ONNX Runtime cannot load the second Cast without optimizing it away.
    const nodes = [half('x', 'h'), op('Sqrt', 'h', 'root'), half('root', 'scores'), half('fill', 'mask')];
    nodes.push(op('Add', 'scores mask', 'masked'), op('Softmax', 'masked', 'p'), op('Cast', 'p', 'y', { to: 1 }));
    const source = model(graph('x', nodes, 'y', [weight('fill', [0, fill], [2, 1])]));
    const { disagreements, names } = await recordRun(source, { x: tensor([0, 3]) });
    expect(names).toContain('y (replayed)');
    expect(disagreements).toMatchObject(expected);
  });

  test.runIf(onX86)('a loop that rounding would keep going for ever still ends', async () => {
    skipWaitForHangs();
    const [go, on] = ['go', 'on'].map((name) => value(name, 'bool', []));
    const nodes = [op('Add', 'at one', 'next'), op('Sub', 'next at', 'moved'), op('Less', 'moved one', 'on')];
    const body = graph([value('i', 'int64', []), go, value('at', 'float16')], nodes, [on, value('next', 'float16')]);
    const one = weight('one', Uint16Array.of(0x3c00), [], 'float16');
    const loop = op('Loop', ['', 'which', 'h'], 'y', { body });
    const source = model(
      graph([value('h', 'float16'), value('which', 'bool', [])], [loop], [value('y', 'float16')], [one]),
    );
    const { values } = await recordRun(source, {
      h: new ort.Tensor('float16', Uint16Array.of(0x6800), []),
      which: yes,
    });
    expect(values.i).toEqual([[0n]]);
  });

  test.each([1, 2, 3])('the rounding of a healthy transformer is no disagreement (seed %i)', async (seed) => {
    const { disagreements, notes, names } = await recordRun(halfTransformer(), {
      x: tensor(noise(12 * 32, seed), [12, 32]),
    });
    expect([disagreements, notes]).toEqual([[], []]);
    expect(names.filter((name) => /^(y|present\d)$/.test(name)).length).toBe(9);
  });
});
