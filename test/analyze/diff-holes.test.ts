import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { diffDumps, exportDump } from '../../lib/index.js';
import { filesBelow } from '../support/dump.js';
import { cli, ROOT } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { fileOf } from './runs.js';

const KEEP = { keepLastBytes: 100_000 };

/** Names recur within a step, and no two tensors are alike, so a pair that is off by one occurrence differs. */
const training =
  ({ steps = 12, perStep = 21, wrongAt = -1, nanAt = -1, extra = false } = {}) =>
  (dump) => {
    for (let i = 0; i < steps * perStep; i++) {
      const values = new Float32Array(400 + (i % 5)).fill(i === wrongAt ? -1 : i + 1);
      if (i === nanAt) values[0] = Number.NaN;
      dump.record(['MatMul', 'Add', 'MatMul'][i % 3], values);
      if (extra && i % 7 === 0) dump.record('debug', f32(i));
      if ((i + 1) % perStep === 0) dump.nextStep();
    }
  };

describe.each(['name', 'order'])('paired by %s', (match) => {
  test.each([
    ['in the middle of a step', {}],
    ['with the first NaN kept from before', { nanAt: 30 }],
    ['with no steps at all', { steps: 1, perStep: 252 }],
  ])('what survives an eviction %s agrees with the whole run', (_, shape) => {
    const [kept, whole] = [recordRun(training(shape), KEEP), recordRun(training(shape))];
    for (const [report, side] of [
      [diffDumps(kept, whole, { match }), 'a'],
      [diffDumps(whole, kept, { match }), 'b'],
    ]) {
      const { overwritten } = report[side];
      expect(overwritten).toBeGreaterThan(100);
      expect(report).toMatchObject({ ok: true, compared: 252 - overwritten, onlyInA: [], onlyInB: [] });
      expect(report.findings[0]).toMatchObject({
        severity: 'warning',
        text: expect.stringContaining(`in ${side.toUpperCase()}, ${overwritten} tensors were evicted`),
      });
    }
  });

  test('a fault among the survivors is still found', () => {
    const report = diffDumps(recordRun(training({ wrongAt: 240 }), KEEP), recordRun(training()), { match });
    expect(report).toMatchObject({ different: 1, firstDivergence: { b: { position: 240 } } });
    expect(report.findings[0].caveats[0]).toContain('may have parted earlier');
  });

  test('no mixture of holes makes two equal runs differ', () => {
    const hole = fc.constantFrom('none', 'evicted', 'full', 'dropped', 'damaged');
    const property = fc.property(hole, hole, fc.constantFrom(5, 21, 252), fc.nat(200), (holeA, holeB, perStep, at) => {
      const program = training({ steps: Math.floor(252 / perStep), perStep });
      const [a, b] = [holeA, holeB].map((kind, side) => holed(kind, program, at + 9 * side));
      expect(diffDumps(a, b, { match }).different).toBe(0);
    });
    fc.assert(property, { seed: 3, numRuns: 20 });
  });
});

function holed(kind, program, at) {
  if (kind === 'evicted') return recordRun(program, { keepLastBytes: 100_000 + 500 * at });
  if (kind === 'full') return recordRun(program, { maxBytes: 300_000 });
  if (kind === 'dropped') {
    // One that is larger than the buffer is always dropped.
    let count = 0;
    const dropping = (dump) => ({
      record: (name, values) => dump.record(name, count++ === at ? new Float32Array(2 ** 19) : values),
      nextStep: () => dump.nextStep(),
    });
    return recordRun((dump) => program(dropping(dump)), { onFull: 'drop', bufferBytes: 2 ** 20 });
  }
  const run = recordRun(program);
  for (const path of kind === 'damaged' ? filesBelow(run) : []) {
    if (path.endsWith('.index')) writeFileSync(path, '');
    if (path.endsWith('.segment')) writeFileSync(path, readFileSync(path).fill(7, 1800 * at, 1800 * at + 4000));
  }
  return run;
}

test.each(['dropped', 'damaged'])('the tensors after one that is %s are compared with their own partners', (kind) => {
  const report = diffDumps(holed(kind, training(), 22), recordRun(training({ wrongAt: 32 })));
  expect(report).toMatchObject({ different: 1, firstDivergence: { b: { position: 32 } } });
  expect(report.compared).toBeGreaterThan(247);
});

test('a seeded training run under --keep-last agrees with the same run whole', async () => {
  const program = [process.execPath, join(ROOT, 'test', 'runtimes', 'fixtures', 'tfjs-train.cjs'), 'cpu', '0.01'];
  const [kept, whole] = [scratch(), scratch()];
  await Promise.all([
    cli(['run', '--dir', kept, '--keep-last', '300kB', '--', ...program]),
    cli(['run', '--dir', whole, '--', ...program]),
  ]);
  expect(await cli(['diff', kept, whole])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Equal: [\d,]+ pairs agree exactly\. .*in A, [\d,]+ tensors were evicted\.\n/),
  });
});

test('where the runs do not record alike, a step that was cut is left out', () => {
  const whole = diffDumps(recordRun(training({ extra: true }), KEEP), recordRun(training()));
  expect(whole).toMatchObject({ different: 0, onlyInA: ['debug'], onlyInB: [] });
  expect(whole.a.uncertain).toBeGreaterThan(0);
  expect(whole.compared).toBeGreaterThanOrEqual(21);
});

test('steps that the whole run has after the other ended are no part of the eviction', () => {
  const report = diffDumps(recordRun(training(), KEEP), recordRun(training({ steps: 13 })));
  expect(report).toMatchObject({ equal: false, different: 0, b: { unpaired: 21 } });
});

test('a file without steps is not set against whichever step survived', () => {
  const run = recordRun(training({ steps: 252, perStep: 1 }), KEEP);
  const report = diffDumps(run, fileOf({ MatMul: Array(400).fill(1) }));
  expect(report).toMatchObject({ ok: false, compared: 0 });
  expect(report.findings.flatMap(({ caveats }) => caveats).join()).toContain('--step');
  expect(diffDumps(run, fileOf({ Add: Array(400).fill(251) }), { step: 250 })).toMatchObject({ ok: true, compared: 1 });
});

test('an export of what survived does not shift the occurrences either', async () => {
  const out = join(scratch(), 'kept.safetensors');
  await exportDump(recordRun(training(), KEEP), { out });
  const report = diffDumps(recordRun(training()), out);
  expect(report.different).toBe(0);
  expect(report.compared).toBeGreaterThanOrEqual(21);
});

test('nor does a tensor that an adapter skipped on one side', () => {
  const run = (skipped) =>
    recordRun((dump) => [1, 2, 3].map((i) => (i === skipped ? dump.skip('in GPU memory') : dump.record('x', f32(i)))));
  expect(diffDumps(run(2), run(0))).toMatchObject({ equal: false, compared: 1, different: 0 });
  expect(diffDumps(run(2), run(2))).toMatchObject({ equal: true, compared: 2 });
});
