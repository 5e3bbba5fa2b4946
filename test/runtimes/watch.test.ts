// Level watch on TensorFlow.js and jax-js. The expected answer is that of level full, for the same program.
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { attach, checkDump, withLabel } from '../../lib/index.js';
import { allFinite } from '../../lib/native/kernels.js';
import { cli } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { captured, fixture, load } from './captured.js';

const { tf, perceptron, random, graphOf } = load('./fixtures/tfjs-models.cjs');
const jax = load('@jax-js/jax');
attach('tfjs', tf);
attach('jax', jax);
const { numpy: np, nn, grad, jit, vmap } = jax;

beforeAll(() => tf.ready());

const turn = () => new Promise(setImmediate);

async function at(level: string, program, options = {}) {
  const dump = await captured(program, { level, ...options });
  return { ...dump, report: checkDump(dump.path) };
}

function answerOf({ report: { ok, nanOrigin: origin } }) {
  const taskOf = (task) => task && [task.name, task.op, task.phase, task.model, task.step];
  return {
    ok,
    origin: origin && {
      ...{ kind: origin.kind, cause: origin.cause, name: origin.tensor.name, index: origin.index },
      task: taskOf(origin.task),
      inputs: origin.task?.inputs.map(({ name, value }) => [name, value]),
      fromInf: taskOf(origin.fromInf?.task),
      swallowedBy: origin.swallowedBy?.name,
      source: origin.source,
    },
  };
}

/** Runs a program at both levels, expects one answer, and gives the dump of level watch. */
async function likeFull(program) {
  const [full, watch] = [await at('full', program), await at('watch', program)];
  expect(answerOf(watch)).toEqual(answerOf(full));
  return watch;
}

const LINES = readFileSync(import.meta.filename, 'utf8').split('\n');
/** The text of the line of this file that `check` names. */
const lineOf = ({ report }) => {
  expect(report.nanOrigin.source?.file).toBe(import.meta.filename);
  return LINES[report.nanOrigin.source.line - 1];
};

/** A step of its own around eager operations. */
const asStep = (body) =>
  tf.grad((x) => {
    body();
    return x.sum();
  })(tf.scalar(1));
const mend = (x) => tf.where(tf.isNaN(x), tf.zerosLike(x), x);

test('the scan finds one bad value wherever it lies, and no other', () => {
  for (let size = 1; size < 80; size++) {
    const values = new Float32Array(size + 1).fill(Number.NaN).subarray(1).fill(-3.4028234e38);
    expect(allFinite(values)).toBe(true);
    const missed = [...values.keys()].filter((i) =>
      allFinite(values.with(i, [Number.NaN, Infinity, -Infinity][i % 3])),
    );
    expect(missed).toEqual([]);
  }
});

test('an eager loop that follows a model is not recorded for good after one fault', async () => {
  const program = async () => {
    tf.neg(tf.scalar(1));
    asStep(() => {});
    for (const x of [-1, 1, 1, 1]) {
      tf.sqrt(tf.scalar(x));
      await turn();
    }
  };
  const { tasks } = await at('watch', program);
  expect(tasks).toHaveLength(1);
});

