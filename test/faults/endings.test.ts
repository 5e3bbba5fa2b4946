import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { contents } from '../support/dump.js';
import { node, start } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { expectNumbered, fixture } from './expect-numbered.js';

const ENDING = fixture('ending.cjs');

test.each([
  ['return', 0, 'complete'],
  ['throw', 1, 'aborted'],
  ['reject', 1, 'aborted'],
  ['exit0', 0, 'complete'],
  ['exit3', 3, 'aborted'],
  ['exitCode', 4, 'aborted'],
  ['exitDuringFinalize', 0, 'complete'],
  ['exitDuringFlush', 3, 'aborted'],
  ['handledError', 0, 'complete'],
  ['laterExitListener', 0, 'complete'],
  ['noExitListener', 0, 'aborted'],
  ['bodyThrows', 1, 'aborted'],
  ['abortSignal', 0, 'aborted'],
  ['dispose', 0, 'complete'],
  ['asyncDispose', 0, 'complete'],
  ['garbage', 0, 'complete'],
  ['garbageThenThrow', 1, 'aborted'],
  ['laterExitCode', 3, 'aborted'],
  ['capturedError', 0, 'complete'],
  ['abort', 'SIGABRT', 'killed'],
  ['segfault', 'SIGSEGV', 'killed'],
  ['workerReturns', 0, 'complete'],
  ['workerThrows', 1, 'aborted'],
  ['workerExits', 0, 'aborted'],
  ['workerTerminated', 0, 'aborted'],
  ['mainExitsUnderWorker', 0, 'aborted'],
])('%s ends with %s, as with no recording, and leaves a whole dump that is %s', async (way, exit, status) => {
  const dir = scratch();
  const ended = await Promise.all(
    ['full', 'off'].map((level) => node(['--expose-gc', ENDING, way, dir, level], { cwd: dir })),
  );
  expect(ended.map(({ code, signal }) => code ?? signal)).toEqual([exit, exit]);
  expect(ended[0].stderr).not.toContain('tensordump:');
  const dump = contents(dir, { verify: true });
  expect(dump).toMatchObject({ status, recorded: 14, dropped: 0, holes: [] });
  expectNumbered(dump.tensors);
});

test.each(['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL'] as const)(
  '%s ends a busy program at once, with all kept',
  async (signal) => {
    const dir = scratch();
    const { child, printed, ended } = start(process.execPath, [ENDING, 'signal', dir, 'full']);
    await printed('spinning');
    expect(contents(dir)).toMatchObject({ status: 'running', recorded: 14 });
    child.kill(signal);
    expect((await ended).signal).toBe(signal);
    expect(contents(dir)).toMatchObject({ status: 'killed', recorded: 14, dropped: 0 });
    expectNumbered(contents(dir).tensors);
  },
);

test.each(['hang', 'hangOnPromise'])('a task in %s is named as it hangs, and by check after a kill', async (way) => {
  const dir = scratch();
  const { child, printed, ended } = start(process.execPath, ['--expose-gc', ENDING, way, dir, 'full']);
  await Promise.all([printed('spinning'), printed('the task "matmul" (step 0) has been open for')]);
  child.kill('SIGKILL');
  await ended;
  expect(checkDump(dir)).toMatchObject({
    status: 'killed',
    recorded: 15,
    unfinished: [{ name: 'matmul', inputs: [{ name: 'a' }] }],
  });
});

test("an uncaught error leaves its message, and the open task's partial outputs", async () => {
  const dir = scratch();
  await node([ENDING, 'openTaskThrows', dir, 'full']);
  const { tensors, reason } = contents(dir);
  expect(reason).toBe('uncaught error: boom');
  expect([tensors[14].partial, ...tensors[14].read()]).toEqual([true, 7, 0]);
});

test('50 workers that are terminated while they record leave 50 readable dumps', async () => {
  const dir = scratch();
  expect(await node([fixture('terminated-workers.cjs'), dir])).toMatchObject({ code: 0, stderr: '' });
  expect(readdirSync(dir)).toHaveLength(50);
  for (const run of readdirSync(dir)) {
    const { status, tensors, holes } = contents(join(dir, run));
    expect([status, holes]).toEqual(['aborted', []]);
    expect(tensors.length).toBeGreaterThan(0);
    expectNumbered(tensors);
  }
});

test('a finalize right after a tensor as large as the arena keeps it', async () => {
  const dir = scratch();
  const script = `const dump = new (require(process.argv[1]).TensorDumpCollector)({ dir: process.argv[2] });
    dump.record('big', new Uint8Array(2 ** 26).fill(3)); dump.finalize(); throw new Error('boom');`;
  expect((await node(['-e', script, fixture('../../..'), dir])).code).toBe(1);
  expect(contents(dir, { verify: true }).tensors).toMatchObject([{ size: 2 ** 26, stats: { min: 3 } }]);
});

test('a program that records through two copies of the package ends', async () => {
  const dir = scratch();
  const script = `for (const runId of ['a', 'b']) {
    for (const path in require.cache) if (path.endsWith('.js')) delete require.cache[path];
    new (require(process.argv[1]).TensorDumpCollector)({ dir: process.argv[2], runId });
  }`;
  expect(await node(['-e', script, fixture('../../..'), dir])).toMatchObject({ code: 0, stderr: '' });
  expect(['a', 'b'].map((run) => contents(join(dir, run)).status)).toEqual(['complete', 'complete']);
});
