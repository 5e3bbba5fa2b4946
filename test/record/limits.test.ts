import { describe, expect, test } from 'vitest';
import { checkDump, TensorDumpCollector } from '../../lib/index.js';
import { bytesBelow, contents } from '../support/dump.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const numbers = (tensors) => tensors.filter(({ name }) => name === 't').map((tensor) => tensor.read()[0]);
const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

describe('maxBytes', () => {
  test('keeps the start, counts the rest, and still knows which task is open', () => {
    const dump = new TensorDumpCollector({ dir: scratch(), maxBytes: 1e6 });
    const outer = dump.beginTask('ends after the limit');
    const taken = range(0, 500).filter((i) => dump.record('t', new Float32Array(i % 2 ? 1 : 2500).fill(i)));
    outer.end();
    dump.beginTask('begins after the limit');
    expect(dump.finalizeSync()).toMatchObject({
      status: 'complete',
      recorded: taken.length,
      dropped: 500 - taken.length,
    });

    const { tensors, holes, unfinished } = contents(dump.path);
    expect(numbers(tensors)).toEqual(range(0, taken.length));
    expect(holes).toMatchObject([{ count: 500 - taken.length, reason: 'the dump had reached maxBytes' }]);
    expect(unfinished).toMatchObject([{ name: 'begins after the limit' }]);
    expect(bytesBelow(dump.path)).toBeLessThanOrEqual(1e6);
    expect(bytesBelow(dump.path)).toBeGreaterThan(0.98e6);
  });

  test('counts as dropped the skipped tensors that it has no room to mention', () => {
    const dump = new TensorDumpCollector({ dir: scratch(), maxBytes: 50_000 });
    for (let i = 0; i < 1000; i++) dump.skip('they hold strings', 2);
    const { dropped } = dump.finalizeSync();
    expect(checkDump(dump.path).holes).toEqual([
      { cause: 'skipped', reason: 'they hold strings', count: 2000 - dropped },
      { cause: 'dropped', reason: 'the dump had reached maxBytes', count: dropped },
    ]);
  });
});

describe('keepLastBytes', () => {
  test.each([
    [100_000, 250],
    [2e6, 16],
    [2e6, 2500],
    [2e6, 100_000],
  ])('of %i keeps the end of a run of %i-element tensors', (keepLastBytes, length) => {
    const dump = new TensorDumpCollector({ dir: scratch(), keepLastBytes });
    const count = Math.ceil((5 * keepLastBytes) / (4 * length + 400));
    for (const i of range(0, count)) expect(dump.record('t', new Float32Array(length).fill(i))).toBe(true);
    const summary = dump.finalizeSync();

    const { tensors, recorded, overwritten, holes } = contents(dump.path, { verify: true });
    expect(summary).toMatchObject({ status: 'complete', recorded: count, dropped: 0, overwritten });
    expect(recorded).toBe(count);
    expect(numbers(tensors)).toEqual(range(overwritten, count));
    expect(holes).toMatchObject([{ cause: 'overwritten' }]);
    expect(bytesBelow(dump.path)).toBeLessThanOrEqual(keepLastBytes);
    expect(bytesBelow(dump.path)).toBeGreaterThan(keepLastBytes * (keepLastBytes > 1e6 ? 0.8 : 0.3));
  });

  test('is outlived by the first NaN, with its task, and by the open tasks', () => {
    const dump = new TensorDumpCollector({ dir: scratch(), keepLastBytes: 1e6 });
    dump.beginTask('epoch', { inputs: { batch: f32(5) } });
    dump.beginTask('log', { inputs: { x: f32(1, -1) } }).end({ y: f32(0, Number.NaN) });
    for (const i of range(0, 1000))
      dump.beginTask('later').end({ t: new Float32Array(2500).fill(i % 2 ? i : Number.NaN) });
    const summary = dump.finalizeSync();

    const { tensors, overwritten } = contents(dump.path, { verify: true });
    expect(overwritten).toBeGreaterThan(800);
    expect([summary.overwritten, tensors.length]).toEqual([overwritten, 1003 - overwritten]);
    expect(tensors[2].read()).toEqual(f32(0, Number.NaN));
    expect(checkDump(dump.path)).toMatchObject({
      firstNaN: { name: 'y', task: 'log', index: 1 },
      nanOrigin: { kind: 'born' },
      unfinished: [{ name: 'epoch', inputs: [{ name: 'batch' }] }],
    });
  });

  test.each([64_000, 100_000, 200_000, 500_000, 3e6])('of %i always has the newest tensor', (keepLastBytes) => {
    for (const share of [0.05, 0.3, 0.45, 0.6, 0.74]) {
      const dump = new TensorDumpCollector({ dir: scratch(), keepLastBytes });
      for (const i of range(0, 5)) dump.record('t', new Float32Array(Math.floor((share * keepLastBytes) / 4)).fill(i));
      expect(contents(dump.finalizeSync().path, { verify: true }).tensors.at(-1)?.stats.max, `share ${share}`).toBe(4);
    }
  });

  test('keeps the end of a run of more streams than it has room for the state files of', () => {
    const options = { dir: scratch(), runId: 'many', keepLastBytes: 100_000, bufferBytes: 1 };
    for (const i of range(0, 60)) recordRun((dump) => dump.record('t', new Float32Array(250).fill(i)), options);
    expect(numbers(contents(options.dir).tensors).slice(-20)).toEqual(range(40, 60));
  });

  test('keeps the statistics of a tensor that is larger than itself', () => {
    const dump = new TensorDumpCollector({ dir: scratch(), keepLastBytes: 1e6 });
    dump.record('huge', new Float32Array(1e6).fill(3));
    expect(contents(dump.finalizeSync().path).tensors).toMatchObject([{ stored: false, stats: { mean: 3 } }]);
  });
});