describe('a server of eager operations', () => {
  const ids = Array.from({ length: 40 }, (_, id) => id);
  const inTurns = async (handle) => {
    for (const id of ids) await handle(id).then(turn);
  };
  const handle = (id) =>
    tf
      .sqrt([id % 10 === 7 ? -1 : id])
      .add(1)
      .data();

  test.each([
    ['in turns', () => inTurns(handle)],
    ['with labels', () => Promise.all(ids.map((id) => withLabel(`${id}`, () => handle(id))))],
  ])('has a step for each request that comes %s', async (_, serve) => {
    expect((await at('watch', serve)).report).toMatchObject({ watched: 40, wentWrong: 4, keptSteps: 3 });
  });

  test("counts the turns around a model's step only if they go wrong, unless they go on", async () => {
    const { report } = await at('watch', async () => {
      for (let i = 0; i < 3; i++) {
        asStep(() => {});
        for (const id of [1, 2, i === 1 ? 7 : 3, 4]) await handle(id).then(turn);
      }
    });
    expect(report).toMatchObject({ watched: 4, wentWrong: 1 });
    const afterWarmUp = await at('watch', () => [asStep(() => {}), inTurns(handle)][1]);
    expect(afterWarmUp.report).toMatchObject({ watched: 33, wentWrong: 4 });
  });

  test('keeps the rest of a labelled request that waits, and nothing of the next', async () => {
    const request = async (x) => {
      await tf.sqrt([x]).data();
      await turn();
      tf.abs([x]);
    };
    const { values } = await at('watch', async () => {
      for (const x of [-1, 4]) await withLabel(`${x}`, () => request(x));
    });
    expect(values('Abs:x')).toEqual([[-1]]);
  });

  test('counts the later requests that a spoilt tensor spoils', async () => {
    const { report } = await at('watch', async () => {
      const weight = tf.sqrt([-1]);
      await turn();
      await inTurns((id) => weight.mul(id).data());
    });
    // The first to use it is taken for the handling of that result.
    expect(report).toMatchObject({ watched: 41, wentWrong: 40 });
  });
});

test('results that cannot be read are not called clean', async () => {
  tf.registerBackend('unknown', () => new tf.MathBackendCPU());
  for (const kernel of tf.getKernelsForBackend('cpu')) tf.registerKernel({ ...kernel, backendName: 'unknown' });
  await tf.setBackend('unknown');
  onTestFinished(() => tf.setBackend('cpu'));
  const { report } = await at('watch', () => [-1, -2].map((x) => tf.sqrt(tf.scalar(x))));
  expect(report.findings[0]).toMatchObject({ severity: 'warning', text: expect.stringContaining('were skipped') });
});

describe.each(['cpu', 'wasm'])('TensorFlow.js on %s', (backend) => {
  const train = (rate) => async () => {
    await tf.setBackend(backend);
    const model = perceptron({ optimizer: tf.train.sgd(rate), activation: 'linear' });
    await model.fit(random([32, 4]), random([32, 1], 2), { batchSize: 8, epochs: 10, shuffle: false, verbose: 0 });
  };

  test('healthy training leaves only a count', async () => {
    const { report, tensors, tasks } = await at('watch', train(0.01));
    expect([report.ok, report.watched, report.wentWrong, tensors, tasks]).toEqual([true, 40, 0, [], []]);
  });

  test('training that diverges gets the answer of level full, and its later steps are only counted', async () => {
    const { report, steps } = await likeFull(train(5));
    expect(report.nanOrigin).toMatchObject({ kind: 'born', task: { model: 'perceptron/train' } });
    expect(report.wentWrong).toBeGreaterThanOrEqual(40 - report.firstNaN.step);
    expect(steps.filter((step) => step.startsWith('perceptron')).length).toBeLessThan(20);
  });
});

