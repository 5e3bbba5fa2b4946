import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import v8 from 'node:v8';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { NumberColumn } from '../../lib/analyze/diff/pair/column.js';
import { diffDumps, openDump, TensorDumpCollector } from '../../lib/index.js';
import { npy, saved } from '../support/files.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { fileOf, job, named, runOf } from './runs.js';

describe('pairing', () => {
  test('goes by name, step and occurrence, whatever the order', () => {
    const a = runOf([['x', 1], ['x', 2], ['y', 3], null, ['x', 4], ['x', 5]]);
    const b = runOf([['y', 3], ['x', 1], ['x', 2], ['x', 9], null, ['x', 4], ['x', 6]]);
    expect(diffDumps(a, b)).toMatchObject({
      equal: false,
      compared: 5,
      different: 1,
      onlyInA: [],
      onlyInB: ['x'],
      firstDivergence: { name: 'x', step: 1, maxAbs: 1, cosine: 1, a: { position: 4 }, b: { position: 5 } },
    });
  });

  test('agrees with a plain count of keys on any two runs', () => {
    const records = fc.array(fc.constantFrom('a', 'b', 'c', null), { maxLength: 60 });
    const keysOf = (names) => {
      const seen = new Map();
      let step = 0;
      return names.map((name) => {
        if (name === null) step++;
        seen.set(name + step, (seen.get(name + step) ?? 0) + 1);
        return name && [name, step * 100 + seen.get(name + step)];
      });
    };
    const property = fc.property(records, records, (namesA, namesB) => {
      const [a, b] = [keysOf(namesA), keysOf(namesB)];
      const shared = a.filter((key) => key && b.some((other) => String(other) === String(key)));
      const report = diffDumps(runOf(a), runOf(b), { atol: 0 });
      expect(report).toMatchObject({ different: 0, b: { unpaired: b.filter(Boolean).length - shared.length } });
      expect(report.pairs.map(({ name }) => name)).toEqual(shared.map(([name]) => name));
    });
    fc.assert(property, { seed: 1, numRuns: 15 });
  });

  test('copes with orders that are many batches apart', () => {
    const order = Array.from({ length: 10_000 }, (_, i) => [`t${i}`, i]);
    const report = diffDumps(runOf(order), runOf(order.toReversed()), { atol: 0 });
    expect(report).toMatchObject({ equal: true, compared: order.length });
  });

  test('by order ignores names', () => {
    const [a, b] = [named({ x: 1, y: 2 }), named({ p: 1, q: 3, r: 4 })];
    expect(diffDumps(a, b)).toMatchObject({ equal: false, compared: 0, firstDivergence: null, onlyInA: ['x', 'y'] });
    expect(diffDumps(a, b, { match: 'order' })).toMatchObject({
      firstDivergence: { name: 'y', b: { name: 'q' } },
      onlyInB: ['r'],
    });
  });

  test('of nothing with nothing is not equal', () => {
    expect(diffDumps(named({}), named({}))).toMatchObject({
      equal: false,
      notes: ['A has no tensors.', 'B has no tensors.'],
    });
  });

  test('keeps models apart, and finds the partner of one that has another name', () => {
    const models = (steps) =>
      recordRun((dump) => {
        for (const [model, name, value] of steps) {
          const step = dump.beginStep(model);
          step.record(name, f32(value));
          step.end();
        }
      });
    const a = models([
      ['encoder', 'x', 1],
      ['head', 'z', 3],
      ['decoder', 'x', 2],
    ]);
    const b = models([
      ['decoder-int8', 'x', 2],
      ['encoder', 'x', 1],
      ['head2', 'z', 3],
    ]);
    const report = diffDumps(a, b);
    expect(report).toMatchObject({ equal: true, compared: 3 });
    expect(report.notes).toContain('The model "decoder" in A was paired with "decoder-int8" in B.');
  });
});

