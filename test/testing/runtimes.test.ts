import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { countdown } from '../runtimes/onnx/hazards.js';
import { graph, model, op } from '../runtimes/onnx/models.js';
import { atHand, hasJest, install, listed, project, RUNNERS, type Runner } from './project.js';

install('onnxruntime-node', '@tensorflow/tfjs-core', '@tensorflow/tfjs-backend-cpu', '@jax-js/jax');

const MODES: [Runner, string][] = [
  ['vitest', '--pool=forks'],
  ['vitest', '--pool=vmThreads'],
  ['jest', '--detectOpenHandles'],
];

test.each(atHand(MODES))('%s %s captures the runtimes into the dump of each test', async (runner, flag) => {
  const { run, folder, dumps } = project('runtimes.test.js');
  writeFileSync(join(folder, 'model.onnx'), model(graph('x', [op('Log', 'x', 'l'), op('Neg', 'l', 'y')], 'y')));
  const { failures, passed, output } = await run(runner, [flag]);
  expect(failures, output).toEqual({
    'onnx fails': expect.stringContaining('NaN born in L (Log) at step 0'),
    'tfjs fails': expect.stringMatching(/NaN born in .*Sqrt/),
  });
  expect([passed, listed(dumps).length]).toEqual([2, 2]);
  expect(output).not.toContain('open handle');
});

test.runIf(hasJest && process.platform === 'linux')("a file's replay process ends with its sandbox", async () => {
  const { run, folder } = project('replaying.test.js');
  cpSync(join(folder, 'replaying.test.js'), join(folder, 'again.test.js'));
  writeFileSync(join(folder, 'model.onnx'), countdown());
  const { failures, passed, output } = await run('jest', ['--runInBand']);
  expect({ failures, passed }, output).toEqual({ failures: {}, passed: 2 });
});

test.each(RUNNERS)(
  'at level watch, only the failed test of %s keeps a dump, and nothing else is said',
  async (runner) => {
    const { run, dumps } = project('watched.test.js');
    const { failures, passed, output } = await run(runner, [], { TENSORDUMP_LEVEL: 'watch' });
    expect(failures, output).toEqual({ fails: expect.stringMatching(/NaN born in Sqrt.*watched\.test\.js:7/s) });
    expect([passed, listed(dumps).length]).toEqual([1, 1]);
    expect(output).not.toContain('It is kept in');
  },
);

test.runIf(hasJest)("jest's mocks are left as the user made them", async () => {
  const { failures, passed, output } = await project('mocks.test.js').run('jest');
  expect({ failures, passed }, output).toEqual({ failures: {}, passed: 2 });
});

test.runIf(hasJest)("a runtime that is an ES module is captured in jest's ES module mode", async () => {
  const env = { NODE_OPTIONS: '--experimental-vm-modules' };
  const { failures, output } = await project('module.test.mjs').run('jest', ['--testMatch=**/*.test.mjs'], env);
  expect(failures, output).toEqual({ 'jax fails': expect.stringMatching(/NaN born in .*sqrt/i) });
});