describe.each([
  ['in a step', asStep],
  ['outside any step', (body) => body()],
])('TensorFlow.js, %s', (_, within) => {
  test.each([
    ['a NaN that a guard discards', () => mend(tf.log([1, -1]).mul(2)).sum()],
    ['missing values that are mended', () => mend(tf.tensor([1, Number.NaN]).add(1))],
    ['an Inf that a guard discards', () => tf.where([true, false], tf.reciprocal([1, 0]), 0)],
    ['a mask that is filled in', () => tf.where([true, false], [1, 2], tf.fill([2], -Infinity)).softmax()],
    ['a mask that is a log', () => tf.log([1, 0]).add([1, 2]).mul(2)],
    ['two finite masks that overflow', () => tf.add([0, -3.4e38], [1, -3.4e38]).softmax()],
    ['a log of zero that is clipped', () => tf.log([0.5, 0]).maximum(-100)],
  ])('%s is healthy, and takes no place from a fault of the same name', async (_, healthy) => {
    const repeat = async () => {
      for (let i = 0; i < 5; i++, await turn()) within(healthy);
    };
    expect(await at('watch', repeat)).toMatchObject({ tensors: [], report: { ok: true, wentWrong: 0 } });
    const { report } = await at('watch', () => repeat().then(() => within(() => tf.log([1, -1]))));
    expect(report).toMatchObject({ wentWrong: 1, nanOrigin: { kind: 'born', task: { op: 'Log' } } });
  });

  test.each([
    ['a NaN that is a result', () => tf.sqrt([1, -1]).add(1)],
    ['one that is swallowed', () => tf.sqrt([1, -1]).argMax()],
    [
      'one after another that is discarded',
      () =>
        mend(tf.log([1, -1]))
          .sub(1)
          .sqrt(),
    ],
    ['one that goes round its guard', () => ((y) => mend(y).add(y))(tf.log([1, -1]))],
    ['one that comes of an overflow', () => ((e) => e.sub(e))(tf.exp([1, 100]).mul(3))],
    ['one that comes of a row that is wholly masked', () => tf.log([0, 0]).add([1, 2]).softmax()],
    ['one that is fed', () => tf.tensor([1, Number.NaN]).square()],
  ])('%s gets the answer of level full', async (_, faulty) => {
    expect((await likeFull(() => within(faulty))).report).toMatchObject({ ok: false, wentWrong: 1 });
  });

  test.each([
    ['an overflow', 'Exp', () => tf.exp([1, 100]).reciprocal()],
    ['a log of zero in a loss', 'Log', () => tf.log([1, 0]).sum()],
  ])('%s is kept', async (_, op, faulty) => {
    const { report } = await at('watch', () => within(faulty));
    expect(report).toMatchObject({ wentWrong: 1, infs: { first: [{ task: { op }, mask: false }] } });
  });

  test('a kernel that throws is kept with its inputs', async () => {
    await tf.setBackend('cpu');
    const { errors, values } = await at('watch', () => expect(() => within(() => tf.gather([1, 2], [5]))).toThrow());
    expect([errors, values('GatherV2:x')]).toEqual([[expect.stringContaining('index value 5')], [[1, 2]]]);
  });
});