test('tasks of one name in two models each have their own op', () => {
  const run = () =>
    recordRun((dump) => {
      for (const op of ['Reshape', 'MatMul']) {
        const step = dump.beginStep(`model of ${op}`);
        step.beginTask('node_0', { op }).end({ y: f32(1) });
        step.end();
      }
    });
  expect(diffDumps(run(), run()).pairs.map(({ op }) => op)).toEqual(['Reshape', 'MatMul']);
});

describe('a run against a file', () => {
  const run = () => runOf([['z', 1], ['extra', 0], ['a', 2], null, ['z', 3], ['a', 4]]);

  test('may leave tensors without a partner, unlike two runs or two files', () => {
    expect(diffDumps(run(), fileOf({ a: 2, other: 0 }))).toMatchObject({
      equal: true,
      compared: 1,
      onlyInB: ['other'],
    });
    expect(diffDumps(fileOf({ a: 2 }), fileOf({ a: 2, other: 0 })).equal).toBe(false);
    expect(diffDumps(named({ a: 2 }), named({ a: 2, other: 0 })).equal).toBe(false);
  });

  test('takes the step that is asked for', () => {
    expect(diffDumps(run(), fileOf({ a: 4, z: 3 }), { step: 1 })).toMatchObject({ equal: true, compared: 2 });
  });

  test("goes in the run's order, whichever side it is", () => {
    expect(diffDumps(fileOf({ a: 9, z: 9 }), run()).firstDivergence).toMatchObject({
      name: 'z',
      step: 0,
      worst: { a: 9, b: 1 },
    });
  });

  test('reads a large tensor that is stored in another order', () => {
    const [rows, columns] = [1100, 701];
    const data = Float32Array.from({ length: rows * columns }, (_, i) => (i < 700_000 ? 1 : 100) * Math.sin(i));
    const transposed = data.map((_, i) => data[(i % rows) * columns + Math.floor(i / rows)]);
    data[600_000] += 1;
    const a = recordRun((dump) => dump.record('w', { data, shape: [rows, columns] }));
    const report = diffDumps(a, saved('w.npy', npy('<f4', [rows, columns], transposed, true)));
    expect(report.firstDivergence).toMatchObject({ differing: 1, worst: { index: 600_000 } });
  });
});

describe('ranks and steps', () => {
  const steps =
    (...values) =>
    (dump) => {
      for (const value of values) {
        dump.record('w', f32(value));
        dump.nextStep();
      }
    };

  test('pair with their like, and the first divergence is the earliest by step', () => {
    const a = job([steps(1, 2, 3), steps(4, 5, 6)]);
    const b = job([steps(4, 0, 6), steps(1, 2, 0)], (i) => 1 - i);
    expect(diffDumps(a, b)).toMatchObject({ compared: 6, different: 2, firstDivergence: { step: 1, a: { rank: 1 } } });
  });

  test('of one run can be set against each other', () => {
    const dump = openDump(job([steps(1, 1, 3), steps(1, 1, 4)]));
    expect(diffDumps(dump, dump, { rankA: 1, rankB: 0 })).toMatchObject({
      compared: 3,
      firstDivergence: { step: 2, worst: { a: 4, b: 3 } },
    });
    expect(diffDumps(dump, dump, { stepA: 0, stepB: 1 })).toMatchObject({ equal: true, compared: 2 });
    expect(diffDumps(dump, dump, { rankA: 0, rankB: 7 }).notes).toEqual(['B has no rank 7, only 0, 1.']);
    dump.close();
  });
});

describe('without values', () => {
  const stats = (...values) => recordRun((dump) => dump.record('x', f32(...values)), { level: 'stats' });

  test('statistics are compared, and the report says so', () => {
    const full = recordRun((dump) => dump.record('x', f32(1, 2.000001, 4)));
    expect(diffDumps(stats(1, 2, 4), full)).toMatchObject({
      equal: true,
      byStatistics: 1,
      pairs: [{ by: 'statistics' }],
    });
  });

  test.each([
    [[1, 2, 5], { name: 'max', a: 5, b: 4 }],
    [[1, 3, 4], { name: 'mean' }],
    [[1, NaN, 4], { name: 'nan', a: 1, b: 0 }],
  ])('%j differs from 1, 2, 4 in %j', (values, statistic) => {
    expect(diffDumps(stats(...values), stats(1, 2, 4)).firstDivergence).toMatchObject({ statistic, cosine: null });
  });
});

