import { appendFileSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { scratch } from '../../support/scratch.js';
import { floats, scaled, writeFiles } from './hazards.js';
import { chain, float, graph, model, op, T, weight } from './models.js';
import { countSessions, OCR, ort, record, recordRun, saved, tensor, warnings } from './recording.js';

const { InferenceSession } = ort;
const x = tensor([1, 2]);
const madeBeforeAttaching = await InferenceSession.create(chain());

const CLASSIFIER = join(OCR, 'ch_ppocr_mobile_v2.0_cls_infer.onnx');
const image = tensor(
  Array.from({ length: 3 * 48 * 192 }, (_, i) => Math.sin(i)),
  [1, 3, 48, 192],
);
const classified = await (await InferenceSession.create(CLASSIFIER)).run({ x: image });

const noise = () =>
  model(graph('x', [op('RandomUniformLike', 'x', 'r', { seed: float(7) }), op('Neg', 'r', 'y')], 'y'));
async function draws() {
  const session = await InferenceSession.create(noise());
  return [await session.run({ x }), await session.run({ x })].map(({ y }) => Array.from(y.data));
}
const drawn = await draws();

describe('the program is not disturbed', () => {
  test.each([false, true])('the classifier gives the same bits (as optimized: %s)', async (asOptimized) => {
    const { result, tensors, tasks, notes, disagreements } = await recordRun(CLASSIFIER, { x: image }, { asOptimized });
    const [[name, { data }]] = Object.entries(classified);
    expect(result[name].data).toEqual(data);
    expect(tensors.at(-1)).toMatchObject({ name, data });
    expect([notes, disagreements]).toEqual([[], []]);
    // Optimization folds each of the 35 into the convolution before it.
    expect(tasks.filter(({ op }) => op === 'BatchNormalization').length).toBe(asOptimized ? 0 : 35);
    if (!asOptimized) expect(tensors.length).toBe(222);
  });

  test('a random graph draws what it would have, and the dump says when the replay drew otherwise', async () => {
    const { result, disagreements, values } = await record(draws, { steps: '1' });
    expect(result).toEqual(drawn);
    expect(disagreements).toMatchObject([{ outputs: ['y'], cause: 'random' }]);
    expect([values['y (replayed)'], values.y]).toEqual([[drawn[0]], [drawn[1]]]);
  });

  test('runs settle in their order, each before the next callback, sampled or not', async () => {
    const { result, values } = await record(
      async () => {
        const session = await InferenceSession.create(chain());
        const order = [];
        const all = [0, 1, 2, 3].flatMap((i) => [
          session.run({ x: tensor([i]) }).then(() => order.push(`run ${i}`)),
          new Promise((resolve) => setImmediate(() => resolve(order.push(`after ${i}`)))),
        ]);
        await Promise.all(all);
        return order;
      },
      { every: 2 },
    );
    expect(result).toEqual([0, 1, 2, 3].flatMap((i) => [`run ${i}`, `after ${i}`]));
    expect(values.a).toEqual([[0], [4]]);
  });

  test('a feed may be its own output, and be disposed at once', async () => {
    const { values, notes } = await record(async () => {
      const session = await InferenceSession.create(chain());
      const state = tensor([1, 2]);
      await session.run({ x: state }, { y: state });
      state.data.fill(9);
      state.dispose();
    });
    expect(values).toEqual({ x: [[1, 2]], a: [[2, 4]], b: [[3, 5]], y: [[-3, -5]] });
    expect(notes).toEqual([]);
  });

  test('a feed that changes between the call and the run is named as a cause of the disagreement', async () => {
    const { disagreements } = await record(async () => {
      const [session, reused] = [await InferenceSession.create(chain()), tensor([1, 2])];
      const running = session.run({ x: reused });
      reused.data.fill(9);
      await running;
    });
    expect(disagreements).toMatchObject([{ cause: 'feed' }]);
  });

  test('its buffers stay its own', async () => {
    const big = tensor(Array(2 ** 16).fill(1));
    const { result } = await recordRun(chain(), { x: big });
    expect([big.data.length, result.y.data.length]).toEqual([2 ** 16, 2 ** 16]);
  });

  test('wrong calls get the errors of the runtime, and leave no task open', async () => {
    const warned = warnings();
    const disposed = tensor([1]);
    disposed.dispose();
    const { unfinished } = await record(async () => {
      await expect(InferenceSession.create('/no/such/model.onnx')).rejects.toThrow("File doesn't exist");
      await expect(InferenceSession.create(7)).rejects.toThrow("must be 'path' or 'buffer'");
      const session = await InferenceSession.create(chain());
      await expect(session.run(null)).rejects.toThrow("'feeds' must be an object");
      await expect(session.run({})).rejects.toThrow("input 'x' is missing");
      await expect(session.run({ x: disposed })).rejects.toThrow();
      await session.run({ x });
      await session.release();
      await expect(session.run({ x })).rejects.toThrow('disposed');
    });
    expect([unfinished, warned()]).toEqual([[], []]);
  });

  test.each([false, true])('its options write their files once (as optimized: %s)', async (asOptimized) => {
    const folder = scratch();
    const optimizedModelFilePath = join(folder, 'optimized.onnx');
    const { names } = await record(
      async () => {
        const options = { enableProfiling: true, profileFilePrefix: join(folder, 'profile'), optimizedModelFilePath };
        const session = await InferenceSession.create(chain(), { ...options, logSeverityLevel: 4 });
        for (const file of readdirSync(folder)) rmSync(join(folder, file));
        await session.run({ x });
      },
      { asOptimized },
    );
    expect(names).toContain('a');
    expect(readdirSync(folder)).toEqual([]);
  });

  test('a collector that throws costs it nothing', async () => {
    const warned = warnings();
    const { result } = await record(async (collector) => {
      vi.spyOn(collector, 'beginStep').mockImplementation(() => {
        throw new Error('broken');
      });
      return (await InferenceSession.create(chain())).run({ x });
    });
    expect(Array.from(result.y.data)).toEqual([-3, -5]);
    expect(warned()).toEqual(['tensordump: an ONNX run could not be recorded: broken']);
  });
});

describe('sources', () => {
  test('bytes may be overwritten, and a file removed, once the session is made', async () => {
    const { values } = await record(async () => {
      const bytes = chain();
      const padded = new Uint8Array([0, 0, 0, ...bytes, 0]);
      const path = saved(bytes, 'model.onnx');
      const sessions = [
        await InferenceSession.create(Buffer.from(bytes.buffer)),
        await InferenceSession.create(padded.buffer, 3, bytes.length),
        await InferenceSession.create(path),
      ];
      bytes.fill(0);
      padded.fill(0);
      rmSync(path);
      for (const session of sessions) await session.run({ x });
    });
    expect(values.a).toEqual(Array(3).fill([2, 4]));
  });

  test('a large file is read when it is needed, unless it has changed by then', async () => {
    const warned = warnings();
    const ballast = weight('ballast', new Uint8Array(65 * 2 ** 20), undefined, 'uint8');
    const path = saved(model(graph('x', [op('Neg', 'x', 'a'), op('Neg', 'a', 'y')], 'y', [ballast])), 'large.onnx');
    const { names } = await record(async () => {
      const options = { logSeverityLevel: 4 };
      const sessions = [await InferenceSession.create(path, options), await InferenceSession.create(path, options)];
      await sessions[0].run({ x });
      appendFileSync(path, 'more');
      for (const session of sessions) await session.run({ x });
    });
    expect(names).toEqual(['x', 'a', 'y', 'x', 'a', 'y', 'x', 'y']);
    expect(warned()).toEqual([expect.stringContaining('large.onnx changed after it was loaded')]);
  });

  test.each([
    ['before the first run', 0],
    ['between runs', 1],
  ])('external data that is written to %s is not replayed', async (_, runsBefore) => {
    const warned = warnings();
    const folder = scratch();
    writeFiles(folder, { [`after-${runsBefore}.onnx`]: scaled(), 'weights.bin': floats(2, 3) });
    const { values, skipped, disagreements, tasks } = await record(async () => {
      const session = await InferenceSession.create(join(folder, `after-${runsBefore}.onnx`));
      if (runsBefore > 0) await session.run({ x });
      writeFiles(folder, { 'weights.bin': floats(5, 7, 0) });
      await session.run({ x });
    });
    expect([values.a, values.y.length, disagreements]).toEqual([runsBefore ? [[2, 6]] : undefined, runsBefore + 1, []]);
    expect(Object.values(skipped)).toEqual([1]);
    expect(warned()).toEqual([expect.stringContaining('weights.bin changed after it was loaded')]);
    // `replay` must not take the new file for the recorded one.
    expect(tasks[0].session !== undefined).toBe(runsBefore > 0);
  });

  test('a run with LoRA adapters is not replayed without them', async () => {
    warnings();
    const { values, skipped, tasks } = await record(async () => {
      const session = await InferenceSession.create(saved(chain(), 'adapted.onnx'));
      await session.run({ x }, { activeLoraAdapters: [{}] });
      await session.run({ x }, ['y'], { activeLoraAdapters: [] });
    });
    expect([values.a.length, values.y.length]).toEqual([1, 2]);
    expect(Object.entries(skipped)).toEqual([[expect.stringContaining('LoRA'), 1]]);
    expect(tasks.flatMap(({ session }) => (session ? [session.omitted] : []))).toEqual([['activeLoraAdapters'], []]);
  });

  test('a model in .ort format gives its inputs and outputs, and says so', async () => {
    const path = join(scratch(), 'model.ort');
    await InferenceSession.create(chain(), { optimizedModelFilePath: path, graphOptimizationLevel: 'basic' });
    expect(readFileSync(path).toString('latin1', 4, 8)).toBe('ORTM');
    const { values, skipped } = await recordRun(path, { x });
    expect(values).toEqual({ x: [[1, 2]], y: [[-3, -5]] });
    expect(Object.keys(skipped)).toEqual([expect.stringContaining('.ort format')]);
  });

  test('so does a session that is older than the adapter', async () => {
    const warned = warnings();
    const { names } = await record(() => madeBeforeAttaching.run({ x }));
    expect(names).toEqual(['x', 'y']);
    expect(warned()).toEqual([expect.stringContaining('before the adapter is attached')]);
  });
});

describe('model names', () => {
  const other = () => model(graph('x', [op('Cast', 'x', 'z', { to: T.float32 })], 'z'));
  async function stepsOf(...sources) {
    const { tensors } = await record(async () => {
      for (const source of sources) await (await InferenceSession.create(source)).run({ x });
    });
    return tensors.filter(({ role }) => role === 'input').map(({ model, step }) => `${model} ${step}`);
  }

  test('do not depend on the folder, the weights or the order of loading', async () => {
    const [first, second] = await stepsOf(saved(chain(), 'a', 'model.onnx'), saved(other(), 'b', 'model.onnx'));
    expect(first).toMatch(/^model@[0-9a-f]{4} 0$/);
    expect(second).not.toBe(first);
    expect(await stepsOf(saved(other(), 'c', 'model.onnx'), saved(chain(3), 'd', 'model.onnx'))).toEqual([
      second,
      first,
    ]);
  });

  test('differ for lookalikes, while two sessions of one model count their steps together', async () => {
    const steps = await stepsOf(chain(2), chain(3), chain(2));
    expect(steps.map((step) => step.slice('model@0000'.length))).toEqual([' 0', '#2 0', ' 1']);
  });
});

test('release frees the sessions of the replay, which no unsampled step has made', async () => {
  const sessions = countSessions();
  await record(
    async () => {
      const session = await InferenceSession.create(chain());
      const counts = [];
      for (let i = 0; i < 3; i++) counts.push(await session.run({ x }).then(sessions));
      expect(counts).toEqual([1, 2, 2]);
      await session.release();
    },
    { steps: '1-2' },
  );
  expect(sessions.open()).toBe(0);
});
