import { expect, test } from 'vitest';
import { checkDump, currentCollector, withTensorDump } from '../../lib/index.js';
import { bytesBelow, contents, seeded } from '../support/dump.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const rows = (path) => contents(path).tensors.map((t) => [t.task, t.role, t.name, t.partial, ...t.read()]);

test('inputs are recorded when a task begins and outputs when it ends, so an in-out argument is both', () => {
  const path = recordRun((dump) => {
    const x = f32(1);
    const task = dump.beginTask('scale', { inputs: { x }, scalars: { alpha: 0.5, limit: -Infinity, seed: 7n } });
    x[0] = 2;
    task.end({ x });
    task.end({ x });
    task.fail(new Error('too late'));
  });
  expect(rows(path)).toEqual([
    ['scale', 'input', 'x', false, 1],
    ['scale', 'output', 'x', false, 2],
  ]);
  const { events, unfinished } = contents(path);
  expect(events[0]).toMatchObject({ details: { scalars: { alpha: 0.5, limit: '-Infinity', seed: '7' } } });
  expect(events.at(-1)).toMatchObject({ kind: 'end', error: null });
  expect(unfinished).toEqual([]);
});

test('the buffers that a task fills are partial if it fails or stays open, and whole if it ends', () => {
  const memory = f32(0, 0, 0);
  const path = recordRun((dump) => {
    const [ends, fails] = ['ends', 'fails', 'stays'].map((name, i) =>
      dump.beginTask(name, { outputs: { out: { data: memory.subarray(i, i + 1), shape: [1] } } }),
    );
    memory.set([1, 2, 3]);
    ends.end();
    fails.fail(new Error('boom'));
  });
  expect(rows(path)).toEqual([
    ['ends', 'output', 'out', false, 1],
    ['fails', 'output', 'out', true, 2],
    ['stays', 'output', 'out', true, 3],
  ]);
  expect(contents(path).events).toContainEqual(expect.objectContaining({ kind: 'end', error: 'boom' }));
  expect(contents(path).unfinished).toMatchObject([{ name: 'stays' }]);
});

test('a packed output is unpacked when the task ends, not when it begins', () => {
  const path = recordRun((dump) => {
    const data = new Uint8Array(2);
    const task = dump.beginTask('quantize', { outputs: { q: { data, dtype: 'uint4', shape: [4] } } });
    data.set([0x21, 0x43]);
    task.end();
  });
  expect(rows(path)).toEqual([['quantize', 'output', 'q', false, 1, 2, 3, 4]]);
});

test('an output buffer that was donated is counted as skipped, never recorded as zeros', () => {
  const path = recordRun((dump) => {
    const out = f32(1, 2);
    dump.beginTask('task', { outputs: { out } });
    structuredClone(out.buffer, { transfer: [out.buffer] });
  });
  expect(contents(path)).toMatchObject({ tensors: [], holes: [{ cause: 'skipped', count: 1 }] });
});

test('however many tasks are open, each that ends has its buffer, and the newest that do not have theirs', () => {
  const outputs = { out: f32(1) };
  const path = recordRun((dump) => {
    const tasks = Array.from({ length: 1030 }, (_, i) => dump.beginTask(`t${i}`, { outputs }));
    outputs.out[0] = 7;
    tasks[0].end();
    tasks[1].fail(new Error('late'));
  });
  const { tensors, holes } = contents(path);
  const firsts = tensors.slice(0, 3).map((tensor) => [tensor.task, tensor.partial, ...tensor.read()]);
  expect(firsts).toEqual([
    ['t0', false, 7],
    ['t1', true, 7],
    ['t6', true, 7],
  ]);
  expect([tensors.length, holes, checkDump(path).notes]).toEqual([1026, [], [expect.stringContaining('over 1024')]]);
});