describe('the error jump', () => {
  const byInputs = ([x, h, y, z]) =>
    recordRun((dump) => {
      dump.beginTask('first', { inputs: { x: f32(x) } }).end({ h: f32(h) });
      dump.beginTask('second', { inputs: { h: f32(h) }, op: 'Gelu' }).end({ y: f32(y) });
      dump.beginTask('third', { inputs: { y: f32(y) } }).end({ z: f32(z) });
    });
  const byReads = ([x, h, y, z]) =>
    recordRun((dump) => {
      dump.record('x', f32(x));
      dump.beginTask('first', { reads: ['x'] }).end({ h: f32(h) });
      dump.beginTask('second', { reads: ['h', 'weight'], op: 'Gelu' }).end({ y: f32(y) });
      dump.beginTask('third', { reads: ['y'] }).end({ z: f32(z) });
    });

  describe.each([byInputs, byReads])('%o', (run) => {
    const jumpOf = (values) => diffDumps(run(values), run([1, 1, 1, 1]), { atol: 0.01 }).errorJump;

    test('is the first operation whose inputs agree and whose output does not', () => {
      expect(jumpOf([1, 1 + 2 ** -20, 2, 100])).toMatchObject({
        task: 'second',
        op: 'Gelu',
        inputs: [{ name: 'h', error: expect.closeTo(2 ** -20, 10) }],
        output: { name: 'y', error: 0.5 },
      });
    });

    test('is none if the error came with the input, or crept up', () => {
      expect(jumpOf([2, 2, 200, 200])).toBeNull();
      expect(jumpOf([1.004, 1.008, 1.016, 1.03])).toBeNull();
    });
  });
});

describe('no operation is blamed', () => {
  const ramp = (factor) => Float32Array.from({ length: 64 }, (_, i) => factor * (i + 0.5));
  const step = (op, x, y, options?) =>
    recordRun((dump) => dump.beginTask('step', { op, inputs: { x, w: f32(1) } }).end({ y }), options);
  const jumpOf = (op, y, options?) =>
    diffDumps(step(op, ramp(1 + 1e-6), y, options), step(op, ramp(1), ramp(1), options)).errorJump;

  test('for a few steps of a quantizer, but for many', () => {
    const flipped = ramp(1).fill(7, 6, 7);
    expect(jumpOf('Round', flipped)).toBeNull();
    expect(jumpOf('MatMul', flipped)).toMatchObject({ task: 'step' });
    expect(jumpOf('Round', ramp(2))).toMatchObject({ task: 'step' });
  });

  test('if a filter left out one of its inputs', () => {
    expect(jumpOf('MatMul', ramp(2), { exclude: 'x' })).toBeNull();
  });

  test('for bringing back an error that had shrunk', () => {
    const run = (errors) =>
      recordRun((dump) => {
        dump.record('t0', ramp(1 + errors[0]));
        for (const i of [1, 2])
          dump.beginTask(`op${i}`, { reads: [`t${i - 1}`] }).end({ [`t${i}`]: ramp(1 + errors[i]) });
      });
    const jump = (errors) => diffDumps(run(errors), run([0, 0, 0]), { rtol: 0.01 }).errorJump;
    expect(jump([0.009, 1e-6, 0.015])).toBeNull();
    expect(jump([1e-6, 1e-6, 0.015])).toMatchObject({ task: 'op2' });
  });
});

