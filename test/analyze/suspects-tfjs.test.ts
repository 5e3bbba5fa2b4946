// TensorFlow.js reshapes both data and weights, so these sizes are chosen to make the lengths of axes coincide.
import { describe, expect, test } from 'vitest';
import { attach, checkDump } from '../../lib/index.js';
import { captured, fixture, load } from '../runtimes/captured.js';

const { tf } = load(fixture('tfjs-models.cjs'));
attach('tfjs', tf);
await tf.setBackend('cpu');

const normal = (shape, seed = 1) => tf.randomNormal(shape, 0, 1, 'float32', seed);
const seeded = (seed) => tf.initializers.randomNormal({ stddev: 0.5, seed });
const bias = (isDead) => ({ biasInitializer: isDead ? tf.initializers.constant({ value: -50 }) : seeded(2) });
const dense = (name, units, config = {}) => tf.layers.dense({ name, units, kernelInitializer: seeded(1), ...config });
const hidden = (isDead, config = {}) => dense('hidden', 8, { activation: 'relu', ...bias(isDead), ...config });
const head = (config = {}) => dense('head', 8, { ...bias(false), ...config });
const net = (...layers) => tf.sequential({ layers });

const suspectsIn = async (program) => checkDump((await captured(program)).path).suspects;
const brief = ({ kind, origin }) => `${kind} in ${origin?.name}`;
const suspectsOf = async (model, ...inputs) => (await suspectsIn(() => inputs.map((x) => model.predict(x)))).map(brief);

/** Sets one column of a dense layer's kernel to 0, and that unit's bias. */
function cutUnit(layer, unit, value) {
  const [kernel, offsets] = layer.getWeights();
  const chosen = tf.oneHot(unit, offsets.size).cast('float32');
  const others = tf.sub(1, chosen);
  layer.setWeights([kernel.mul(others), offsets.mul(others).add(chosen.mul(value))]);
}

describe('the same output for all items', () => {
  test.each([5, 8, 33, 40])('of a batch of %i is blamed on the dead layer', async (items) => {
    const model = (isDead) => net(hidden(isDead, { inputShape: [3] }), head());
    expect(await suspectsOf(model(true), normal([items, 3]))).toEqual(['same-output in hidden/_FusedMatMul']);
    expect(await suspectsOf(model(false), normal([items, 3]))).toEqual([]);
  });

  const recurrent = { units: 8, inputShape: [8, 8], kernelInitializer: seeded(3), recurrentInitializer: seeded(4) };
  const convolution = { filters: 8, kernelSize: 1, kernelInitializer: seeded(3) };
  test.each([
    ['lstm', { ...recurrent, returnSequences: true }],
    ['gru', recurrent],
    ['permute', { dims: [2, 1], inputShape: [8, 8] }],
    ['conv1d', { ...convolution, inputShape: [8, 8] }],
    ['globalAveragePooling1d', { inputShape: [8, 8] }],
    ['embedding', { inputDim: 8, outputDim: 8, inputShape: [8], embeddingsInitializer: seeded(3) }],
  ])('is followed through %s, where every axis has one length', async (kind, config) => {
    const model = (isDead) => net(tf.layers[kind](config), hidden(isDead), head());
    const x = kind === 'embedding' ? tf.randomUniform([8, 8], 0, 8, 'int32', 1) : normal([8, 8, 8]);
    expect(await suspectsOf(model(true), x)).toEqual([expect.stringMatching(/^same-output in hidden\/(Relu|_Fused)/)]);
    expect(await suspectsOf(model(false), x)).toEqual([]);
  });

  class Apply extends tf.layers.Layer {
    constructor(work) {
      super({ name: 'own', inputShape: [8] });
      this.work = work;
    }
    call = (inputs) => this.work([inputs].flat()[0]);
    getClassName = () => 'Apply';
  }

  test('is blamed on a mean over the batch', async () => {
    const pool = (x) => x.mean(0).add(tf.zeros(x.shape));
    expect(await suspectsOf(net(new Apply(pool), head()), normal([8, 8]))).toEqual(['same-output in own/Mean']);
  });

  test('is blamed on nothing where the axis of the batch cannot be followed', async () => {
    const model = net(new Apply((x) => tf.einsum('ij,jk->ik', x, normal([8, 8], 2))), hidden(true), head());
    expect(await suspectsIn(() => model.predict(normal([8, 8])))).toMatchObject([
      { kind: 'same-output', name: null, origin: null, message: expect.stringMatching(/cannot tell where/) },
    ]);
  });
});

test('the same output in two calls is not blamed on a layer whose weights were changed between them', async () => {
  const model = net(hidden(true, { inputShape: [3] }), head());
  const suspects = await suspectsIn(() => {
    model.predict(normal([1, 3]));
    model.layers[1].setWeights([normal([8, 8]), model.layers[1].getWeights()[1]]);
    model.predict(normal([1, 3], 2));
  });
  expect(suspects.map(brief)).toEqual(['same-output in hidden/_FusedMatMul']);
});

describe('a constant output', () => {
  const x = normal([8, 3]);

  test('is blamed on the product with a kernel of zeros, and not on its reshape', async () => {
    const model = net(hidden(false, { inputShape: [3] }), dense('head', 8, { kernelInitializer: 'zeros' }));
    expect(await suspectsOf(model, x)).toEqual(['zeros in head/_FusedMatMul']);
  });

  test('is followed past a layer whose weights vary', async () => {
    const stuck = hidden(false, { inputShape: [3], kernelInitializer: 'zeros', biasInitializer: 'ones' });
    expect(await suspectsOf(net(stuck, dense('head', 1)), x)).toEqual(['constant in hidden/_FusedMatMul']);
  });

  test('of one value for each item is blamed on the layer that makes the items the same', async () => {
    const model = (kernelInitializer) => net(hidden(false, { inputShape: [3], kernelInitializer }), dense('head', 1));
    expect(await suspectsOf(model('zeros'), x)).toEqual(['constant in hidden/_FusedMatMul']);
    expect(await suspectsOf(model(seeded(1)), x)).toEqual([]);
  });

  test("is not blamed on a recurrent layer's first state", async () => {
    const config = { name: 'rnn', units: 8, inputShape: [3, 2], activation: 'relu', unitForgetBias: false };
    const rnn = tf.layers.lstm({ ...config, recurrentActivation: 'softplus', ...bias(true) });
    expect(await suspectsOf(net(rnn, dense('head', 8)), normal([8, 3, 2]))).toEqual(['zeros in rnn/Relu']);
  });
});

test('a constant channel is blamed on its own layer, although an earlier one has a dead unit of that number', async () => {
  const model = net(hidden(false, { inputShape: [3] }), head());
  cutUnit(model.layers[0], 2, 0);
  expect(await suspectsOf(model, normal([8, 3]))).toEqual([]);
  cutUnit(model.layers[1], 2, 0.25);
  expect(await suspectsOf(model, normal([8, 3]))).toEqual(['constant-channel in head/_FusedMatMul']);
});
