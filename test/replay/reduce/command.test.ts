import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { checkDump, diffDumps } from '../../../lib/index.js';
import { noise, padPool } from '../../runtimes/onnx/faults.js';
import { externalWeight, floats } from '../../runtimes/onnx/hazards.js';
import { chain, graph, model, op, weight } from '../../runtimes/onnx/models.js';
import { recordRun, tensor } from '../../runtimes/onnx/recording.js';
import { cli } from '../../support/process.js';
import { recordRun as recordOwn } from '../../support/record.js';
import { scratch } from '../../support/scratch.js';
import { recorded, savedModel, x } from '../project.js';
import { dumpOf, reduced, repro } from './reduced.js';

/** y = -sqrt(2x) */
const root = (last = 'Sqrt') =>
  model(graph('x', [op('Mul', 'x two', 'a'), op(last, 'a', 'b'), op('Neg', 'b', 'y')], 'y', [weight('two', [2], [])]));
const NEGATIVE = { x: tensor([-1]) };

test('inner values that the dump lacks are computed again, and the temporary files go', async () => {
  const dump = await dumpOf(root(), NEGATIVE, { include: ['x', 'y'] });
  const env = { TMPDIR: scratch() };
  const result = await reduced(dump, [], { env });
  expect(result).toMatchObject({ ops: ['Sqrt'], inputs: { a: [-2] } });
  expect(result.stderr).toContain('running the step again');
  expect(readdirSync(env.TMPDIR).filter((name) => name.startsWith('tensordump'))).toEqual([]);
});