describe('a run that is not whole', () => {
  const numbered = (options?) =>
    recordRun((dump) => {
      for (let i = 0; i < 40; i++) dump.record(`t${i}`, new Float32Array(2 ** 15).fill(i));
    }, options);

  test('has damaged values counted as damage, and not as a difference', () => {
    const [a, b] = [numbered(), numbered()];
    const files = readdirSync(b, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    for (const path of files.map((entry) => join(entry.parentPath ?? entry.path, entry.name))) {
      const bytes = readFileSync(path);
      const at = bytes.indexOf(Buffer.from(new Float32Array(64).fill(7).buffer));
      if (at >= 0) writeFileSync(path, bytes.fill(1, at + 100, at + 104));
    }
    expect(diffDumps(a, b)).toMatchObject({
      equal: false,
      compared: 39,
      different: 0,
      a: { damaged: 0 },
      b: { damaged: 1 },
    });
  });

  test('is not equal even to itself if it dropped tensors', () => {
    const run = numbered({ maxBytes: 2 ** 21 });
    const report = diffDumps(run, run);
    expect(report).toMatchObject({ equal: false, different: 0 });
    expect(report.a.dropped).toBe(40 - report.compared);
  });

  test('is compared as far as it has come', () => {
    const dump = new TensorDumpCollector({ dir: scratch(), bufferBytes: 2 ** 20 });
    dump.record('x', f32(1));
    const report = diffDumps(dump.path, named({ x: 1 }));
    dump.finalizeSync();
    expect(report).toMatchObject({ equal: true, ok: false, a: { status: 'running' } });
  });
});

test('past maxPairs the worst of each stretch is kept, and onPair still sees all', () => {
  const values = Array.from({ length: 19 }, (_, i) => [`t${i}`, 1]);
  const changed = values.map(([name], i) => [name, { 2: 2, 5: 3, 9: 1.00001, 18: 2 }[i] ?? 1]);
  const seen: number[] = [];
  const report = diffDumps(runOf(changed), runOf(values), { maxPairs: 3, onPair: ({ order }) => seen.push(order) });
  expect(report).toMatchObject({ pairsPerEntry: 8, firstDivergence: { order: 2 }, largestError: { order: 5 } });
  expect(report.pairs.map(({ order }) => order)).toEqual([5, 9, 18]);
  expect(seen).toEqual([...values.keys()]);
});

test.each([
  [['a', 'b', { match: 'shape' }], 'ERR_TENSORDUMP_OPTION'],
  [['a', 'b', { rankA: -1 }], 'ERR_TENSORDUMP_OPTION'],
  [['a', 'b', { match: 'order', names: {} }], 'ERR_TENSORDUMP_OPTION'],
  [['a', 'b', { names: 'no-such-file.csv' }], 'ERR_TENSORDUMP_NOT_FOUND'],
  [[1, 2], 'ERR_TENSORDUMP_ARGUMENT'],
])('the call %j is refused', (args, code) => {
  expect(() => diffDumps(...args)).toThrow(expect.objectContaining({ code }));
});

test('a column gives back any number that it was given, and 0 elsewhere', () => {
  const number = fc.oneof(fc.integer({ min: -200, max: 200 }), fc.maxSafeInteger(), fc.integer(), fc.double());
  const property = fc.property(fc.array(fc.tuple(fc.nat(5000), number)), (writes) => {
    const column = new NumberColumn();
    for (const [at, value] of writes) column.set(at, value);
    for (const [at, value] of new Map([[5001, 0], ...writes])) expect(column.get(at) + 0).toBe(value + 0);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test('a heap that is nearly full ends the comparison with an error that says what to do', () => {
  const [a, b] = [1, 2].map(() => runOf(Array(20_000).fill(['x', 1])));
  const heap = v8.getHeapStatistics();
  using _ = vi.spyOn(v8, 'getHeapStatistics').mockReturnValue({ ...heap, used_heap_size: 0.9 * heap.heap_size_limit });
  expect(() => diffDumps(a, b)).toThrow(/too many tensors to compare in memory. Raise --max-old-space-size/);
});

test('names of any kind stay distinct, and are reported as they are', () => {
  const names = ['a/b', 'a_b', 'A_B', '层1', '😀', 'n'.repeat(1000), ...Array.from({ length: 600 }, (_, i) => `t${i}`)];
  const report = diffDumps(runOf(names.map((name) => [name, 1])), named({ t7: 1 }));
  expect(report.onlyInA).toEqual(names.filter((name) => name !== 't7'));
});