test('a task with one bad argument records nothing', () => {
  const path = recordRun((dump) => {
    expect(() => dump.beginTask('t', { inputs: { good: f32(1), bad: { data: f32(1), shape: [2] } } })).toThrow(/"bad"/);
    expect(() => dump.beginTask('t', { scalars: { text: 'x'.repeat(20_000) } })).toThrow(/16384 bytes/);
    expect(() => dump.beginTask('t', { inputs: f32(1) as never })).toThrow(/object of named tensors/);
  });
  expect(contents(path)).toMatchObject({ events: [], unfinished: [] });
});

test('more open tasks than the state has slots for are all listed, with their whole names', () => {
  const names = Array.from({ length: 300 }, (_, i) => `${'long '.repeat(40)}${i}`);
  const path = recordRun((dump) => names.map((name) => dump.beginTask(name)));
  expect(contents(path).unfinished.map(({ name }) => name)).toEqual(names);
});

test.each([{}, { keepLastBytes: 2e6 }])(
  'values that repeat are stored once, and each reads as it was: %j',
  (options) => {
    const random = seeded(3);
    const buffers = [0, 1, 2].map((i) => new Float32Array(1000 + 900 * i));
    const expected: Float32Array[] = [];
    const path = recordRun((dump) => {
      for (let i = 0; i < 3000; i++) {
        const x = buffers[Math.floor(random() * 3)];
        if (random() < 0.1) x[Math.floor(random() * x.length)] = i;
        dump.beginTask('use', { inputs: { x } }).end();
        expected.push(x.slice());
      }
    }, options);
    const { tensors, holes, overwritten } = contents(path, { verify: true });
    expect(holes.filter(({ cause }) => cause !== 'overwritten')).toEqual([]);
    expect(tensors.length + overwritten).toBe(3000);
    for (const [i, tensor] of tensors
      .filter(({ stored }) => stored)
      .reverse()
      .entries()) {
      expect(Buffer.compare(Buffer.from(tensor.read().buffer), Buffer.from(expected[2999 - i].buffer))).toBe(0);
      expect(tensor.stats.max).toBe(Math.max(...expected[2999 - i]));
    }
    expect(bytesBelow(path)).toBeLessThan(expected.reduce((sum, x) => sum + x.byteLength, 0) / 4);
  },
);

test('withTensorDump gives concurrent bodies their own collectors, and finalizes on every way out', async () => {
  const run = (name, ending) => {
    const dir = scratch();
    const result = withTensorDump({ dir, bufferBytes: 1 }, async () => {
      await new Promise((resolve) => setImmediate(resolve));
      currentCollector().record(name, f32(1));
      return ending();
    });
    return { dir, result };
  };
  const good = run('good', () => 42);
  const bad = run('bad', () => Promise.reject(new Error('boom')));
  await Promise.all([expect(good.result).resolves.toBe(42), expect(bad.result).rejects.toThrow('boom')]);
  expect(contents(good.dir)).toMatchObject({ status: 'complete', tensors: [{ name: 'good' }] });
  expect(contents(bad.dir)).toMatchObject({ status: 'aborted', reason: 'boom', tensors: [{ name: 'bad' }] });
  expect(currentCollector().record('outside', f32(1))).toBe(false);
});

test.each([
  [{ reads: 'abc' }, /reads of task "t": expected an array of names, received 'abc'/],
  [{ reads: [1] }, /reads of task/],
  [{ op: 5 }, /op of task "t": expected a string, received 5/],
  [{ phase: 'back' }, /phase of task "t": expected forward or backward/],
  [{ input: { x: f32(1) } }, /option of beginTask: expected one of inputs, .*received 'input'/],
  [null, /options of beginTask: expected an object/],
])('the options %j are refused, and nothing is recorded', (options, message) => {
  const path = recordRun((dump) => {
    expect(() => dump.beginTask('t', options)).toThrow(message);
    expect(() => dump.record('t', f32(1), { marked: true })).toThrow(/expected one of mark, received 'marked'/);
  });
  expect(contents(path).events).toEqual([]);
});
