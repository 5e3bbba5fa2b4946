// TensorFlow.js in real Chromium, on SwiftShader.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { cli, ROOT } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { CHROMIUM } from '../viewer/chromium.js';
import { listening } from './listening.js';
import { tfjsOn, useChromium } from './programs.js';

/** Trains a little, and then predicts. The second prediction holds a NaN if `isBad`. */
async function train(tf, { isBad, faultyKernel }) {
  if (faultyKernel) {
    const kernel = tf.getKernel(faultyKernel, tf.getBackend());
    tf.unregisterKernel(faultyKernel, tf.getBackend());
    tf.registerKernel({ ...kernel, kernelFunc: tf.getKernel('Tanh', tf.getBackend()).kernelFunc });
  }
  const waves = (shape) =>
    tf.tensor(
      Array.from({ length: shape[0] * shape[1] }, (_, i) => Math.sin(i + 1)),
      shape,
    );
  const dense = (name, units, activation, more) =>
    tf.layers.dense({
      name,
      units,
      activation,
      kernelInitializer: tf.initializers.glorotUniform({ seed: 1 }),
      ...more,
    });
  const layers = [dense('hidden', 8, 'sigmoid', { inputShape: [4] }), dense('out', 1)];
  const model = tf.sequential({ name: 'net', layers });
  model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
  const loss = await model.trainOnBatch(waves([3, 4]), waves([3, 1]));
  await globalThis.afterTraining?.();
  const roots = tf.sequential({ name: 'roots', layers: [tf.layers.activation({ name: 'root', inputShape: [4] })] });
  roots.layers[0].activation = { getClassName: () => 'root', apply: (x) => tf.sqrt(x) };
  const results = [];
  for (const shift of [2, isBad ? 0 : 2, 2]) results.push(String(await roots.predict(waves([1, 4]).add(shift)).data()));
  return [loss, String(await model.predict(waves([2, 4])).data()), results, JSON.stringify(tf.memory())];
}

// Small tensors would not get to the GPU.
const FLAGS = { wasm: {}, webgl: { WEBGL_CPU_FORWARD: false }, webgpu: { WEBGPU_CPU_FORWARD: false } };

describe.skipIf(!CHROMIUM)('TensorFlow.js in a page', () => {
  const { run, record } = useChromium();
  const on = (backend: string, argument = {}) => ({ runtime: tfjsOn(backend, FLAGS[backend]), main: train, argument });

  test.each(Object.keys(FLAGS))('%s is recorded at each level, and gives the same results', async (backend) => {
    const program = on(backend, { isBad: true });
    const plain = await run(program);
    for (const level of ['full', 'stats', 'watch']) {
      const { result, skipped, notes, path, tensors } = await record(program, `--dump-tensor=${level}`);
      expect([result, skipped, notes]).toEqual([plain.result, {}, []]);
      const { nanOrigin, backends } = checkDump(path);
      expect(nanOrigin).toMatchObject({ task: { op: 'Sqrt' }, cause: 'square root of a negative number' });
      expect([nanOrigin.tensor.step, backends[0].name]).toEqual([1, backend]);
      expect(tensors.some(({ model }) => model === 'net')).toBe(level !== 'watch');
    }
  });

  test.each(['webgl', 'webgpu'])(
    'diff against Node names a kernel that is wrong on %s, and no other',
    async (backend) => {
      const cpu = scratch();
      const script = `(${train})(require('@tensorflow/tfjs'), {})`;
      await cli(['run', '--dump-tensor', '--dir', cpu, '--', process.execPath, '-e', script], {
        cwd: join(ROOT, 'test'),
      });
      const sound = await cli(['diff', (await record(on(backend))).path, cpu]);
      expect(sound.code, sound.stdout).toBe(0);
      const { code, stdout } = await cli(['diff', (await record(on(backend, { faultyKernel: 'Sigmoid' }))).path, cpu]);
      expect([code, stdout.split('\n')[0]]).toEqual([
        1,
        expect.stringMatching(/^First divergence: \S*hidden\/Sigmoid /),
      ]);
    },
  );

  test('the results on a GPU are the same after the listener is gone', async () => {
    const { url, child } = await listening();
    const { result, said } = await run(on('webgl'), url, { afterTraining: () => void child.kill('SIGKILL') });
    expect([result, said]).toEqual([(await run(on('webgl'))).result, [expect.stringContaining('is gone')]]);
  });

  test('half-precision textures are blamed only for an overflow, at level watch too', async () => {
    const runtime = tfjsOn('webgl', { WEBGL_FORCE_F16_TEXTURES: true, WEBGL_CPU_FORWARD: false });
    const causeOf = async (argument, level) => {
      const main = async (tf, [op, x]) => String(await tf[op]([x]).data());
      return checkDump((await record({ runtime, main, argument }, `--dump-tensor=${level}`)).path).nanOrigin?.cause;
    };
    expect(await causeOf(['exp', 12], 'watch')).toContain('float16 textures');
    expect(await causeOf(['sqrt', -300], 'full')).toBe('square root of a negative number');
    expect(await causeOf(['square', 200], 'full')).toBeUndefined();
  });
});