describe('TensorFlow.js', () => {
  const rootModel = () =>
    graphOf('root', [
      { name: 'x', op: 'Placeholder', attr: { dtype: { type: 'DT_FLOAT' } } },
      { name: 'shifted', op: 'Neg', input: ['x'] },
      { name: 'y', op: 'Sqrt', input: ['shifted'] },
      { name: 'other', op: 'Abs', input: ['x', '^y'] },
    ]);

  test('any chain of operations gets the verdict of level full', async () => {
    const operations = [
      tf.log,
      tf.sqrt,
      tf.neg,
      mend,
      (x) => x.sub(x),
      (x) => x.mul(1e20),
      (x) => x.greater(0).toFloat(),
    ];
    const chains = fc.array(fc.constantFrom(...operations), { minLength: 1, maxLength: 6 });
    const property = fc.asyncProperty(chains, async (chain) => {
      await likeFull(() => asStep(() => chain.reduce((x, operation) => operation(x), tf.tensor([4, 0, -1]))));
    });
    await fc.assert(property, { seed: 15, numRuns: 25 });
  });

  test.each(['execute', 'executeAsync'])(
    'of many bad requests to %s a few are kept, with their labels, their inputs and the rest of the step',
    async (method) => {
      const model = await rootModel();
      await model[method](tf.tensor([-1]), 'y');
      const request = (i) =>
        withLabel(`request ${i}`, async () => {
          const [y] = await model[method]({ x: tf.tensor([i % 4 === 3 ? i : -1]) }, ['y', 'other']);
          await y.add(1).data();
        });
      const { report, values, tasks } = await at('watch', () =>
        Promise.all(Array.from({ length: 40 }, (_, i) => request(i))),
      );
      expect(report).toMatchObject({
        watched: 40,
        wentWrong: 10,
        nanOrigin: { label: 'request 3', task: { name: 'y' } },
      });
      expect([...new Set(tasks.map(({ label }) => label))]).toEqual(['request 3', 'request 7', 'request 11']);
      expect(lineOf({ report })).toContain('model[method]');
      for (const name of ['x', 'other/Abs']) expect(values(name)).toEqual([[3], [7], [11]]);
    },
  );

  test('a NaN of the eager code that goes on into a model is traced back to it', async () => {
    const model = await rootModel();
    const dump = await likeFull(() => model.execute(tf.log([-1]), 'y'));
    expect(lineOf(dump)).toContain('tf.log([-1])');
  });

  test.each(['execute', 'executeAsync'])('a guard on the result of %s is in time', async (method) => {
    const model = await rootModel();
    const asked = [];
    const program = async () => {
      for (let i = 0; i < 5; i++) await mend(await model[method](tf.tensor([i]), 'y')).data();
      withLabel('unguarded', () => model.execute(tf.tensor([9]), 'y').add(1));
    };
    const { report, values } = await at('watch', program, { when: (_, { input }) => void asked.push(input.data[0]) });
    expect(report).toMatchObject({ watched: 6, wentWrong: 1, unfinished: [], nanOrigin: { label: 'unguarded' } });
    expect([values('input'), asked]).toEqual([[[9]], [0, 1, 2, 3, 4]]);
  });

  test('a NaN that a model is fed is seen though its first kernel swallows it', async () => {
    await tf.setBackend('wasm');
    onTestFinished(() => tf.setBackend('cpu'));
    const model = perceptron({ optimizer: 'sgd', activation: 'relu' });
    const program = () => [1, Number.NaN].map((x) => model.predictOnBatch(tf.tensor([[x, 1, 1, 1]])));
    expect(program()[1].dataSync()).not.toContain(Number.NaN);
    expect((await at('watch', program)).report).toMatchObject({ ok: false, wentWrong: 1 });
    const graph = await graphOf('sign', [
      { name: 'x', op: 'Placeholder', attr: { dtype: { type: 'DT_FLOAT' } } },
      { name: 'y', op: 'Greater', input: ['x', 'x'] },
    ]);
    const { report } = await at('watch', () => graph.execute(tf.tensor([Number.NaN])));
    expect(report.nanOrigin).toMatchObject({ kind: 'fed', task: { name: 'y' } });
  });

  test('a call that throws before any kernel is kept with its inputs', async () => {
    const model = await rootModel();
    const { errors, values } = await at('watch', () => expect(() => model.execute({ z: tf.tensor([7]) })).toThrow());
    expect([errors, values('z')]).toEqual([[expect.stringContaining('not part of graph')], [[7]]]);
  });

  test('when gets the outputs and inputs, and the steps that it asks for are kept with them', async () => {
    const model = await rootModel();
    const when = ({ output }, { input }) => output.data[0] > 2 && input.shape[0] === 1;
    const program = () => [-1, -9, -4].map((x) => model.execute(tf.tensor([x]), 'y'));
    const { report, steps, values } = await at('watch', program, { when });
    expect([report.wentWrong, steps, values('input'), values('output')]).toEqual([1, ['root 1'], [[-9]], [[3]]]);
  });

  test('a backward operation has the line of its own forward one, among others that are alike', async () => {
    const loss = (isSecond) => (x) => {
      if (!isSecond) return tf.sqrt(x).mul(0).sum();
      const second = tf.sqrt(x);
      return second.mul(0).sum();
    };
    const dump = await likeFull(() => [0, 1].map((i) => tf.grad(loss(i === 1))(tf.tensor([1 - i]))));
    expect(dump.report.nanOrigin).toMatchObject({ tensor: { name: 'Sqrt/grad/RealDiv' }, task: { phase: 'backward' } });
    expect(lineOf(dump)).toContain('const second');
  });
});