test('--label and --step choose among the steps of level watch', async () => {
  const steps = [x(1), { ...x(-1), label: 'first' }, { ...x(4), label: 'second' }, { ...x(-3), label: 'second' }];
  const dump = await recorded(savedModel(root()), steps, { flags: ['--dump-tensor=watch'] });
  expect((await reduced(dump, ['--label', 'second'])).inputs).toEqual({ a: [-6] });
  expect(await reduced(dump, ['--step', '0'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('has no step 0'),
  });
});

test('external data is copied in, in subgraphs too, and functions that are not called go', async () => {
  const opsetImport = [{ version: 21n }, { domain: 'own', version: 1n }];
  const branch = graph('', [op('Mul', 'v inner', 'm'), op('Sqrt', 'm', 'z')], 'z', [
    externalWeight('inner', 'weights.bin'),
  ]);
  const choice = op('If', 'yes', 'r', { then_branch: branch, else_branch: branch });
  const fn = (name, input, node) => ({ name, domain: 'own', input, output: ['r'], node, opsetImport });
  const functions = [fn('Root', ['v', 'yes', 'w'], [choice]), fn('Other', ['v'], [op('Neg', 'v', 'r')])];
  const nodes = [op('Other', 'x', 'a'), op('Root', 'a yes w', 'y')].map((node) => ({ ...node, domain: 'own' }));
  const weights = [weight('yes', Uint8Array.of(1), [], 'bool'), externalWeight('w', 'weights.bin')];
  const folder = scratch();
  writeFileSync(join(folder, 'weights.bin'), floats(3, 5));
  const path = savedModel(model(graph('x', nodes, 'y', weights), { opsetImport, functions }), folder);
  const result = await reduced((await recordRun(path, { x: tensor([-3, 1]) })).path);
  expect(result).toMatchObject({ ops: ['Root'], functions: ['Root'], outputs: { y: [3, NaN] } });
  expect(readdirSync(result.out).sort()).toEqual(['model.onnx', 'repro.cjs', 'test_data_set_0']);
});

test('names stay text in the script and on the terminal', async () => {
  const nasty = `"'\`\${process.exit(7)}*/\n\u001b[2J\u2028\\`;
  const nodes = [op('Neg', 'x', [nasty]), { ...op('Sqrt', [nasty], [`y${nasty}`]), name: nasty }];
  const result = await reduced(await dumpOf(model(graph('x', nodes, [`y${nasty}`])), { x: tensor([1]) }));
  expect(result.inputs).toEqual({ [nasty]: [-1] });
  const ended = await repro(result.out);
  expect(ended.code).toBe(1);
  expect(result.stdout + ended.stdout + readFileSync(join(result.out, 'repro.cjs'))).not.toContain('\u001b');
});

test('nothing is replaced without --force, and the model that is cut down never', async () => {
  const path = savedModel(root());
  const dump = (await recordRun(path, NEGATIVE)).path;
  const out = scratch();
  mkdirSync(join(out, 'test_data_set_0'));
  for (const name of ['notes.txt', 'test_data_set_0/input_1.pb']) writeFileSync(join(out, name), 'mine');
  expect(await reduced(dump, [], { out })).toMatchObject({ code: 2, stderr: expect.stringContaining('Pass --force') });
  expect(readdirSync(out).sort()).toEqual(['notes.txt', 'test_data_set_0']);

  expect((await reduced(dump, ['--force'], { out })).inputs).toEqual({ a: [-2] });
  expect(readFileSync(join(out, 'notes.txt'), 'utf8')).toBe('mine');

  const own = await reduced(dump, ['--force'], { out: dirname(path) });
  expect(own).toMatchObject({ code: 2, stderr: expect.stringContaining('is of the model to cut down') });
  expect(new Uint8Array(readFileSync(path))).toEqual(root());
});

test('a finding that does not come back is not confirmed, and no folder is written', async () => {
  const result = await reduced(await dumpOf(root(), NEGATIVE), ['--model', savedModel(root('Abs'))]);
  expect(result).toMatchObject({ code: 1, written: false, stdout: '' });
  expect(result.stderr).toMatch(/not the recorded one\n.*cannot confirm.*did not come back/s);
});

test.for([
  ['no stored inputs', () => dumpOf(root(), NEGATIVE, { level: 'stats' }), /not its values\. Record it with/],
  ['no finding', () => dumpOf(chain(), NEGATIVE), /no finding.*\nNo NaN or Inf in 4 tensors\nRecord a run/],
  ['a NaN that was fed', () => dumpOf(chain(), { x: tensor([NaN]) }), /no finding.*\nNaN fed to/],
  [
    'another runtime',
    () => recordOwn((it) => it.record('x', Float32Array.of(NaN))),
    /no step of ONNX Runtime.*Record it/,
  ],
])('a dump with %s says what to record, and check does not suggest the command', async ([, record, message]) => {
  const dump = await record();
  expect(await reduced(dump)).toMatchObject({ code: 2, written: false, stderr: expect.stringMatching(message) });
  expect(checkDump(dump).findings.filter(({ command }) => command)).toEqual([]);
});

test('a provider that cannot be compared is refused', async () => {
  const dump = await dumpOf(chain(), NEGATIVE);
  expect((await reduced(dump, ['--against', 'cpu'])).stderr).toContain('runs on cpu already');
  expect(await reduced(dump, ['--against', 'abacus'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('cannot use this provider'),
  });
});

test('run, check and diff suggest the command', async () => {
  const dir = join(scratch(), 'my dumps');
  const job = { model: savedModel(padPool()), steps: [{ feeds: { x: ['float32', noise(300, 1), [1, 3, 10, 10]] } }] };
  const program = join(import.meta.dirname, '..', 'fixtures', 'program.cjs');
  const run = await cli(['run', '--dir', dir, '--', process.execPath, program, JSON.stringify(job)]);
  const report = checkDump(dir);
  const command = `tensordump reduce '${report.path}' --out reduced`;
  expect(report.findings.map((finding) => finding.command)).toEqual([command, undefined]);
  for (const text of [run.stderr, (await cli(['check', dir])).stdout]) expect(text).toContain(`shows it: ${command}\n`);

  const image = { x: tensor(noise(300, 1), [1, 3, 10, 10]) };
  const plain = (await recordRun(job.model, image, { session: { graphOptimizationLevel: 'disabled' } })).path;
  const ofDiff = `tensordump reduce '${report.path}' --step 0 --out reduced`;
  expect(diffDumps(dir, plain).findings.flatMap((finding) => finding.command ?? [])).toEqual([ofDiff]);
  expect((await cli(['diff', dir, plain])).stdout).toContain(`shows it: ${ofDiff}\n`);
});
