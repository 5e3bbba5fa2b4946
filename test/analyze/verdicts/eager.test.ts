import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { attach, checkDump, headline, withLabel } from '../../../lib/index.js';
import { captured, load } from '../../runtimes/captured.js';
import { cli } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';

const tf = load('@tensorflow/tfjs');
const jax = load('@jax-js/jax');
tf.env().set('IS_TEST', true);
attach('tfjs', tf);
attach('jax', jax);
const np = jax.numpy;

const check = async (program, options?) => checkDump((await captured(program, options)).path);

describe('TensorFlow.js', () => {
  const overflowThenSubtract = (steps) => (dump) => {
    const e = tf.exp([1, 2, 100]).mul(3).add(1);
    for (let step = 0; step < steps; step++, dump.nextStep()) tf.tidy(() => tf.ones([3]).mul(step).add(1).square());
    e.sub(e);
  };

  test.each([
    ['full', false],
    ['full', true],
    ['watch', false],
    ['watch', true],
  ])('a NaN that spreads through the weights has one origin (level %s, labels %s)', async (level, isLabelled) => {
    const program = (dump) => {
      const [w, optimizer] = [tf.variable(tf.tensor([1, 2])), tf.train.adam(0.1)];
      for (let step = 0; step < 12; step++, dump.nextStep()) {
        const sign = step === 2 ? -1 : 1;
        const train = () => optimizer.minimize(() => w.mul(sign).sqrt().sum(), false, [w]);
        withLabel(isLabelled ? `batch ${step}` : '', train);
      }
    };
    expect(await check(program, { level })).toMatchObject({
      nanOrigin: { kind: 'born', steps: 1 },
      otherNaNs: { count: 0, untraced: 0 },
    });
  });

  test('an Inf is traced to its birth over 3,000 steps', async () => {
    const report = await check(overflowThenSubtract(3000));
    expect(report).toMatchObject({
      infLedToNaN: true,
      nanOrigin: { cause: 'Inf minus Inf', fromInf: { task: { name: 'Exp', step: 0 }, via: ['Multiply', 'Add'] } },
    });
  });

  test.each([
    [0, 3000],
    [3000, 0],
  ])(
    'under keepLastBytes it is never said not to have led to a NaN (%i steps between, %i after)',
    async (between, after) => {
      const program = (dump) => {
        overflowThenSubtract(between)(dump);
        for (let step = 0; step < after; step++, dump.nextStep()) tf.tidy(() => tf.ones([3]).square());
      };
      const report = await check(program, { keepLastBytes: 200_000 });
      expect(report.overwritten).toBeGreaterThan(1000);
      expect(report).toMatchObject({
        infLedToNaN: true,
        nanOrigin: { kind: 'born', fromInf: { task: { name: 'Exp' } } },
      });
    },
  );

  test.each([
    ['through a finite value', null, (e) => tf.zeros([1]).div(tf.reciprocal(e))],
    ["through a finite value of the program's own", null, (e) => tf.zeros([1]).div(1 / e.dataSync()[0])],
    ["through the program's own code", null, (e) => tf.tensor([e.dataSync()[0], 1]).mul(0)],
    ['nowhere', false, (_, earlier) => tf.log(earlier)],
  ])('an Inf that reaches the NaN %s has infLedToNaN %s', async (_, infLedToNaN, then) => {
    const program = () => {
      const earlier = tf.neg([1]);
      then(tf.exp([100]), earlier);
    };
    expect(await check(program)).toMatchObject({ ok: false, infLedToNaN });
  });

  test('a NaN in a weight that is filtered out is not born in the kernel that reads it', async () => {
    const convolve = (weight) => () =>
      tf.conv2d(tf.ones([1, 2, 2, 1]).mul(3e38), tf.tensor4d([weight], [1, 1, 1, 1]), 1, 'same').mul(0);
    const report = await check(convolve(Number.NaN), { exclude: '*:filter' });
    expect(headline(report)).toMatch(/^NaN first seen in Conv2D.*names were filtered by exclude \*:filter$/);
    expect((await check(convolve(2), { exclude: '*:filter' })).nanOrigin).toMatchObject({
      kind: 'born',
      task: { name: 'Multiply' },
    });
  });

  test('with outputs only, the edges still tell where a NaN was born', async () => {
    const report = await check(() => tf.sqrt(tf.neg([4])).square(), { exclude: '*:*' });
    expect(report.nanOrigin).toMatchObject({
      kind: 'born',
      task: { name: 'Sqrt', inputs: [{ name: 'Neg', value: -4 }] },
    });
  });

  test("a NaN between a model's steps is placed among them", async () => {
    const model = tf.sequential({ name: 'net', layers: [tf.layers.dense({ units: 1, inputShape: [1] })] });
    model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
    const x = tf.ones([1, 1]);
    const report = await check(async () => {
      for (let step = 0; step < 35; step++) {
        await model.trainOnBatch(x, x);
        if (step === 31) tf.log(tf.neg(x));
      }
    });
    expect(headline(report)).toMatch(/^NaN born in Log between steps 31 and 32 of net\/train, in Log/);
  });

  test.each([
    ['where and isNaN', true, (y) => tf.where(tf.isNaN(y), tf.zerosLike(y), y)],
    ['where, after arithmetic and a reshape', true, (y) => tf.where([[true, false]], y.mul(2).reshape([1, 2]), 0)],
    ['the program, and then by where', false, (y) => [y.dataSync(), tf.where([true, false], y, 0)]],
    ['a test alone', false, (y) => tf.isNaN(y)],
    ['a slice, as the program may read the rest', false, (y) => y.slice(0, 1)],
    ['where, and by argMax too', false, (y) => [tf.where([true, false], y, 0), y.argMax()]],
  ])('a NaN that is read by %s is discarded: %s', async (_, ok, read) => {
    expect((await check(() => read(tf.log([1, -1])))).ok).toBe(ok);
  });

  const mend = (x) => tf.where(tf.isNaN(x), tf.zerosLike(x), x);

  test('missing values that are fed and mended are healthy, and are not taken for another NaN', async () => {
    expect((await check(() => mend(tf.tensor([1, Number.NaN])))).ok).toBe(true);
    const { nanOrigin } = await check(() => [mend(tf.scalar(Number.NaN)), tf.scalar(Number.NaN).square()]);
    expect(nanOrigin).toMatchObject({ kind: 'fed', task: { op: 'Square' } });
  });

  test.each([60, 61, 62, 63, 64, 65])('wherever eviction cuts %i guarded steps, they stay healthy', async (steps) => {
    const program = (dump) => {
      for (let step = 0; step < steps; step++, dump.nextStep()) mend(tf.log(tf.range(-1, 3 * steps)));
    };
    const report = await check(program, { keepLastBytes: 150_000 });
    expect(report).toMatchObject({ ok: true, holes: [{ cause: 'overwritten' }] });
  });

  test('a guard whose output is filtered out is not said to discard', async () => {
    const report = await check(() => tf.where([true, true], tf.log([1, -1]), 0), { exclude: 'Select' });
    expect(report.nanOrigin).toMatchObject({ task: { op: 'Log' }, mayBeDiscarded: true });
  });

  test.each([
    ['added to scores', true, (log) => log.add([1, 2]).softmax()],
    ['summed into a loss', false, (log) => log.mul([1, 1]).sum()],
  ])('the log of ones and zeros that is %s is a mask: %s', async (_, mask, use) => {
    expect((await check(() => use(tf.log([1, 0])))).infs.first).toMatchObject([{ task: { op: 'Log' }, mask }]);
  });

  test.each([
    ['guarded', 0, '2 0\n'],
    ['read', 1, ''],
    ['swallowed', 1, ''],
    ['exits', 1, ''],
    ['waits', 1, ''],
  ])('under --exit-on-nan, the program "%s" ends with %i', async (name, code, stdout) => {
    const program = join(import.meta.dirname, 'fixtures', 'eager.cjs');
    const ended = await cli(['run', '--dir', scratch(), '--exit-on-nan', '--', process.execPath, program, name]);
    expect(ended).toMatchObject({ code, stdout });
  });
});

