import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { attach, checkDump } from '../../lib/index.js';
import { coded } from '../support/errors.js';
import { readBack } from '../support/record.js';
import { captured, fixture, load } from './captured.js';

const { tf, random, perceptron, branchingGraph } = load(fixture('tfjs-models.cjs'));
attach('tfjs', tf);

describe.each(['cpu', 'wasm'])('on %s', (backend) => {
  beforeEach(() => tf.setBackend(backend));

  test('an eager operation is a task with its inputs, attributes and outputs', async () => {
    const { tensors, tasks } = await captured(() => tf.split(tf.clipByValue([1, 5], -Infinity, 3), 2));
    expect(tensors.map((t) => [t.model, t.name, t.role, ...t.read()])).toEqual([
      ['eager', 'ClipByValue:x', 'input', 1, 5],
      ['eager', 'ClipByValue', 'output', 1, 3],
      ['eager', 'SplitV:x', 'input', 1, 3],
      ['eager', 'SplitV.0', 'output', 1],
      ['eager', 'SplitV.1', 'output', 3],
    ]);
    expect(tasks[0].details).toEqual({ op: 'ClipByValue', scalars: { clipValueMin: '-Infinity', clipValueMax: 3 } });
  });

  test("record takes the runtime's tensors, of every numeric dtype", () => {
    const read = (tensor) => {
      const stored = readBack(tensor);
      return [stored.dtype, stored.shape, [...stored.read()]];
    };
    const flags = tf.tensor([[true, false]]);
    expect(read(flags)).toEqual(['bool', [1, 2], [1, 0]]);
    expect(read(flags.cast('int32'))).toEqual(['int32', [1, 2], [1, 0]]);
    expect(read(flags.cast('int32').cast('float32'))).toEqual(['float32', [1, 2], [1, 0]]);
    expect(read(tf.range(0, 9).slice(3, 2))).toEqual(['float32', [2], [3, 4]]);
    expect(read(tf.zeros([0, 3]))).toEqual(['float32', [0, 3], []]);
    expect(read(tf.variable(tf.scalar(7)))).toEqual(['float32', [], [7]]);
    if (backend === 'cpu') expect(read(tf.complex([1], [2]))).toEqual(['complex64', [1], [1, 2]]);
    expect(() => readBack(tf.tensor(['a']))).toThrow(coded('DTYPE'));
  });

  test('statistics stay right as memory is reused, aliased and, where it can be, written to', async () => {
    const { tensors } = await captured(
      () => {
        for (let i = 1; i <= 3; i++) tf.tidy(() => void tf.fill([2048], i).reshape([2, 1024]).neg());
        const x = tf.fill([2048], 4);
        x.dataSync().fill(5);
        x.neg();
      },
      { level: 'stats' },
    );
    const written = backend === 'cpu' ? 5 : 4;
    const expected = [...[1, 2, 3].flatMap((i) => [i, i, i, i, -i]), 4, written, -written];
    expect(tensors.map(({ stats }) => stats.mean)).toEqual(expected);
  });

  test('a NaN that is born in a fused relu is found, or check says that it would not be', async () => {
    const fused = (activation) => () => tf.fused.matMul({ a: [[Infinity, Infinity]], b: [[1], [-1]], activation });
    const headline = async (activation) => checkDump((await captured(fused(activation))).path).findings[0].text;
    expect(await headline('linear')).toMatch(/^NaN born/);
    expect(await headline('relu')).toMatch(backend === 'cpu' ? /^NaN born/ : /^No NaN.*Not all was looked at: .*relu/);
  });

  test('a disposed tensor is refused, even while an alias keeps its values', () => {
    const tensor = tf.ones([2]);
    const alias = tensor.clone();
    tensor.dispose();
    expect(() => readBack(tensor)).toThrow(coded('DISPOSED'));
    expect(readBack(alias).size).toBe(2);
    const variable = tf.tidy(() => tf.variable(tf.ones([2])));
    tf.engine().disposeVariable(variable);
    expect(() => readBack(variable)).toThrow(coded('DISPOSED'));
  });

  test('concurrent executions of a graph keep their own steps, through its branches', async () => {
    // It advises `execute`, which cannot run an `If`.
    const advice = vi.spyOn(console, 'warn').mockImplementation(() => {});
    onTestFinished(() => advice.mockRestore());
    const model = await branchingGraph('https://user:secret@example.com/sign/1/model.json?key=secret');
    const { outputs } = await captured(() => Promise.all([3, -2].map((x) => model.executeAsync(tf.tensor([x])))));
    const of = (step) => outputs.filter((t) => t.model === 'sign' && t.step === step).map((t) => [t.name, ...t.read()]);
    expect(of(0)).toEqual([
      ['sign/Relu', 3],
      ['yes/op/Neg', -3],
      ['y/Square', 9],
    ]);
    expect(of(1)).toEqual([
      ['sign/Relu', 0],
      ['no/op/Abs', 2],
      ['y/Square', 4],
    ]);
  });
});

