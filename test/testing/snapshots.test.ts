import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { attach } from '../../lib/index.js';
import { isFiniteTensor } from '../../lib/testing/matchers/values.js';
import { matchSnapshot } from '../../lib/testing/snapshots/match.js';
import { captured, fixture, load } from '../runtimes/captured.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const { tf, random, perceptron } = load(fixture('tfjs-models.cjs'));
attach('tfjs', tf);
await tf.setBackend('cpu');

/** Writes a snapshot, and returns a function that gives the failure of a match against it, or ''. */
function snapshotOf(first, options?) {
  const path = join(scratch(), 'snapshot.safetensors');
  const failure = (received, given = options) => {
    const exists = existsSync(path);
    return matchSnapshot(received, { path, exists, mayWrite: !exists, updating: false, count() {} }, given).message();
  };
  expect(failure(first)).toBe('');
  return failure;
}

describe('an array of tensors', () => {
  const weights = (units) => perceptron({ units, optimizer: 'sgd' }).getWeights();

  test('has a snapshot in which each is named by its index', () => {
    const failure = snapshotOf(weights(8));
    expect(failure(weights(8))).toBe('');
    expect(failure(weights(8).with(1, tf.ones([8])))).toMatch(/\n +1:\n +8 of 8 values differ/);
    expect(failure(weights(8).slice(0, 3))).toContain('only in the snapshot: 3');
  });

  test('may lie in an object or another array, beside numbers', () => {
    const state = (last) => ({ loss: [0.5, 0.25], layers: [[f32(1), f32(2)], [], [{ y: f32(last) }]] });
    const failure = snapshotOf(state(3));
    expect(failure(state(3))).toBe('');
    expect(failure(state(4))).toContain('layers.2.0.y:');
  });

  test('is refused, as such, by a matcher that takes one tensor', () => {
    expect(() => isFiniteTensor(weights(8))).toThrow('expected one tensor, received an array of tensors');
  });
});

describe('the snapshot of a dump', () => {
  const [x, y] = [random([4, 4]), random([4, 1])];
  const outputs = { only: { role: 'output' } };
  const named = (name, value = 1) =>
    recordRun((dump) => {
      dump.record('x', f32(5));
      dump.record(name, f32(value));
    });

  test("names a layer's weights the same, however many models were built before", async () => {
    const [first, second] = [1, 2].map(() => perceptron({ optimizer: 'adam' }));
    const failure = snapshotOf((await captured(() => first.trainOnBatch(x, y))).path, { ...outputs, match: 'name' });
    const { path, tasks } = await captured(() => second.trainOnBatch(x, y));
    expect(failure(path)).toBe('');
    expect(tasks.map(({ name }) => name)).toContain('optimizer/hidden/kernel');
  });

  test('matches whatever numbers TensorFlow.js has given to what has no name, but not other values', async () => {
    const train = async (rate) => {
      const model = tf.sequential({
        layers: [tf.layers.dense({ units: 1, inputShape: [4], kernelInitializer: 'ones' })],
      });
      const scale = tf.variable(tf.scalar(2));
      const { path } = await captured(() => {
        model.predict(x);
        tf.train.sgd(rate).minimize(() => model.apply(x).mul(scale).mean());
      });
      return path;
    };
    const failure = snapshotOf(await train(0.1), outputs);
    expect(failure(await train(0.1))).toBe('');
    expect(failure(await train(0.2))).toMatch(/First divergence: optimizer\//);
  });

  test('matches one in which a weight still has its number', () => {
    const failure = snapshotOf(named('optimizer/head/kernel_1/Add'));
    expect(failure(named('optimizer/head/kernel/Add'))).toBe('');
    expect(failure(named('optimizer/head/bias/Add'))).toContain('does not match');
  });

  test('says so if only the names differ', () => {
    const failure = snapshotOf(named('layer1'));
    expect(failure(named('layer2'))).toContain("Only the names differ: with { match: 'order' }");
    expect(failure(named('layer2'), { match: 'order' })).toBe('');
    expect(failure(named('layer2', 7))).toMatch(/^(?!.*Only the names).*does not match/s);
  });
});
