import { readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { cli, node } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { externalWeight, floats, portable } from './hazards.js';
import { chain, graph, int64s, model, op, value, weight } from './models.js';
import { contentsOf, countSessions, ort, record, recordRun, tensor } from './recording.js';

const { InferenceSession } = ort;
const filled = (length, number = 1) => new ort.Tensor(new Float32Array(length).fill(number));

/** v0 = x + 1, v1 = v0 + 1, and so on. */
const additions = (count, from = 'x') =>
  Array.from({ length: count }, (_, i) => op('Add', `${i ? `v${i - 1}` : from} one`, `v${i}`));
const ONE = weight('one', [1], []);

describe('a filter that wants only inputs and outputs', () => {
  test.each([{ include: ['y'] }, { exclude: ['a', 'b'] }, { level: 'marked', mark: ['x', 'y'] }])(
    'replays nothing (%j)',
    async (options) => {
      const sessions = countSessions();
      const { values, tasks, skipped } = await recordRun(chain(), { x: tensor([1, 2]) }, options);
      expect([values.y, tasks.map((task) => task.op), skipped]).toEqual([[[-3, -5]], ['InferenceSession.run'], {}]);
      expect(sessions()).toBe(1);
    },
  );

  test('is not what a model of one node has', async () => {
    const { tasks } = await recordRun(model(graph('x', [op('Neg', 'x', 'y')], 'y')), { x: tensor([1]) });
    expect(tasks.map((task) => task.op)).toEqual(['InferenceSession.run', 'Neg']);
  });
});

describe('large values', () => {
  test('give the same dump in whatever order large and small runs come', async () => {
    const source = model(graph('x', additions(12), 'v11', [ONE]));
    const lengths = fc.array(fc.constantFrom(1, 2 ** 19, 2 ** 20), { minLength: 3, maxLength: 4 });
    const property = fc.asyncProperty(lengths, async (each) => {
      const { tensors, notes } = await record(
        async () => {
          const session = await InferenceSession.create(source);
          for (const length of each) await session.run({ x: filled(length, 0) });
          await session.release();
        },
        { level: 'stats' },
      );
      const expected = each.flatMap((length) => Array.from({ length: 13 }, (_, i) => [[length], i]));
      expect([tensors.map(({ shape, stats }) => [shape, stats.mean]), notes]).toEqual([expected, []]);
    });
    await fc.assert(property, { seed: 15, numRuns: 4 });
  });

  test('leave sessions behind only if they keep coming, and then in place of the others', async () => {
    const sessions = countSessions();
    const { result } = await record(
      async () => {
        const session = await InferenceSession.create(model(graph('x', additions(8), 'v7', [ONE])));
        const open = [];
        for (const length of [2 ** 19, 1, 2 ** 19, 2 ** 19, 1]) {
          await session.run({ x: filled(length) });
          open.push(sessions.open() - 1);
        }
        await session.release();
        return open;
      },
      { level: 'stats' },
    );
    expect(result).toEqual([0, 1, 1, 2, 2]);
  });

  test.runIf(process.platform === 'linux')('that grow out of a few ids are not all in memory at once', async () => {
    // 256 ids become 60 values of 16 MiB.
    const table = weight('table', new Float32Array(2 * 2 ** 14), [2, 2 ** 14]);
    const nodes = [
      op('Cast', 'x', 'id', { to: 7 }),
      op('Expand', 'id count', 'ids'),
      op('Gather', 'table ids', 'embedded'),
      ...additions(60, 'embedded'),
      op('ReduceMax', 'v59', 'y', { keepdims: 0 }),
    ];
    const path = join(scratch(), 'model.onnx');
    writeFileSync(path, model(graph('x', nodes, 'y', [table, ONE, int64s('count', [256])])));
    const program = [join(import.meta.dirname, 'fixtures', 'peak.cjs'), path];
    const dir = scratch();
    const plain = await node(program);
    const recorded = await cli(['run', '--dump-tensor=stats', '--dir', dir, '--', process.execPath, ...program]);
    expect(contentsOf(dir).names).toContain('v59');
    expect(Number(recorded.stdout) - Number(plain.stdout)).toBeLessThan(256);
  });
});

describe('large weights', () => {
  /** y = max(x * w), for a weight of 5 MiB that ends in this number. */
  function wide(last) {
    const w = new Float32Array(5 * 2 ** 18).fill(1).fill(last, -1);
    const nodes = [op('Mul', 'x w', 'a'), op('ReduceMax', 'a', 'y', { keepdims: 0 })];
    return model(graph([value('x', 'float32', [1])], nodes, 'y', [weight('w', w)]));
  }
  const largest = ({ tensors }) => tensors.filter(({ name }) => name === 'a').map(({ stats }) => stats.max);

  test.each([false, true])(
    'outlast the bytes and the file that they came in (as optimized: %s)',
    async (asOptimized) => {
      const [temporary, folder] = [scratch(), scratch()];
      const run = await record(
        async () => {
          vi.stubEnv('TMPDIR', temporary);
          onTestFinished(() => vi.unstubAllEnvs());
          const [bytes, path] = [wide(7), join(folder, 'model.onnx')];
          writeFileSync(path, wide(8));
          const sessions = [await InferenceSession.create(bytes), await InferenceSession.create(path)];
          expect(readdirSync(temporary)).toEqual([]);
          bytes.fill(0);
          writeFileSync(path, 'overwritten');
          for (const session of sessions) await session.run({ x: tensor([2]) }).finally(() => session.release());
        },
        { level: 'stats', asOptimized },
      );
      expect([largest(run), run.notes]).toEqual([[14, 16], []]);
    },
  );

  test('are replayed where no temporary file can be written', async () => {
    const missing = join(scratch(), 'missing');
    const run = await record(
      async () => {
        vi.stubEnv('TMPDIR', missing);
        const session = await InferenceSession.create(wide(7)).finally(() => vi.unstubAllEnvs());
        await session.run({ x: tensor([2]) }).finally(() => session.release());
      },
      { level: 'stats' },
    );
    expect([largest(run), run.notes]).toEqual([[14], []]);
  });

  test('of a file that is too large to copy outlast its replacement by another', async () => {
    const path = join(scratch(), 'model.onnx');
    // A model's doc string, as a field of 64 MiB.
    const ballast = Buffer.concat([Buffer.of(0x32, 0x80, 0x80, 0x80, 0x20), Buffer.alloc(2 ** 26, 'a')]);
    writeFileSync(path, Buffer.concat([wide(7), ballast]));
    const run = await record(
      async () => {
        const session = await InferenceSession.create(path);
        writeFileSync(`${path}.new`, wide(9));
        renameSync(`${path}.new`, path);
        await session.run({ x: tensor([2]) }).finally(() => session.release());
      },
      { level: 'stats' },
    );
    expect([largest(run), run.notes]).toEqual([[14], []]);
  });

  test('are transposed once, and recorded in every step', async () => {
    const table = weight('table', new Float32Array(2 ** 20).fill(3), [2 ** 10, 2 ** 10]);
    const nodes = [op('Neg', 'x', 'a'), op('Transpose', 'table', 'turned'), op('MatMul', 'a turned', 'y')];
    const sessions = countSessions();
    const { result, tensors, disagreements } = await record(
      async () => {
        const session = await InferenceSession.create(model(graph('x', nodes, 'y', [table])));
        for (const number of [1, 2, 3]) await session.run({ x: filled(2 ** 10, number) });
        return [sessions(), sessions.open()];
      },
      { level: 'stats' },
    );
    const means = (wanted) => tensors.filter(({ name }) => name === wanted).map(({ stats }) => stats.mean);
    expect([means('turned'), means('y'), disagreements]).toEqual([[3, 3, 3], [-3072, -6144, -9216], []]);
    expect(result).toEqual([4, 3]);
  });

  test('are recorded if their last value is not finite', async () => {
    const { tensors } = await recordRun(wide(Infinity), { x: tensor([2]) }, { level: 'stats' });
    expect(tensors[1]).toMatchObject({ name: 'w', stats: { posInf: 1 } });
  });

  test('may be given as external data in memory', async () => {
    const source = portable(
      graph('x', [op('Mul', 'x w', 'a'), op('Neg', 'a', 'y')], 'y', [externalWeight('w', 'w.bin')]),
    );
    const session = { externalData: [{ path: 'w.bin', data: floats(2, 3) }] };
    const { values, notes } = await recordRun(source, { x: tensor([5]) }, { session });
    expect([values.a, notes]).toEqual([[[10, 15]], []]);
  });
});