describe('jax-js', () => {
  const log = () => np.log(np.array([1, -1], { device: 'cpu' }));

  test('nanToNum discards a NaN, and argmax does not', async () => {
    expect(await check(() => np.nanToNum(log()).dispose())).toMatchObject({ ok: true, discarded: { count: 1 } });
    expect((await check(() => np.argmax(log()).dispose())).nanOrigin).toMatchObject({
      kind: 'born',
      task: { op: 'log' },
    });
  });

  test('a compiled test is known by its name, and of any other compiled function the dump cannot tell', async () => {
    const mend = (x) => np.where(np.isfinite(x.ref), x, 0);
    expect((await check(() => mend(log()).dispose())).ok).toBe(true);
    const { nanOrigin } = await check(() => jax.jit(mend)(log()).dispose());
    expect(nanOrigin).toMatchObject({ swallowedBy: null, mayBeDiscarded: true });
  });

  test('a NaN that where hides from the result but not from the gradient matters', async () => {
    const safeRoot = (x) => np.where(x.ref.greater(0), np.sqrt(x), 0).sum();
    const report = await check(() =>
      jax
        .grad(safeRoot)(np.array([4, -1], { device: 'cpu' }))
        .dispose(),
    );
    expect(report.nanOrigin).toMatchObject({ kind: 'born', task: { op: 'sqrt' } });
  });
});

