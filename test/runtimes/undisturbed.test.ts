// Ways in which recording TensorFlow.js or jax-js could reach the program. differential.test.ts looks for others.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { attach } from '../../lib/index.js';
import { node } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { captured, contents, fixture, jaxBackend, load, REGISTER } from './captured.js';

/** What is printed in place of tensordump's warnings. */
function silenced(print = () => {}) {
  const printed = vi.spyOn(console, 'error').mockImplementation(print);
  onTestFinished(() => printed.mockRestore());
  return printed;
}

async function recorded(args: string[], env = {}) {
  const dir = scratch();
  return { ...(await node(['--import', REGISTER, ...args], { env: { TENSORDUMP_DIR: dir, ...env } })), dir };
}

describe('jax-js', () => {
  const jax = load('@jax-js/jax');
  const { numpy: np } = jax;
  attach('jax', jax);
  const ints = (values) => np.array(values, { dtype: np.int32 });
  const remainder = () => np.remainder(ints([7, 8, 9]), ints([4, 0, 5]));

  test.each([
    ['eager', remainder],
    ['compiled', jax.jit(remainder)],
    ['further on', () => remainder().add(1).reshape([3, 1])],
  ])("a kernel's error is thrown by the program's own read, and not before: %s", async (_, make) => {
    silenced();
    const { skipped } = await captured(async () => {
      const [now, later, never] = [make(), make(), make()];
      expect(() => now.js()).toThrow('remainder by zero');
      await expect(later.data()).rejects.toThrow('remainder by zero');
      never.dispose();
    });
    expect(skipped.map(({ reason }) => reason)).toContain('jax-js could not give their values: remainder by zero');
  });

  test("record does not use up a kernel's error", async () => {
    const array = remainder();
    await captured((dump) => expect(() => dump.record('x', array)).toThrow('remainder by zero'));
    expect(() => array.js()).toThrow('remainder by zero');
  });

  test('a read still waits for its kernel to be compiled', async () => {
    const compile = vi.spyOn(WebAssembly, 'compile');
    onTestFinished(() => compile.mockRestore());
    const { values } = await captured(() => np.array([1, 2]).mul(12345).data());
    expect([values('mul'), compile.mock.calls.length]).toEqual([[[12345, 24690]], 1]);
  });

  test('a large lazy array is read without a block of its size in the wasm heap', async () => {
    const size = 2 ** 21 + 5;
    const malloc = vi.spyOn(jaxBackend(), 'malloc');
    onTestFinished(() => malloc.mockRestore());
    const { outputs } = await captured(() => np.flip(np.arange(size), 0).dispose(), { bufferBytes: 2 ** 25 });
    expect(Math.max(...malloc.mock.calls.map(([bytes]) => bytes))).toBeLessThanOrEqual(2 ** 22);
    const values = outputs.at(-1).read();
    expect([values.length, values.findIndex((value, i) => value !== size - 1 - i)]).toEqual([size, -1]);
  });

  test("grad leaves nothing among a test's fake timers", async () => {
    await captured(() => {
      vi.useFakeTimers({ toFake: ['queueMicrotask', 'setTimeout', 'setImmediate'] });
      try {
        jax
          .grad((x) => x.sum())(np.ones([2]))
          .dispose();
        expect(vi.getTimerCount()).toBe(0);
      } finally {
        vi.useRealTimers();
      }
    });
  });

  test('with a pool of workers, only what waits for them is skipped, and a failed read stays unhandled', async () => {
    const args = [fixture('jax-workers.cjs')];
    const expected = { code: 3, stdout: '1 2 3 -1 -2 -3 6 2 4\nunhandled ReferenceError\n' };
    expect(await node(args)).toMatchObject(expected);
    const { dir, ...ended } = await recorded(args);
    expect(ended).toMatchObject(expected);
    const { values, skipped } = contents(dir);
    expect([values('mul'), values('neg')]).toEqual([[[6, 2, 4]], []]);
    expect(skipped.at(-1).reason).toMatch(/async work/);
  });
});

