import { symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { diffDumps, openDump } from '../../lib/index.js';
import { DumpSnapshot } from '../../lib/viewer/snapshot.js';
import { saved } from '../support/files.js';
import { cli } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { fileOf, named, runOf } from './runs.js';

const headlineOf = (...args) => diffDumps(...args).findings[0].text;

describe("a reference's tensor with no partner", () => {
  const byTasks = (outputs) => recordRun((dump) => dump.beginTask('model', { inputs: { input: f32(1) } }).end(outputs));

  test.each([
    ['values', () => named({ input: 1, output: 9 })],
    ['a task', () => byTasks({ output: f32(9) })],
    ['two steps', () => runOf([['input', 1], null, ['output', 9]])],
  ])('is a finding if the output of %s was not compared', (_, run) => {
    const reference = fileOf({ input: 1, logits: 2 });
    for (const report of [diffDumps(run(), reference), diffDumps(reference, run())]) {
      expect(report).toMatchObject({ equal: false, ok: false, compared: 1 });
      expect(report.findings).toContainEqual(
        expect.objectContaining({ severity: 'error', caveats: [expect.stringContaining('not compared: output')] }),
      );
    }
  });

  test('is a finding if only one of two outputs was', () => {
    const run = byTasks({ scores: f32(9), boxes: f32(3) });
    expect(diffDumps(run, fileOf({ boxes: 3, confidence: 2 })).ok).toBe(false);
    expect(diffDumps(run, fileOf({ boxes: 3, scores: 9, hidden: 2 })).ok).toBe(true);
  });

  test('is a finding if a filter may have left the output out', () => {
    const program = (dump) => ['hidden', 'logits'].map((name) => dump.record(name, f32(1)));
    const run = recordRun(program, { exclude: 'logits' });
    expect(diffDumps(run, fileOf({ hidden: 1, logits: 2 })).ok).toBe(false);
    expect(diffDumps(run, fileOf({ hidden: 1 })).ok).toBe(true);
  });

  test('is otherwise only told of', () => {
    const report = diffDumps(named({ input: 1, output: 9 }), fileOf({ output: 9, hidden: 2 }));
    expect(report.ok).toBe(true);
    expect(report.findings[0].text).toBe(
      'Equal: 1 pair agrees exactly. Not all was looked at: in both, 1 tensor has no partner',
    );
  });
});

describe('the headline', () => {
  const steps = (options?) => runOf([['x', 1], ['y', 1], null, ['x', 2], ['y', 2], null], options);

  test.each([
    [{ every: 2 }, {}, 'in both, steps were filtered by every 2'],
    [{ exclude: 'y' }, {}, 'in both, names were filtered by exclude y'],
    [{ level: 'stats' }, {}, '4 pairs have only statistics'],
    [{}, { step: 1 }, 'in both, 2 of 4 tensors were selected'],
  ])('of runs with %j, compared with %j, says "%s"', (recording, selection, limit) => {
    expect(diffDumps(steps(recording), steps(recording), selection).findings[0]).toMatchObject({
      severity: 'warning',
      text: expect.stringMatching(new RegExp(`^Equal: .*\\. Not all was looked at: ${limit}$`)),
    });
  });

  test('has no limits if all was looked at', () => {
    expect(diffDumps(steps(), steps()).findings).toMatchObject([
      { severity: 'fine', text: 'Equal: 4 pairs agree exactly' },
    ]);
  });

  test('has them after a divergence too', () => {
    const skipping = recordRun((dump) => {
      dump.record('x', f32(2));
      dump.skip('a string', 3);
    });
    expect(headlineOf(skipping, named({ x: 1 }))).toBe(
      'First divergence: x at step 0. Not all was looked at: in A, 3 tensors were skipped',
    );
  });

  test('says that nothing was compared, which does not pass', () => {
    expect(diffDumps(steps(), steps(), { name: 'z' })).toMatchObject({ ok: false, equal: false });
    expect(headlineOf(named({}), steps())).toMatch(/^Nothing was compared\. .*in A, nothing was recorded/);
  });

  test.each([named, fileOf])('says that both sides are NaN, in %o', (side) => {
    expect(headlineOf(side({ y: Number.NaN }), side({ y: Number.NaN }))).toContain('it is all NaN on both sides');
    const [a, b] = [1, 2].map(() => side({ x: 0, y: Number.NaN }));
    expect(diffDumps(a, b)).toMatchObject({ nanPairs: 1, findings: [{ severity: 'warning' }, { topic: 'nan' }] });
  });
});

test('the command and the viewer say the same', async () => {
  const paths = [named({ x: 1, y: 2 }, { exclude: 'y' }), fileOf({ x: 1, z: 2 })];
  const names = saved('names.json', '{"why": "z"}');
  const { findings } = diffDumps(...paths, { names });
  const { code, stdout } = await cli(['diff', ...paths, '--names', names]);
  using a = openDump(paths[0]);
  using b = openDump(paths[1]);
  const { statements } = new DumpSnapshot({ a, b, comparison: { names }, transcribe: () => [] }).overview;
  expect([code, findings.length]).toEqual([1, 3]);
  for (const [i, { text, severity }] of findings.entries()) {
    expect(stdout).toContain(text);
    expect(statements[i]).toMatchObject({ text, severity });
  }
});

describe('one run on both sides', () => {
  test('a folder of runs given twice stands for its newest and the one before', async () => {
    const dir = scratch();
    const [, earlier, newest] = [1, 2, 3].map((x) => named({ x }, { dir }));
    for (const again of [dir, `${dir}/`])
      expect(diffDumps(dir, again)).toMatchObject({ ok: false, a: { path: newest }, b: { path: earlier } });
    expect(await cli(['diff', dir, dir])).toMatchObject({ code: 1, stderr: expect.stringContaining(earlier) });
    const report = join(scratch(), 'report.html');
    expect((await cli(['view', dir, dir, '--html', report])).stderr).toContain(`the run before it, ${earlier}`);
  });

  test('a folder of one run given twice is compared with itself, and the command says so', async () => {
    const dir = dirname(named({ x: 1 }));
    expect(await cli(['diff', dir, dir])).toMatchObject({ code: 0, stderr: expect.stringContaining('the same run') });
  });

  test('is refused under two spellings', async () => {
    const run = named({ x: 1 });
    const link = join(scratch(), 'latest');
    symlinkSync(run, link);
    using one = openDump(run);
    using other = openDump(run);
    const dir = dirname(run);
    for (const sides of [
      [dir, `${dir}/`],
      [dir, run],
      [run, dir],
      [run, link],
      [run, `${run}/`],
      [one, other],
      [one, run],
    ])
      expect(() => diffDumps(...sides)).toThrow('A and B are the same run');
    expect((await cli(['view', dir, run, '--html', join(scratch(), 'report.html')])).code).toBe(2);
    expect((await cli(['diff', run, '--step-a', '0', '--step-b', '0'])).code).toBe(2);
  });

  test('is allowed to compare two of its steps', () => {
    const run = runOf([['x', 1], null, ['x', 1]]);
    expect(diffDumps(dirname(run), run, { stepA: 1, stepB: 0 })).toMatchObject({ ok: true, compared: 1 });
  });
});