describe('the backward pass of TensorFlow.js layers', () => {
  class Root extends tf.layers.Layer {
    static className = 'Root';
    call(inputs) {
      const size = tf.abs([inputs].flat()[0]);
      return tf.sqrt(size);
    }
  }
  const dense = (config) => tf.layers.dense({ units: 1, kernelInitializer: 'zeros', ...config });

  test("has the line inside a layer of the user's", async () => {
    const model = tf.sequential({ name: 'net', layers: [dense({ inputShape: [1] }), new Root({}), dense()] });
    const dump = await likeFull(() =>
      tf.variableGrads(
        () => model.apply(tf.ones([1, 1])).sum(),
        model.trainableWeights.map(({ val }) => val),
      ),
    );
    expect(lineOf(dump)).toContain('return tf.sqrt(size)');
  });

  test("has the line of fit, or of a loss of the user's", async () => {
    const train = (loss) => async () => {
      const model = tf.sequential({ name: 'net', layers: [dense({ name: 'only', inputShape: [1] })] });
      model.compile({ optimizer: 'sgd', loss });
      await model.fit(tf.zeros([1, 1]), tf.zeros([1, 1]), { verbose: 0 });
    };
    expect(lineOf(await likeFull(train((_, y) => y.sqrt().mean())))).toContain('await model.fit');
    const cancelled = (_, y) => y.sqrt().mul(0).mean();
    expect(lineOf(await likeFull(train(cancelled)))).toContain('const cancelled');
  });

  test('has the line that applied a built-in layer', async () => {
    const [before, layer] = [dense(), dense()];
    for (const it of [before, layer]) it.build([1, 1]);
    const loss = (x) => {
      const hidden = before.apply(x);
      const zero = layer.apply(hidden);
      return zero.sqrt().sum();
    };
    const dump = await likeFull(() => tf.grad(loss)(tf.ones([1, 1])));
    expect(lineOf(dump)).toContain('const zero');
  });
});

