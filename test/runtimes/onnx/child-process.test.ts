// The child process of a replay, as the program that starts it can notice it.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ReplayProcess } from '../../../lib/runtimes/onnx/isolated/process.js';
import { node, ROOT } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { REGISTER } from '../captured.js';
import { writeFiles } from './hazards.js';
import { graph, model, op } from './models.js';
import { contentsOf, ort, require, saved } from './recording.js';

const LOGARITHM = model(graph('x', [op('Neg', 'x', 'a'), op('Log', 'a', 'y')], 'y'));

/** Defines `run`, which gives a NaN. */
const RUN = `const ort = require('onnxruntime-node');
  const run = async () => {
    const session = await ort.InferenceSession.create(process.env.MODEL);
    return (await session.run({ x: new ort.Tensor(Float32Array.of(1)) })).y.data[0];
  };`;

/** Runs a script at level watch, in a process group of its own. */
async function watch(script, flags = [], env = {}) {
  const dir = scratch();
  const { code, stdout, stderr } = await node([...flags, '--require', REGISTER, '-e', `${RUN} ${script}`], {
    cwd: import.meta.dirname,
    env: { MODEL: saved(LOGARITHM), TENSORDUMP_DIR: dir, TENSORDUMP_LEVEL: 'watch', ...env },
    detached: true,
  });
  expect(code, stderr).toBe(0);
  return { stdout, stderr, dump: () => contentsOf(dir) };
}

/** With the values that only a replay gives. */
const REPLAYED = ['x', 'a', 'y'];

test('a child that cannot start leaves the program running', async () => {
  const { stdout, dump } = await watch("process.execPath = '/nowhere/node'; run().then(console.log)");
  expect([stdout, Object.keys(dump().skipped)]).toEqual(['NaN\n', [expect.stringContaining('could not start')]]);
});

test('a child that hangs as it starts is given up long before a load would be', async () => {
  const folder = scratch();
  writeFileSync(join(folder, 'node'), '#!/bin/sh\nexec sleep 100', { mode: 0o755 });
  const { stdout, dump } = await watch(`process.execPath = ${JSON.stringify(join(folder, 'node'))};
    const { prototype } = require(${JSON.stringify(join(REGISTER, '../onnx/isolated/process.js'))}).ReplayProcess;
    const { call } = prototype;
    const timeouts = new Set();
    prototype.call = function (timeoutMs, ...rest) {
      timeouts.add(timeoutMs);
      return call.call(this, 0, ...rest);
    };
    run().then((y) => console.log(y, ...timeouts));`);
  expect([stdout, Object.keys(dump().skipped)]).toEqual(['NaN 10000\n', [expect.stringContaining('in time')]]);
});

test('an executable that may be the program itself is not started again', async () => {
  const { stdout, dump } = await watch("process.execPath = '/nowhere/app'; run().then(console.log)");
  expect([stdout, dump().names]).toEqual(['NaN\n', REPLAYED]);
});

test("a child runs Yarn's preload, and none of the program's", async () => {
  const folder = join(scratch(), 'my app');
  const log = join(folder, 'log');
  const logging = (name) => `if (require('node:worker_threads').isMainThread)
    require('node:fs').appendFileSync(${JSON.stringify(log)}, '${name} ');`;
  writeFiles(folder, { 'own.cjs': logging('own'), '.pnp.cjs': `process.versions.pnp = '3'; ${logging('yarn')}` });
  await watch('run()', [], { NODE_OPTIONS: `--require "${folder}/own.cjs" --require "${folder}/.pnp.cjs"` });
  expect(readFileSync(log, 'utf8')).toBe('own yarn yarn ');
});

test('a child that was killed between two replays costs neither', async () => {
  const { dump } = await watch(`let child;
    require('node:diagnostics_channel').subscribe('child_process', (message) => { child = message.process; });
    run().then(() => {
      child.ref();
      process.kill(child.pid);
      child.on('exit', run);
    });`);
  expect(dump().names).toEqual([...REPLAYED, ...REPLAYED]);
});

test.runIf(process.platform === 'linux')('a worker that is terminated leaves no process or descriptor', async () => {
  const inWorker = `${RUN} let child;
    require('node:diagnostics_channel').subscribe('child_process', (message) => { child = message.process; });
    run().then(() => require('node:worker_threads').parentPort.postMessage(child.pid));`;
  const { stdout } = await watch(`const fs = require('node:fs');
    const sockets = () => fs.readdirSync('/dev/fd').filter((fd) => fs.statSync('/dev/fd/' + fd, { throwIfNoEntry: false })?.isSocket());
    const before = sockets().length;
    const worker = new (require('node:worker_threads').Worker)(${JSON.stringify(inWorker)}, { eval: true });
    worker.on('message', async (pid) => {
      await worker.terminate();
      console.log(fs.existsSync('/proc/' + pid), sockets().length - before);
    });`);
  expect(stdout).toBe('false 0\n');
});

describe("under Node's permission model", () => {
  const model = process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission';
  const flags = (...readable) => [
    ...[model, '--allow-addons', '--allow-fs-write=*'],
    ...readable.map((path) => `--allow-fs-read=${path}`),
  ];

  test('a program that may start no child replays in its own process', async () => {
    const { dump } = await watch('run()', flags('*'));
    expect(dump().names).toEqual(REPLAYED);
  });

  test.runIf(process.platform === 'linux')('a program that may not read /etc runs, and is told', async () => {
    const { stdout, stderr } = await watch('run().then(console.log)', flags(`${ROOT}/*`));
    expect([stdout, stderr]).toEqual(['NaN\n', expect.stringContaining('--allow-fs-read=/etc/alpine-release')]);
  });
});

describe('a call', () => {
  function load(version) {
    const child = new ReplayProcess({ file: require.resolve('onnxruntime-node'), version });
    onTestFinished(() => child.end());
    return child.call(60_000, 'load', 0, LOGARITHM, {});
  }

  test('does not time out because the program was suspended', () => {
    // An hour passes before the first look at the clock, which comes while the child is starting.
    const { now } = performance;
    let looks = 0;
    vi.spyOn(performance, 'now').mockImplementation(() => now.call(performance) + (looks++ > 1 ? 3.6e6 : 0));
    onTestFinished(() => vi.restoreAllMocks());
    expect(load(ort.env.versions.node).outputMetadata).toMatchObject([{ name: 'y' }]);
  });

  test('is refused if the runtime on the disk is no longer the one that the program loaded', () => {
    expect(() => load('1.0.0')).toThrow(`has onnxruntime-node 1.0.0, and ${ort.env.versions.node} is installed`);
  });
});
