// The slower cases on a software GPU. test/runtimes/gpu has the quick ones.
import { readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { checkDump, diffDumps } from '../../lib/index.js';
import { contents, fixture as cpuFixture, REGISTER } from '../runtimes/captured.js';
import { fixture, lineOf, modelOf, run } from '../runtimes/gpu/run.js';
import { op, weight } from '../runtimes/onnx/models.js';
import { cli, node } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { hasWebGpu, SWIFTSHADER } from '../support/swiftshader.js';

describe.skipIf(!hasWebGpu)('on webgpu', () => {
  test.each(['tfjs-random.cjs', 'jax-random.mjs'])('the programs of %s are the same when recorded', async (file) => {
    const printed = async (level?: string) => {
      const env = { ...SWIFTSHADER, DEVICES: 'webgpu', TENSORDUMP_DIR: scratch(), TENSORDUMP_LEVEL: level };
      const imports = [...(level ? [REGISTER] : []), fixture('dawn.mjs')].flatMap((path) => ['--import', path]);
      const { code, stdout } = await node([...imports, cpuFixture(file), '0', '6'], { env });
      if (level) expect(contents(env.TENSORDUMP_DIR).outputs.length).toBeGreaterThan(8);
      return { code, lines: stdout.split('\n') };
    };
    const plain = await printed();
    expect(plain.lines.length).toBeGreaterThan(500);
    for (const level of ['full', 'watch']) expect(await printed(level), level).toEqual(plain);
  });

  test('diff names a kernel of TensorFlow.js that is wrong', async () => {
    const gpu = await run(['tfjs.cjs', 'webgpu', 'planted'], 'full');
    const cpu = await run(['tfjs.cjs', 'cpu', 'arithmetic'], 'full');
    expect(diffDumps(gpu.dir, cpu.dir)).toMatchObject({ firstDivergence: { op: 'Sigmoid' }, different: 1 });
  });

  test('a pretrained model gives the same bits at level watch, and the values of the CPU at level full', async () => {
    const args = (backend: string) => ['tfjs.cjs', backend, 'pretrained'];
    const [plain, watched] = [await run(args('webgpu')), await run(args('webgpu'), 'watch')];
    expect(watched.stdout).toBe(plain.stdout);
    expect(checkDump(watched.dir)).toMatchObject({ ok: true, watched: 1, recorded: 0, notes: [] });
    const [gpu, cpu] = [await run(args('webgpu'), 'full'), await run(args('wasm'), 'full')];
    const report = diffDumps(gpu.dir, cpu.dir);
    expect(report).toMatchObject({ equal: true });
    expect(report.compared).toBeGreaterThan(100);
  });

  test.each(['full', 'stats'])(
    'level %s names the origin of a NaN, though the program exits at once',
    async (level) => {
      const { dir } = await run(['tfjs.cjs', 'webgpu', 'nan'], level);
      expect(checkDump(dir)).toMatchObject({
        holes: [],
        unfinished: [],
        firstNaN: { name: 'hidden/Sqrt', step: 2 },
        nanOrigin: { label: 'scale 1', source: { line: lineOf('tfjs.cjs', 'The line of the NaN') } },
      });
    },
  );

  test('a program that awaits nothing for long loses its later operations, and they are counted', async () => {
    const { values, skipped, tasks } = contents((await run(['tfjs.cjs', 'webgpu', 'flood'], 'full')).dir);
    expect([values('Sqrt')[1], values('Square')]).toEqual([[1, 3], [[25]]]);
    const lost = skipped.reduce((sum, { count }) => sum + count, 0);
    expect(lost).toBeGreaterThan(0);
    expect(lost + tasks.filter(({ name }) => name === 'Reshape').length).toBe(40_000);
  });

  test.each(['leaving', 'destroying'])(
    'values that a program is %s before they arrive are counted',
    async (program) => {
      const { dir } = await run(['tfjs.cjs', 'webgpu', program], 'full');
      expect(checkDump(dir)).toMatchObject({
        status: 'complete',
        unfinished: [],
        holes: [{ cause: 'skipped', count: 1 }],
      });
    },
  );

  test('a batch that the program leaves open is read back after a pause', async () => {
    const { dir } = await run(['tfjs.cjs', 'webgpu', 'pausing'], 'full');
    expect(contents(dir)).toMatchObject({ skipped: [] });
    expect(contents(dir).values('Sqrt')).toEqual([[1, 3]]);
  });

  test('a crash leaves the count of the tensors that were waiting, and the newest operation', async () => {
    const env = { ...SWIFTSHADER, TENSORDUMP_DIR: scratch(), TENSORDUMP_LEVEL: 'full' };
    const imports = ['--import', REGISTER, '--import', fixture('dawn.mjs')];
    await node([...imports, fixture('tfjs.cjs'), 'webgpu', 'crashing'], { env });
    expect(checkDump(env.TENSORDUMP_DIR)).toMatchObject({
      status: 'killed',
      recorded: 1,
      dropped: 3,
      unfinished: [{ name: 'Sqrt' }, { name: 'reading back from the device, up to Exp' }],
    });
  });

  test('--exit-on-nan leaves no hole and no open task for the operations that came later', async () => {
    const dir = scratch();
    const program = [process.execPath, '--import', fixture('dawn.mjs'), fixture('jax.mjs'), 'webgpu', 'nan'];
    await cli(['run', '--dump-tensor', '--exit-on-nan', '--dir', dir, '--', ...program], { env: SWIFTSHADER });
    expect(checkDump(dir)).toMatchObject({ status: 'aborted', holes: [], unfinished: [], firstNaN: { name: 'sqrt' } });
  });

  test('--exit-on-nan waits for a guard whose values come later', async () => {
    const dir = scratch();
    const program = [process.execPath, '--import', fixture('dawn.mjs'), fixture('tfjs.cjs'), 'webgpu', 'guardedLate'];
    await cli(['run', '--dump-tensor', '--exit-on-nan', '--dir', dir, '--', ...program], { env: SWIFTSHADER });
    expect(checkDump(dir)).toMatchObject({ status: 'complete', firstNaN: null, discarded: { count: 1 } });
  });

  test('level marked records only what is marked', async () => {
    const { dir } = await run(['tfjs.cjs', 'webgpu', 'nan'], 'marked', { TENSORDUMP_MARK: 'hidden/Sqrt' });
    expect(contents(dir).tensors.map(({ name }) => name)).toEqual(Array(4).fill('hidden/Sqrt'));
  });

  test('the option when gets the values of a step', async () => {
    const { dir } = await run(['tfjs.cjs', 'webgpu', 'wanted'], 'off');
    expect(checkDump(dir)).toMatchObject({ watched: 3, keptSteps: 1, steps: { first: 1, last: 1 } });
    expect(contents(dir).values('input')).toEqual([[7, 7, 7, 7]]);
  });

  test.each(['full', 'watch'])('level %s does not replay a compiled function on the CPU', async (level) => {
    const { dir } = await run(['jax.mjs', 'webgpu', 'compiled'], level);
    // The first line of level watch always says as much.
    const unseen = level === 'full' ? ["the values inside jax-js's compiled functions were not recorded"] : [];
    expect(checkDump(dir)).toMatchObject({
      firstNaN: { name: 'root/jit' },
      notes: [...unseen, 'on a GPU, a fault is not traced inside root'],
    });
  });

  test('a deep ONNX model keeps a bounded number of sessions, and leaves no profile behind', async () => {
    // A product of two computed values ends a stage.
    const names = ['x', ...Array.from({ length: 79 }, (_, i) => `v${i}`), 'y'];
    const products = names.slice(1).map((name, i) => op('MatMul', [names[i], 'turn'], name));
    const path = modelOf([op('Neg', 'w', 'turn'), ...products], [weight('w', [0, 1, 1, 0], [2, 2])]);
    const TMPDIR = scratch();
    const { dir, stdout, stderr } = await run(['onnx.cjs', 'webgpu', path, '1,2', '3,4'], 'full', { TMPDIR });
    expect(stdout).toBe('gpu-buffer gpu-buffer 1,2\ngpu-buffer gpu-buffer 3,4\n');
    const most = Number(/most sessions: (\d+)/.exec(stderr)[1]);
    expect(most).toBeGreaterThan(64);
    expect(most).toBeLessThan(80);
    expect(contents(dir).values('v78')).toEqual([
      [-2, -1],
      [-4, -3],
    ]);
    expect(readdirSync(TMPDIR).filter((name) => name.startsWith('tensordump'))).toEqual([]);
  });
});
