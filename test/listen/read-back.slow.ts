// The read-backs of TensorFlow.js give what the program's own reads do, however a back end stores a tensor.
import { describe, expect, test } from 'vitest';
import { contents } from '../runtimes/captured.js';
import { CHROMIUM } from '../viewer/chromium.js';
import { tfjsOn, useChromium } from './programs.js';

async function main(tf) {
  const x = tf.range(0, 105).reshape([3, 5, 7]).div(7);
  const unpacked = tf.cumsum(x, 2);
  // After a read, a view into the texture also has the values of the whole.
  await unpacked.data();
  const pixels = new ImageData(Uint8ClampedArray.of(1, 2, 3, 255, 4, 5, 6, 255), 2, 1);
  const outputs = {
    Exp: x.exp(),
    Slice: unpacked.slice([1, 0, 0], [1, 5, 7]),
    Greater: x.greater(3),
    ArgMax: x.sin().argMax(1),
    Sum: x.sum(),
    Complex: tf.complex(x.neg(), x.abs()),
    FromPixels: tf.browser.fromPixels(pixels),
  };
  const memory = JSON.stringify(tf.memory());
  const values = {};
  for (const [name, tensor] of Object.entries(outputs)) values[name] = [...(await tensor.data())];
  return { values, memory: [memory, JSON.stringify(tf.memory())] };
}

describe.skipIf(!CHROMIUM)('read-backs in a page', () => {
  const { run, record } = useChromium();

  test.each([
    ['webgl', { WEBGL_CPU_FORWARD: false }],
    ['webgpu', { WEBGPU_CPU_FORWARD: false }],
  ])('on %s', async (backend, flags) => {
    const program = { runtime: tfjsOn(backend, flags), main };
    const { result, path, said } = await record(program);
    expect([result, said]).toEqual([(await run(program)).result, []]);
    const { values, skipped } = contents(path);
    expect(skipped).toEqual([]);
    for (const [name, expected] of Object.entries(result.values)) expect(values(name).at(-1), name).toEqual(expected);
  });
});