describe('jax-js', () => {
  const array = (...values) => np.array(values);

  function loss(x) {
    const scaled = nn.gelu(x);
    const root = np.sqrt(scaled);
    return root.mul(array(1, 0)).sum();
  }

  test.each([
    ['as it is', loss, -1, 'sqrt'],
    ['under jit', jit(loss), -1, 'loss/sqrt'],
    ['under jit within jit', jit((x) => jit(loss)(x)), -1, 'closure/loss/sqrt'],
    ['under vmap of jit', vmap(jit(loss)), -1, 'loss/sqrt'],
    ['under grad', grad(loss), 0, 'sqrt/grad/mul'],
    ['under jit of grad', jit(grad(loss)), 0, 'closure/sqrt/grad/mul'],
    ['under grad of jit', grad(jit(loss)), 0, 'loss/sqrt/grad/mul'],
  ])('a function %s has its NaN named, with its line', async (_, f, bad, name) => {
    const dump = await likeFull(() => [1, 2, bad].map((x) => f(array(1, x)).dispose()));
    expect(dump.report.nanOrigin).toMatchObject({ kind: 'born', tensor: { name } });
    expect(dump.report.nanOrigin.task.phase === 'backward').toBe(bad === 0);
    expect(lineOf(dump)).toContain('const root');
  });

  test.each([
    ['made', () => np.log(array(1, -1))],
    ['fed', () => array(1, Number.NaN)],
  ])('a NaN that is %s is followed through views', async (_, make) => {
    const { report } = await likeFull(() => np.broadcastTo(make(), [3, 2]).transpose().sum().dispose());
    expect(report.ok).toBe(false);
  });

  test('inside jit, a NaN that a guard discards is not taken for the origin', async () => {
    const f = jit((x) => np.sqrt(np.nanToNum(np.log(x)).sub(1)).sum());
    const { report } = await likeFull(() => f(array(1, -1)).dispose());
    expect(report).toMatchObject({ nanOrigin: { task: { op: 'sqrt' } }, discarded: { count: 1 } });
    expect(report.findings[0].caveats.join()).not.toContain('cannot tell');
  });

  test("a library's compiled function has the line of each call, and not that of its first", async () => {
    const first = jit((x) => np.arcsinh(np.arccosh(x)).sum());
    const second = jit((x) => np.arccosh(x).sum());
    const program = () => {
      grad(first)(array(2, 3)).dispose();
      grad(second)(array(2, 0)).dispose();
    };
    expect(lineOf(await likeFull(program))).toMatch(/second/);
  });

  const attend = (x) =>
    nn
      .softmax(np.where(array(true, false), x, -Infinity).mul(2))
      .mul(array(1, 2))
      .sum();

  test.each([
    ['a guard', (x) => np.nanToNum(np.log(x))],
    ['a guard inside jit', (x) => jit((y) => np.where(np.isnan(y.ref), 0, y))(np.log(x))],
    ['a mask that jit puts out', jit((x) => np.where(x.ref.greater(0), x, -Infinity))],
    ['the gradient of masked attention', grad(attend)],
    ['the same under jit', jit(grad(attend))],
    ['a vjp that never goes backward', (x) => jax.vjp(np.exp, [x])[0]],
  ])('%s leaves nothing', async (_, f) => {
    const { report, tensors } = await at('watch', async () => {
      for (let i = 0; i < 3; i++, await turn()) f(array(1, -1)).dispose();
    });
    expect([report.wentWrong, report.unfinished, tensors]).toEqual([0, [], []]);
  });

  test('a function under grad that throws has gone wrong', async () => {
    const refuse = (x) => {
      throw new Error(`no ${x.neg().shape}`);
    };
    const { report, values } = await at('watch', () => expect(() => grad(refuse)(array(1, 2))).toThrow('no 2'));
    expect([report.wentWrong, report.failed.count, values('input')]).toEqual([1, 1, [[1, 2]]]);
  });

  test('a compiled function that is always bad keeps a few steps of each origin inside it', async () => {
    const f = jit((x, y) => np.log(x).add(np.sqrt(y)));
    const { report, outputs } = await at('watch', () => {
      for (let i = 0; i < 200; i++) f(array(1, i < 100 ? -1 : 1), array(1, i < 100 ? 1 : -1)).dispose();
    });
    const kept = (name) => outputs.filter((tensor) => tensor.name === name && tensor.stats.nan > 0).length;
    expect([report.watched, report.wentWrong, kept('closure/log'), kept('closure/sqrt')]).toEqual([200, 200, 3, 3]);
  });

  test('a replay that does not give the fault is not shown', async () => {
    // On cpu a compiled function computes in float64, where only the last product overflows.
    const f = jit((x) => x.mul(1e30).mul(1e-30).mul(array(1, 1e30)));
    const { tasks, notes } = await at('watch', () => f(np.array([1e20, 2e20], { device: 'cpu' })).dispose());
    expect(tasks.filter(({ details }) => details.op === 'mul')).toEqual([]);
    expect(notes).toEqual([expect.stringContaining('could not show where inside closure')]);
  });
});

test.each([
  ['tfjs', 'minimize'],
  ['jax', 'jit(closure)'],
])('a %s program that is killed in a step leaves its inputs', async (runtime, name) => {
  const dir = scratch();
  await cli(['run', '--dump-tensor=watch', '--dir', dir, '--', process.execPath, fixture('killed.cjs'), runtime]);
  expect(checkDump(dir)).toMatchObject({
    status: 'killed',
    unfinished: [{ name, step: 2, inputs: [{ name: 'input', tensor: { shape: [3] } }] }],
  });
});