describe('TensorFlow.js', () => {
  const { tf, branchingGraph } = load(fixture('tfjs-models.cjs'));
  const methodsOf = () =>
    [tf.engine().runKernel, tf.LayersModel.prototype.makeTrainFunction, tf.layers.Layer.prototype.apply].map(
      ({ name, length }) => [name, length],
    );
  const before = { keys: Reflect.ownKeys(tf.engine()), methods: methodsOf() };
  attach('tfjs', tf);
  const after = { keys: Reflect.ownKeys(tf.engine()), methods: methodsOf() };

  test('the engine gains no property, and methods keep their names and lengths', () => {
    expect(after).toEqual(before);
  });

  test("a graph's nodes are plain again after an execution, even one that fails", async () => {
    await tf.setBackend('cpu');
    const model = await branchingGraph('graph');
    const field = () => Object.getOwnPropertyDescriptor(model.executor.graph.nodes.sign, 'category');
    const plain = field();
    await captured(async () => {
      expect(() => model.execute(tf.tensor([1]))).toThrow(/returned a promise/);
      await expect(model.executeAsync({ unknown: tf.tensor([1]) })).rejects.toThrow(/not part of graph/);
    });
    expect(field()).toEqual(plain);
  });

  test.each([[undefined], [[null]]])('an optimizer still refuses %j for gradients', async (gradients) => {
    await captured(() => expect(() => tf.train.sgd(1).applyGradients(gradients)).toThrow(TypeError));
  });

  test('an optimizer applies a gradient that its entry inherits', async () => {
    const weight = tf.variable(tf.tensor([5]));
    const entry = Object.create({ name: weight.name, tensor: tf.tensor([2]) });
    await captured(() => tf.train.sgd(1).applyGradients([entry]));
    expect(weight.arraySync()).toEqual([3]);
  });

  test('an output that cannot be recorded leaves no task open, and a console that throws is not heard of', async () => {
    const printed = silenced(() => {
      throw new Error('this test allows no output');
    });
    await tf.setBackend('cpu');
    const kernelFunc = ({ backend }) => backend.makeTensorInfo([5], 'float32', Float32Array.of(1));
    tf.registerKernel({ kernelName: 'TooShort', backendName: 'cpu', kernelFunc });
    const { tasks, ends, skipped } = await captured(() => {
      expect(tf.engine().runKernel('TooShort', {}).shape).toEqual([5]);
    });
    expect([tasks.length, ends.length, printed.mock.calls.length]).toEqual([1, 1, 1]);
    expect(skipped[0].reason).toMatch(/could not be recorded/);
  });

  test('at level watch, exitOnNan ends a program that finalizes while a result waits for its guard', async () => {
    const program = `const tf = require('@tensorflow/tfjs');
      const input = tf.input({ shape: [1] });
      tf.model({ inputs: input, outputs: tf.layers.dense({ units: 1 }).apply(input) }).predict(tf.tensor([[NaN]]));
      require('../../dist/index.js').currentCollector().finalizeSync();`;
    const env = { TENSORDUMP_DIR: scratch(), TENSORDUMP_LEVEL: 'watch', TENSORDUMP_EXIT_ON_NAN: '1' };
    const ended = await node(['--import', REGISTER, '-e', program], { env, cwd: import.meta.dirname });
    expect(ended).toMatchObject({ code: 1, stderr: expect.stringContaining('ended at the first NaN') });
  });

  describe('under exitOnNan, while an execution waits between its NaN and its guard', () => {
    const run = (...args) => recorded([fixture('tfjs-guarded.cjs'), ...args], { TENSORDUMP_EXIT_ON_NAN: '1' });

    test.each(['a read', 'an operation', 'another step'])('%s does not end the program', async (meanwhile) => {
      expect(await run('guarded', meanwhile)).toMatchObject({ code: 0, stdout: '0 0\n' });
    });

    test('the program is ended if no guard comes, before it gets the result', async () => {
      const stderr = expect.stringContaining('ended at the first NaN, in log/Log');
      expect(await run('unguarded', 'another step')).toMatchObject({ code: 1, stdout: '', stderr });
    });
  });
});