describe('steps and names', () => {
  beforeEach(() => tf.setBackend('cpu'));

  test('the backward pass is named after the forward operation, and an update after its variable', async () => {
    const w = tf.variable(tf.tensor([4]), true, 'w');
    const { steps, outputs, tasks, values } = await captured(() => {
      for (let i = 0; i < 2; i++) tf.train.sgd(2).minimize(() => w.sqrt().sum(), false, [w]);
    });
    expect(steps).toEqual(['minimize 0', 'minimize 1']);
    const phaseOf = (name) => tasks.find(({ id }) => id === outputs.find((t) => t.name === name).taskId).details.phase;
    expect(['Sqrt', 'Sqrt/grad/RealDiv', 'optimizer/w/Add'].map(phaseOf)).toEqual(['forward', 'backward', undefined]);
    expect(values('Sqrt/grad/RealDiv')[0]).toEqual([0.25]);
    expect(values('optimizer/w/Add')[0]).toEqual([3.5]);
    expect(outputs.map((t) => t.name)).not.toContain('Identity');
  });

  test.each(['sgd', 'momentum', 'adam', 'adamax', 'adagrad', 'adadelta', 'rmsprop'])(
    'applyGradients of %s names each variable',
    async (kind) => {
      const [a, b] = [1, 2].map((value, i) => tf.variable(tf.scalar(value), true, `${kind}${i}`));
      const { outputs } = await captured(() => {
        tf.train[kind](0.1, 0.9).applyGradients(tf.variableGrads(() => a.mul(b), [a, b]).grads);
      });
      for (const variable of [a, b]) {
        const updates = outputs.filter(({ task }) => task === `optimizer/${variable.name}`);
        expect(updates.map((t) => t.read()[0])).toContain(variable.dataSync()[0]);
      }
    },
  );

  test('training, evaluation and prediction are counted apart, as are models of one name', async () => {
    const [first, second] = [1, 2].map(() => perceptron({ optimizer: 'adam' }));
    const [x, y] = [random([4, 4]), random([4, 1])];
    const { steps } = await captured(async () => {
      await first.fit(x, y, { batchSize: 2, validationData: [x.slice(0, 2), y.slice(0, 2)], verbose: 0 });
      await first.trainOnBatch(x, y);
      await first.fitDataset(tf.data.array([{ xs: x, ys: y }]), { epochs: 1, verbose: 0 });
      first.predict(x, { batchSize: 1 });
      first.apply(x);
      second.predictOnBatch(x);
    });
    expect(steps.filter((step) => !step.startsWith('eager')).join()).toBe(
      'perceptron/train 0,perceptron/train 1,perceptron/evaluate 0,perceptron/train 2,perceptron/train 3,' +
        'perceptron 0,perceptron 1,perceptron#2 0',
    );
  });

  test('a model inside another is a part of its names', async () => {
    const input = tf.input({ shape: [4] });
    const outer = tf.model({ name: 'outer', inputs: input, outputs: perceptron({ optimizer: 'sgd' }).apply(input) });
    const { steps, outputs } = await captured(() => outer.predict(random([1, 4])));
    expect(steps).toEqual(['outer 0']);
    expect(outputs.map((t) => t.name)).toContain('perceptron/hidden/_FusedMatMul');
  });

  test("eager operations follow the program's own steps", async () => {
    const { steps } = await captured(
      (dump) => {
        for (let i = 0; i < 4; i++, dump.nextStep()) tf.neg([i]);
      },
      { every: 2 },
    );
    expect(steps).toEqual(['eager 0', 'eager 2']);
  });

  test('an operation with no attributes has no scalars', async () => {
    const { tasks } = await captured(() => tf.square([2]));
    expect(tasks.map(({ details }) => details)).toEqual([{ op: 'Square' }]);
  });

  test('filters choose by name', async () => {
    const model = perceptron({ optimizer: 'sgd' });
    const options = { include: 'out/*MatMul*', exclude: '*:*' };
    const { tensors } = await captured(() => model.predict(random([1, 4])), options);
    expect(tensors.map((t) => t.name)).toEqual(['out/_FusedMatMul']);
  });
});

describe('what goes wrong', () => {
  beforeEach(() => tf.setBackend('cpu'));

  test('a kernel that throws is a failed task with its inputs, and recording goes on', async () => {
    const { errors, values, steps } = await captured(() => {
      expect(() => tf.grad((x) => tf.gather(x, [9]))(tf.tensor([1]))).toThrow(/not in \[0, 0\]/);
      tf.neg([1]);
    });
    expect(errors).toEqual([expect.stringMatching(/not in \[0, 0\]/)]);
    expect(values('GatherV2:indices')).toEqual([[9]]);
    expect(steps).toEqual(['gradients 0', 'eager 0']);
  });

  test('strings are counted as skipped', async () => {
    const { skipped, tensors } = await captured(() => tf.string.stringToHashBucketFast(['a'], 5));
    expect(skipped).toMatchObject([{ reason: 'they hold strings', count: 1 }]);
    expect(tensors).toMatchObject([{ name: 'StringToHashBucketFast', dtype: 'int32' }]);
  });

  test('attributes too long to store do not cost the tensors', async () => {
    const { values } = await captured(() => tf.split(tf.ones([9000]), Array(9000).fill(1)), { include: 'SplitV.8999' });
    expect(values('SplitV.8999')).toEqual([[1]]);
  });

  test('an unknown back end is named once, and its tensors are counted', async () => {
    const printed = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => printed.mockRestore());
    tf.registerBackend('other', tf.findBackendFactory('cpu'));
    tf.copyRegisteredKernels('cpu', 'other');
    await tf.setBackend('other');
    const { skipped, tensors } = await captured(() => expect(tf.neg([1]).arraySync()).toEqual([-1]));
    expect(tensors).toEqual([]);
    expect(skipped.reduce((sum, { count }) => sum + count, 0)).toBe(2);
    expect(printed.mock.calls).toEqual([[expect.stringContaining('back end "other"')]]);
  });
});
