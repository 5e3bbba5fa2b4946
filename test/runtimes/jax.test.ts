import fc from 'fast-check';
import { assert, describe, expect, onTestFinished, test, vi } from 'vitest';
import { attach, checkDump } from '../../lib/index.js';
import { coded } from '../support/errors.js';
import { node } from '../support/process.js';
import { readBack } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { captured, contents, fixture, jaxBackend, load, REGISTER } from './captured.js';

const jax = load('@jax-js/jax');
const { numpy: np, grad, jit, vjp, vmap } = jax;
attach('jax', jax);

const outline = ({ tasks }) => tasks.map((t) => `${t.model} ${t.step} ${t.name} ${t.details.phase ?? '-'}`);

test.each(['cpu', 'wasm'])('training on %s gives the same bits, and no array is consumed or kept', async (device) => {
  const [dir, args] = [scratch(), ['--expose-gc', fixture('jax-train.mjs'), device]];
  const [plain, recorded] = await Promise.all([
    node(args),
    node(['--import', REGISTER, ...args], { env: { TENSORDUMP_DIR: dir } }),
  ]);
  const printed = JSON.parse(plain.stdout);
  expect(printed).toMatchObject({ references: [1, 1, 1, 1], collected: true });
  expect(recorded).toEqual({ ...plain, stderr: expect.stringMatching(/^tensordump: the dump is in .*\n$/) });
  const { steps, values, skipped } = contents(dir);
  expect(steps.filter((step) => !step.startsWith('eager'))).toEqual([
    'grad 0',
    'grad 1',
    'jit(update) 0',
    'jit(update) 1',
  ]);
  expect(values('update/jit.0').flat()).toEqual(printed.losses.slice(2));
  expect(skipped).toEqual([]);
});

test('any chain of operations keeps its bits and leaves every reference as it was', async () => {
  const operations = [
    (x) => x.transpose(),
    (x) => np.flip(x, 0),
    (x) => x.add(1e7).sub(1e7),
    (x) => np.exp(x.mul(0.1)),
    (x) => np.matmul(x.ref, x),
    (x) => x.ref.sub(x.sum(0)),
    (x) => np.where(x.ref.greater(0.5), x, 0.3),
  ];
  const starts = [() => np.full([4, 4], 0.1), () => np.eye(4), () => np.linspace(0, 1, 16).reshape([4, 4])];
  const chains = fc.array(fc.constantFrom(...operations), { minLength: 1, maxLength: 5 });
  const property = fc.asyncProperty(fc.constantFrom(...starts), chains, async (start, chain) => {
    const run = () => {
      const x = start();
      return [...chain.reduce((array, operation) => operation(array), x.ref).dataSync(), x.refCount];
    };
    const plain = run();
    await captured(() => expect(run()).toEqual(plain), { bufferBytes: 2 ** 20 });
  });
  await fc.assert(property, { seed: 4, numRuns: 40 });
});

test("recording leaves none of the runtime's buffers allocated", async () => {
  // The back ends count their buffers by reference.
  const [taken, shared, released] = ['malloc', 'incRef', 'decRef'].map((name) => vi.spyOn(jaxBackend(), name));
  onTestFinished(() => void vi.restoreAllMocks());
  const { tensors } = await captured(() => {
    const x = np.array([1, 2, 3, 4]).reshape([2, 2]);
    grad((w) => np.tanh(np.matmul(w.transpose(), np.eye(2))).sum())(x).dispose();
  });
  expect(tensors.length).toBeGreaterThan(20);
  expect(released.mock.calls.length).toBe(taken.mock.calls.length + shared.mock.calls.length);
});