describe('pixels that run to 255', () => {
  const pixels = (scale) => Float32Array.from({ length: 8 * 64 }, (_, i) => scale * Math.abs(Math.sin(i)));
  const kindsAt = async (program) => {
    const kinds = [];
    for (const scale of [1, 255]) {
      const { suspects, checked } = await check(() => program(pixels(scale)));
      expect(checked).toBeGreaterThan(0);
      kinds.push(suspects.map(({ kind }) => kind));
    }
    return kinds;
  };
  const dense = (units, activation, inputShape?) =>
    tf.layers.dense({ units, activation, inputShape, kernelInitializer: tf.initializers.glorotUniform({ seed: 1 }) });

  test.each([
    ['relu', 'softmax'],
    ['tanh', 'linear'],
    ['relu6', 'linear'],
  ])('are a suspect in training, with %s and then %s', async (hidden, last) => {
    const net = tf.sequential({ layers: [dense(32, hidden, [64]), dense(10, last)] });
    net.compile({ optimizer: tf.train.sgd(0), loss: 'meanSquaredError' });
    const y = tf.zeros([8, 10]);
    expect(await kindsAt((x) => net.trainOnBatch(tf.tensor(x, [8, 64]), y))).toEqual([[], ['saturation']]);
  });

  test('are a suspect if the activation is fused into its kernel', async () => {
    const b = tf.randomNormal([64, 8], 0, 0.2, 'float32', 1);
    const program = (x) => tf.fused.matMul({ a: tf.tensor(x, [8, 64]), b, activation: 'relu6' });
    expect(await kindsAt(program)).toEqual([[], ['saturation']]);
  });

  test('are none if a fused kernel scales them down, however few of its units are active', async () => {
    const [b, bias] = [tf.randomNormal([64, 8], 0, 0.2 / 255, 'float32', 1), tf.fill([8], -1.5)];
    const program = (x) => tf.fused.matMul({ a: tf.tensor(x, [8, 64]), b, bias, activation: 'relu6' });
    expect(await kindsAt(program)).toEqual([[], []]);
  });

  test('are a suspect in eager operations of jax-js', async () => {
    const matrix = (values, shape) => np.array(values, { shape, device: 'cpu' });
    const program = (x) => np.tanh(np.dot(matrix(x, [8, 64]), matrix(pixels(0.05), [64, 8]))).dispose();
    expect(await kindsAt(program)).toEqual([[], ['saturation']]);
  });
});

describe('a healthy program has no suspect', () => {
  const spread = (low, high, shape = [16, 4]) => tf.randomUniform(shape, low, high, 'float32', 1);

  test.each([
    ['clips its rewards', () => spread(-200, 200).clipByValue(-1, 1)],
    ["samples from a language model's logits", () => tf.softmax(tf.tensor([[-95, -110, -112, -108]]))],
    ["takes the sigmoid of a detector's scores", () => spread(-90, -40).sigmoid()],
    ['scales the boxes of a detector that found none', () => tf.tensor([], [0, 4]).mul(2)],
    ['takes a Huber loss', () => tf.losses.huberLoss(tf.zeros([256, 4]), spread(-60, 60, [256, 4]).matMul(tf.eye(4)))],
  ])('if it %s', async (_, program) => {
    const { suspects, checked } = await check(program);
    expect([suspects, checked > 0]).toEqual([[], true]);
  });
});

test.each([
  ['full', 'between steps 1 and 2 of grad'],
  ['watch', 'before step 2 of grad'],
])("at level %s, a NaN in the making of a step's input is placed %s", async (level, place) => {
  const program = () => {
    const gradient = jax.grad((w, x) => w.mul(x).sum());
    for (const x of [1, 1, -1, 1]) gradient(np.array([3, 4]), np.log(np.array([x, 2]))).dataSync();
  };
  expect(headline(await check(program, { level }))).toContain(`NaN born in log ${place},`);
});
