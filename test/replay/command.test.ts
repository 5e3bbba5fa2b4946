import { readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkDump, diffDumps } from '../../lib/index.js';
import { noise, padPool } from '../runtimes/onnx/faults.js';
import { externalWeight } from '../runtimes/onnx/hazards.js';
import { chain, graph, model, op, value, weight } from '../runtimes/onnx/models.js';
import { contentsOf, ort, recordRun as recordModel, tensor } from '../runtimes/onnx/recording.js';
import { bytesOf } from '../support/dump.js';
import { cli } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { PROJECT, recorded, replayed, savedModel, x } from './project.js';

const logarithm = () => model(graph('x', [op('Log', 'x', 'l'), op('Neg', 'l', 'y')], 'y'));
const scaled = (location = 'weights.bin') =>
  model(graph('x', [op('Mul', 'x w', 'y')], 'y', [externalWeight('w', location)]));
const dumpOf = async (source, options = {}) => (await recordModel(source, { x: tensor([1, 2]) }, options)).path;

describe('the step', () => {
  test("is that of the dump's finding, or the one that is named, and keeps its number and label", async () => {
    const dump = await recorded(savedModel(logarithm()), [x(1), { ...x(2), label: 'mine' }, x(-1), x(3)]);
    const [finding, labelled, missing] = await Promise.all(
      [[], ['--label', 'mine'], ['--step', '9']].map((flags) => replayed(dump, flags)),
    );
    expect(finding).toMatchObject({ code: 0, stdout: '', report: { nanOrigin: { task: { name: 'L', step: 2 } } } });
    expect(finding.stderr).toMatch(
      /replaying step 2 of model@.*main finding.*recorded 3 tensors.*NaN born in L.*next: tensordump check/s,
    );
    expect(contentsOf(labelled.runs[0]).tensors[0]).toMatchObject({ name: 'x', step: 1, data: f32(2) });
    expect(contentsOf((await replayed(labelled.runs[0], ['--label', 'mine'])).runs[0]).values.x).toEqual([[2]]);
    expect(missing).toMatchObject({ code: 2, runs: [], stderr: expect.stringMatching(/no step 9 .* steps 0 to 3/) });
  });

  test("of a folder is the program's, and not that of an earlier replay there", async () => {
    const dir = await recorded(savedModel(chain(2)), [x(1, 2)]);
    const recording = checkDump(dir).path;
    const other = join(scratch(), 'other.onnx');
    writeFileSync(other, chain(4));
    await cli(['replay', dir, '--dir', dir, '--model', other], { cwd: PROJECT });
    expect(contentsOf((await replayed(dir)).runs[0]).values.y).toEqual([[-3, -5]]);
    const reduced = await cli(['reduce', dir, '--out', join(scratch(), 'out')], { cwd: PROJECT });
    expect(reduced.stderr).toContain(`${recording} has no finding`);
    // Named by its path, the replay is a run like any other.
    expect(contentsOf((await replayed(checkDump(dir).path)).runs[0]).values.y).toEqual([[-5, -9]]);
  });

  test('is the first if there is no finding, and diff finds the replay equal', async () => {
    const dump = await dumpOf(savedModel(chain()));
    const { code, stderr, runs } = await replayed(dump);
    expect([code, stderr]).toEqual([0, expect.stringContaining('the first, as none has a finding')]);
    expect(contentsOf(runs[0]).values).toEqual({ x: [[1, 2]], a: [[2, 4]], b: [[3, 5]], y: [[-3, -5]] });
    expect(diffDumps(dump, runs[0]).equal).toBe(true);
  });

  test('is that of a suspect, if there is no other finding', async () => {
    const path = savedModel(model(graph('x', [op('Relu', 'x', 'y')], 'y')));
    const dump = await recorded(path, [x(...noise(16, 1)), x(...noise(16, 2).map((value) => -1 - Math.abs(value)))]);
    expect((await replayed(dump)).stderr).toMatch(/replaying step 1 .*main finding.*Suspect: y is all zeros/s);
  });

  test('of a dump at level watch is the bad one', async () => {
    const dump = await recorded(savedModel(logarithm()), [x(1), x(-1), x(3), x(-2)], {
      flags: ['--dump-tensor=watch'],
    });
    expect((await replayed(dump, ['--step', '2'])).stderr).toMatch(/no step 2 .* steps 1, 3\./);
    expect((await replayed(dump)).report.nanOrigin.task).toMatchObject({ name: 'L', step: 1 });
  });

  test.for([
    ['statistics only', () => dumpOf(savedModel(chain()), { level: 'stats' }), /input x .* not its values.*--mark/],
    ['a filtered input', () => dumpOf(savedModel(chain()), { exclude: 'x' }), /takes x, which .*--exclude/],
    ['no ONNX step', () => recordRun((dump) => dump.record('a', f32(1))), /no step of ONNX Runtime.*tensordump run/],
  ])('with %s is refused, with what to record', async ([, record, message]) => {
    expect(await replayed(await record())).toMatchObject({ code: 2, runs: [], stderr: expect.stringMatching(message) });
  });
});