describe('tasks', () => {
  test('an eager operation has its inputs, parameters and outputs', async () => {
    const { tensors, tasks } = await captured(() =>
      np
        .array([
          [1, 2],
          [3, 4],
        ])
        .transpose()
        .greater(2)
        .dispose(),
    );
    expect(tensors.map((t) => [t.name, t.dtype, ...t.read()])).toEqual([
      ['transpose:0', 'float32', 1, 2, 3, 4],
      ['transpose', 'float32', 1, 3, 2, 4],
      ['compare:0', 'float32', 2],
      ['compare:1', 'float32', 1, 3, 2, 4],
      ['compare', 'bool', 0, 1, 0, 1],
    ]);
    expect(tasks[0].details).toEqual({ op: 'transpose', scalars: { perm: [1, 0] } });
  });

  test('jit has its constants, inputs and outputs, and a library function is no step', async () => {
    const bias = np.array([10, 20]);
    const shift = jit(function shift(x) {
      return x.add(bias.ref);
    });
    const dump = await captured(() => np.tanh(shift(shift(np.array([1, 2])))).dispose());
    expect(outline(dump)).toEqual(['jit(shift) 0 shift -', 'jit(shift) 1 shift -', 'eager 0 tanh -']);
    expect(['shift/jit:const0', 'shift/jit:0', 'shift/jit'].map((name) => dump.values(name)[0])).toEqual([
      [10, 20],
      [1, 2],
      [11, 22],
    ]);
  });

  test('grad is a step with a forward and a backward pass, in which check finds a NaN', async () => {
    const dump = await captured(() =>
      grad((x) =>
        np
          .sqrt(x)
          .mul(np.array([0, 1]))
          .sum(),
      )(np.array([0, 4]))
        .neg()
        .dispose(),
    );
    expect(outline(dump)).toEqual(expect.arrayContaining(['grad 0 sqrt forward', 'grad 0 sqrt backward']));
    expect(outline(dump).at(-1)).toBe('eager 0 neg -');
    expect(checkDump(dump.path).nanOrigin).toMatchObject({
      kind: 'born',
      tensor: { name: 'sqrt/grad/mul' },
      task: { phase: 'backward' },
    });
  });

  test('what runs between vjp and its backward pass belongs to neither', async () => {
    const dump = await captured(() => {
      const [y, backward] = vjp(np.exp, [np.array([1, 2])]);
      np.log(backward(y.neg())[0]).dispose();
    });
    expect(outline(dump)).toEqual(['grad 0 exp forward', 'eager 0 neg -', 'grad 0 exp backward', 'eager 0 log -']);
  });

  test('a step that is passed over keeps the count, even when it compiles a function', async () => {
    const triple = jit((x) => x.mul(3));
    const gradient = grad((x) => np.sin(triple(x)).sum());
    const dump = await captured(() => [1, 2, 3].map((x) => gradient(np.array([x, 0])).dispose()), { steps: '2' });
    expect(dump.steps).toEqual(['grad 2']);
    expect(dump.values('sin:0')).toEqual([[9, 0]]);
  });

  test('a differentiated function that throws leaves no step open', async () => {
    const dump = await captured(async () => {
      expect(() => grad((x) => x.add(np.ones([3])))(np.ones([2]))).toThrow(/broadcast/i);
      np.ones([1]).neg().dispose();
    });
    expect(dump.errors).toEqual([expect.stringMatching(/broadcast/i)]);
    expect(outline(dump).at(-1)).toBe('eager 0 neg -');
  });

  test('each call of it is a step, and one that catches the error of an inner one goes on', async () => {
    const refuse = grad((x) => assert.fail(`${np.sin(x).shape}`));
    const dump = await captured(() => {
      for (let i = 0; i < 2; i++) expect(() => refuse(np.ones([2]))).toThrow('2');
      grad((x) => {
        expect(() => refuse(np.ones([2]))).toThrow('2');
        return x.mul(np.exp(np.ones([2]))).sum();
      })(np.ones([2])).dispose();
    });
    expect(dump.steps).toEqual(['grad 0', 'grad 1', 'grad 2']);
    expect(outline(dump)).toEqual(expect.arrayContaining(['grad 2 exp forward', 'grad 2 mul backward']));
  });

  test("check says that it has not seen inside a compiled function of the program's", async () => {
    const headline = async (f) =>
      checkDump((await captured(() => f(np.array([1, -1])).dispose())).path).findings[0].text;
    expect(await headline(jit((x) => np.sqrt(x).greater(0)))).toMatch(/^No NaN.*Not all was looked at: .*compiled/);
    expect(await headline(np.tanh)).toBe('No NaN or Inf in 2 tensors');
  });

  test('a lazy array too large to read is counted', async () => {
    const { skipped } = await captured(() =>
      np
        .zeros([2 ** 15, 2 ** 15])
        .transpose()
        .dispose(),
    );
    expect(skipped.map(({ reason }) => reason)).toContain('they are jax-js arrays of more than 2^28 elements');
  });
});

describe('record', () => {
  test('takes an array and does not consume it', () => {
    const array = np.array([[1, 2, 3]], { dtype: np.int32 }).transpose();
    expect(readBack(array)).toMatchObject({ dtype: 'int32', shape: [3, 1], stats: { max: 3 } });
    expect(array.refCount).toBe(1);
    expect(readBack(np.zeros([0, 2])).shape).toEqual([0, 2]);
  });

  test('refuses a consumed array', () => {
    const array = np.array([1, 2]);
    array.neg().dispose();
    expect(() => readBack(array)).toThrow(coded('DISPOSED'));
  });

  test('takes a value inside grad, and says that one inside jit or vmap has none', () => {
    const seen = [];
    const look = (x) => {
      seen.push(...readBack(x).read());
      return x.sum();
    };
    grad(look)(np.array([1, 2])).dispose();
    expect(seen).toEqual([1, 2]);
    for (const transform of [jit, vmap]) expect(() => transform(look)(np.ones([2]))).toThrow(coded('ARGUMENT'));
  });
});
