import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { diffDumps, exportDump, openDump } from '../../lib/index.js';
import { cli, node } from '../support/process.js';
import { f32 } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { fileOf, job } from './runs.js';

async function workers(...seeds: string[]) {
  const dir = scratch();
  const { stdout } = await node([join(import.meta.dirname, 'fixtures', 'workers.cjs'), dir, ...seeds]);
  return { path: join(dir, 'server'), pids: JSON.parse(stdout) };
}

test('of two cluster workers, the one with the NaN is named and can be selected', async () => {
  const [a, b] = await Promise.all([workers('1', '2!'), workers('2', '1')]);
  const [healthy, faulty] = a.pids;

  const report = diffDumps(a.path, b.path);
  expect(report).toMatchObject({ compared: 20, different: 1, errorJump: { task: 'double' } });
  expect(report.findings[0]).toMatchObject({
    text: `First divergence: y from double at step 3 in process ${faulty} against process ${b.pids[0]}`,
    process: { pid: faulty, thread: 0 },
  });
  expect(diffDumps(a.path, b.path, { pid: healthy })).toMatchObject({ ok: true, compared: 10, b: { notChosen: 10 } });
  expect(diffDumps(a.path, b.path, { pidA: healthy, pidB: b.pids[0] }).firstDivergence.name).toBe('x');
  expect(diffDumps(a.path, b.path, { pidA: 1 }).notes[0]).toContain('A has no process 1');

  const out = join(scratch(), 'one.npz');
  const [any, chosen, listed, exported, within] = await Promise.all([
    cli(['show', a.path, 'y', '--step', '3']),
    cli(['show', a.path, 'y', '--step', '3', '--pid', `${faulty}`]),
    cli(['ls', a.path, '--pid', `${faulty}`, '--thread', '0', '--name', 'y']),
    cli(['export', a.path, '--pid', `${faulty}`, '--out', out]),
    cli(['diff', a.path, '--pid-a', `${faulty}`, '--pid-b', `${healthy}`]),
  ]);
  expect(any.stderr).toMatch(/y is also in process \d+; --pid picks another/);
  expect(chosen).toMatchObject({ stderr: '', stdout: expect.stringContaining(`process ${faulty}`) });
  expect(chosen.stdout).toContain('[nan nan]');
  expect(listed.stdout.match(/^ *\w+/gm).map((cell) => cell.trim())).toEqual(['pid', ...Array(5).fill(`${faulty}`)]);
  expect(exported.stdout).toContain('10 tensors exported');
  expect(within).toMatchObject({ code: 1, stdout: expect.stringContaining(`${faulty} against process ${healthy}`) });
  using dump = openDump(a.path);
  expect([...dump.tensors({ thread: 1 })]).toEqual([]);
});

/** Streams of one rank. All begin alike, so that only their later steps tell them apart. */
const pool = (seeds: number[], wrong = -1) =>
  job(
    seeds.map((seed) => (dump) => {
      for (const value of [0, 0, seed, seed === wrong ? -seed : seed]) {
        dump.record('y', f32(value));
        dump.nextStep();
      }
    }),
    () => 0,
  );

test.each(['name', 'order'])('processes are never crossed when paired by %s, in whatever order they began', (match) => {
  const seeds = [1, 2, 3, 4];
  const order = fc.shuffledSubarray(seeds, { minLength: seeds.length });
  const property = fc.property(order, fc.constantFrom(-1, 2), (shuffled, wrong) => {
    const report = diffDumps(pool(shuffled, wrong), pool(seeds), { match });
    expect(report).toMatchObject({ compared: 16, different: wrong < 0 ? 0 : 1 });
  });
  fc.assert(property, { seed: 1, numRuns: 5 });
});

test('a process that the other run lacks is left without partners', () => {
  expect(diffDumps(pool([1, 2, 3]), pool([3, 1]))).toMatchObject({ equal: false, different: 0, a: { unpaired: 4 } });
});

test('a name that one process holds pairs wherever it is', () => {
  const record =
    (...names) =>
    (dump) =>
      names.map((name) => dump.record(name, f32(1)));
  expect(
    diffDumps(
      job([record('x', 'y')]),
      job([record('x'), record('y')], () => 0),
    ),
  ).toMatchObject({ ok: true, compared: 2 });
});

test('a file stands for one process, so a healthy one does not pass for all', () => {
  const report = diffDumps(pool([1, 2]), fileOf({ y: 2 }), { step: 2 });
  expect(report).toMatchObject({ ok: false, different: 0 });
  expect(report.findings).toContainEqual(expect.objectContaining({ topic: 'processes', severity: 'error' }));
});

test('a file stands for one rank, and the first line names the others', () => {
  const ranks = job([1, 2, 3].map((value) => (dump) => dump.record('y', f32(value))));
  const { ok, findings } = diffDumps(ranks, fileOf({ y: 1 }));
  expect([ok, findings[0].severity]).toEqual([true, 'warning']);
  expect(findings[0].text).toMatch(/^Equal: 1 pair .* in A, ranks 1, 2 were not compared/);
  expect(diffDumps(fileOf({ y: 1 }), ranks).findings[0].text).toContain('in B, ranks 1, 2 were not compared');
  const chosen = diffDumps(ranks, fileOf({ y: 3 }), { rank: 2 });
  expect(chosen.findings[0].text).toMatch(/^Equal: 1 pair .* 1 of 3 tensors were selected$/);
});

test('an export keeps its processes apart', async () => {
  const out = join(scratch(), 'pool.safetensors');
  await exportDump(pool([3, 1, 2]), { out });
  expect(diffDumps(pool([1, 2, 3]), out)).toMatchObject({ ok: true, compared: 12 });
  expect(diffDumps(pool([1, 2, 3], 2), out).different).toBe(1);
});

test('two exports are paired by their tensors, as their runs are', async () => {
  const [a, b] = ['a.npz', 'b.npz'].map((name) => join(scratch(), name));
  await exportDump(pool([3, 1, 2]), { out: a });
  await exportDump(pool([1, 2, 3]), { out: b });
  expect(diffDumps(a, b)).toMatchObject({ ok: true, compared: 12 });
  expect(diffDumps(pool([2]), a)).toMatchObject({ compared: 4, different: 0 });
});

test('two steps of one run are compared within each process', () => {
  const swapping = job(
    [
      [1, 2],
      [2, 1],
    ].map((values) => (dump) => values.map((value) => dump.record('y', f32(value)) && dump.nextStep())),
    () => 0,
  );
  expect(diffDumps(swapping, swapping, { stepA: 0, stepB: 1 }).different).toBe(2);
});