describe('the model', () => {
  test('is not used once it has changed or moved, until it is named', async () => {
    const path = savedModel(chain(2));
    const dump = await dumpOf(path);
    writeFileSync(path, chain(4));
    expect(await replayed(dump)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/has changed since.*--model/),
    });
    const other = await replayed(dump, ['--model', path]);
    expect(other.stderr).toContain('which is not the recorded one');
    expect(contentsOf(other.runs[0]).values.y).toEqual([[-5, -9]]);
    renameSync(path, `${path}.moved`);
    expect((await replayed(dump)).stderr).toMatch(/no longer at .*--model/);
  });

  test('that came from bytes is asked for, and recognised', async () => {
    const dump = await dumpOf(chain());
    expect((await replayed(dump)).stderr).toMatch(/from bytes.*--model/);
    expect(await replayed(dump, ['--model', savedModel(chain())])).toMatchObject({ code: 0, report: { notes: [] } });
  });

  test('has changed if one of its external weights has', async () => {
    const path = savedModel(scaled());
    writeFileSync(join(dirname(path), 'weights.bin'), bytesOf(f32(10, 20)));
    const dump = await dumpOf(path);
    expect(contentsOf((await replayed(dump, ['--provider', 'wasm'])).runs[0]).values.y).toEqual([[10, 40]]);
    writeFileSync(join(dirname(path), 'weights.bin'), bytesOf(f32(10, 21)));
    expect((await replayed(dump)).stderr).toContain('external data that has changed');
  });

  test.for([
    ['is no model', Buffer.from('text'), /not an ONNX model/],
    ['has other inputs', model(graph('z', [op('Neg', 'z', 'y')], 'y')), /takes z, .* It has x/],
    ['does not load', model(graph('x', [op('Nonesuch', 'x', 'y')], 'y')), /cannot load .*Nonesuch/],
    ['reads weights outside its folder', scaled('../weights.bin'), /has to be a file in its folder/],
  ])('that %s is refused, and no run is left', async ([, bytes, message]) => {
    const ended = await replayed(await dumpOf(chain()), ['--model', savedModel(bytes)]);
    expect(ended).toMatchObject({ code: 2, runs: [], stderr: expect.stringMatching(message) });
  });

  test('may take float16 where float32 was recorded', async () => {
    const half = model(graph([value('x', 'float16')], [op('Neg', 'x', 'y')], [value('y', 'float16')]));
    const { runs } = await replayed(await dumpOf(chain()), ['--model', savedModel(half)]);
    expect(contentsOf(runs[0]).values.y).toEqual([[0xbc00, 0xc000]]);
  });
});

describe('the session', () => {
  test("has the recorded options, so the optimizer's fault shows only where it did", async () => {
    const path = savedModel(padPool());
    const feeds = { x: tensor(noise(300, 1), [1, 3, 10, 10]) };
    const causes = [];
    for (const graphOptimizationLevel of ['all', 'disabled']) {
      const { path: dump } = await recordModel(path, feeds, { session: { graphOptimizationLevel } });
      causes.push((await replayed(dump)).report.disagreements.map(({ cause }) => cause));
    }
    expect(causes).toEqual([['optimizer'], []]);
  });

  test("is stored with no weight, and no path but the model's", async () => {
    const secret = f32(...noise(64, 5));
    const path = savedModel(model(graph('x', [op('Mul', 'x w', 'y')], 'y', [weight('w', secret, [64, 1])])));
    const folder = scratch();
    const session = {
      optimizedModelFilePath: join(folder, 'saved.onnx'),
      extra: { ep: { context_file_path: folder } },
    };
    const dump = await dumpOf(path, { session, level: 'stats' });
    expect(contentsOf(dump).tasks[0].session).toMatchObject({
      runtime: { name: 'onnxruntime-node', version: ort.env.versions.node },
      path,
      omitted: ['ep.context_file_path'],
    });
    const files = readdirSync(dump, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    const all = Buffer.concat(files.map((file) => readFileSync(join(file.parentPath, file.name))));
    expect([path, folder, bytesOf(secret)].map((part) => all.includes(part))).toEqual([true, false, false]);
  });

  test("of someone else's dump writes no file and loads no library that the dump names", async () => {
    const [genuine] = contentsOf(await dumpOf(savedModel(chain()))).tasks;
    const folder = scratch();
    const library = join(folder, 'library.cjs');
    writeFileSync(library, `require('node:fs').writeFileSync(${JSON.stringify(join(folder, 'loaded'))}, '')`);
    const options = {
      optimizedModelFilePath: join(folder, 'saved.onnx'),
      enableProfiling: true,
      profileFilePrefix: join(folder, 'profile'),
      executionProviders: [{ name: 'qnn ', backendPath: library }, 'cpu'],
      extra: { ep: { context_enable: '1', context_file_path: join(folder, 'context.onnx') } },
    };
    const session = { ...genuine.session, options, runtime: { name: library, file: library, version: '1' } };
    const dump = recordRun((collector) =>
      collector
        .beginStep('m')
        .beginTask('m', { op: genuine.op, inputs: { x: f32(1) }, session })
        .end(),
    );
    expect(await replayed(dump)).toMatchObject({ code: 0, report: { recorded: 4 } });
    expect(readdirSync(folder)).toEqual(['library.cjs']);
  });

  test('needs a runtime in the project, and a provider that it has', async () => {
    const dump = await dumpOf(savedModel(chain()));
    const [bare, unknown] = await Promise.all([
      replayed(dump, [], scratch()),
      replayed(dump, ['--provider', 'abacus']),
    ]);
    expect(bare).toMatchObject({ code: 2, stderr: expect.stringContaining('npm install onnxruntime-node') });
    expect(unknown).toMatchObject({ code: 2, runs: [], stderr: expect.stringMatching(/abacus.*--provider/s) });
  });
});
