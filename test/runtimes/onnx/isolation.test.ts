// What could end the program, or stop it, if a replay did it in the program's own process.
import fs, { readFileSync } from 'node:fs';
import os from 'node:os';
import { join } from 'node:path';
import v8 from 'node:v8';
import vm from 'node:vm';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { spareMemory } from '../../../lib/runtimes/onnx/spare-memory.js';
import { CLI, start } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { countdown, guardedDivision } from './hazards.js';
import { graph, int64s, model, op, T, value, weight } from './models.js';
import {
  countIsolatedSessions,
  countSessions,
  ort,
  record,
  recordRun,
  saved,
  skipWaitForHangs,
  tensor,
  warnings,
} from './recording.js';

const { InferenceSession } = ort;
const onLinux = process.platform === 'linux';

/** For each pair, the replay sees what the feed held at the call, and the real run what it holds by then. */
function withChangedFeeds(source, pairs, options = {}) {
  warnings();
  return record(async () => {
    const session = await InferenceSession.create(source, { logSeverityLevel: 4 });
    const results = [];
    for (const [atCall, now] of pairs) {
      const x = tensor([atCall]);
      const running = session.run({ x });
      x.data.fill(now);
      results.push(...(await running).y.data);
    }
    await session.release();
    return results;
  }, options);
}

const reasons = ({ skipped }) => Object.entries(skipped).filter(([reason]) => reason.includes('not be replayed'));
const counted = (words, count = 1) => [[expect.stringContaining(words), count]];

/** y = -(2 ** 63) / x in integers. `place` puts the division, which reads `lowest` and `n` and gives `share`, into the graph. */
function dividing(place, rest = {}) {
  const nodes = [op('Cast', 'x', 'n', { to: T.int64 }), ...place, op('Cast', 'share', 'y', { to: T.float32 })];
  const weights = [int64s('lowest', [-(2 ** 63)]), weight('yes', Uint8Array.of(1), [], 'bool')];
  return model(graph('x', nodes, 'y', weights), rest);
}

const branch = (name) => graph('', [op('Div', 'lowest n', name)], [value(name, 'int64')]);
const opsetImport = [{ version: 21n }, { domain: 'own', version: 1n }];
const DIVISIONS = {
  'the main graph': dividing([op('Div', 'lowest n', 'share')]),
  'a branch': dividing([op('If', 'yes', 'share', { then_branch: branch('a'), else_branch: branch('b') })]),
  'a function': dividing([{ ...op('Share', 'lowest n', 'share'), domain: 'own' }], {
    opsetImport,
    functions: [
      { name: 'Share', domain: 'own', input: ['p', 'q'], output: ['r'], node: [op('Div', 'p q', 'r')], opsetImport },
    ],
  }),
};

// On x86, the lowest integer divided by -1 raises SIGFPE. So does a division by zero in older versions of the runtime.
describe.runIf(process.arch === 'x64')('an integer division that crashes, and that the real run did not make', () => {
  test.each(Object.keys(DIVISIONS))('in %s costs only the inner values of that run', async (where) => {
    const run = await withChangedFeeds(DIVISIONS[where], [
      [-1, 2],
      [4, 4],
    ]);
    expect([run.result, run.values.y.length, run.values.share]).toEqual([
      [-(2 ** 62), -(2 ** 61)],
      2,
      [[-(2n ** 61n)]],
    ]);
    expect(reasons(run)).toEqual(counted('crashed'));
  });

  test('behind the node at which the real run failed leaves the program its error', async () => {
    warnings();
    const { result, tasks } = await recordRun(guardedDivision(), { x: tensor([0]) });
    expect([result.message, tasks[0].error]).toEqual(Array(2).fill(expect.stringContaining('out of data bounds')));
  });
});

describe('a Loop that would never end', () => {
  test('is given up, and the next run is replayed', async () => {
    const timeouts = skipWaitForHangs();
    const run = await withChangedFeeds(countdown(), [
      [0.5, 2],
      [2, 2],
    ]);
    expect([run.result, run.values.b]).toEqual([
      [0, 0],
      [[1], [0]],
    ]);
    expect(reasons(run)).toEqual(counted('did not end in time'));
    expect(timeouts[0]).toBeGreaterThan(5000);
  });

  test('does not lengthen the timeout of a run that waited behind it', async () => {
    warnings();
    // On this clock, time passes only in a hang.
    const timeouts = skipWaitForHangs(2);
    vi.stubGlobal('performance', { now: () => 5000 * timeouts.length });
    onTestFinished(() => vi.unstubAllGlobals());
    await record(async () => {
      const [session, x] = [await InferenceSession.create(countdown()), tensor([0.5])];
      const both = Promise.all([session.run({ x }), session.run({ x })]);
      x.data.fill(2);
      await both;
    });
    expect(timeouts.map(Math.round)).toEqual([5000, 5000]);
  });

  test('makes the program wait only three times', async () => {
    const timeouts = skipWaitForHangs(Infinity);
    const run = await withChangedFeeds(countdown(), Array(5).fill([0.5, 2]));
    expect([run.result, timeouts.length, reasons(run)]).toEqual([Array(5).fill(0), 3, counted('in time', 5)]);
  });

  test('is given up also while its iterations are being recorded', async () => {
    // The child process is not timed by this clock, on which an hour passes at each look.
    let hours = 0;
    vi.stubGlobal('performance', { now: () => 3.6e6 * hours++ });
    onTestFinished(() => vi.unstubAllGlobals());
    const run = await withChangedFeeds(countdown(), [[5000, 5000]]);
    expect(reasons(run)).toEqual(counted('did not end in time'));
  });

  test.runIf(onLinux)('does not outlive a program that is killed', async () => {
    const script = `const ort = require('onnxruntime-node');
      require('node:diagnostics_channel').subscribe('child_process', ({ process: child }) => {
        const { writeSync } = require('node:fs');
        const { ReplayProcess } = require(${JSON.stringify(join(CLI, '../../runtimes/onnx/isolated/process.js'))});
        const { call } = ReplayProcess.prototype;
        ReplayProcess.prototype.call = function (timeoutMs, name, ...args) {
          if (name === 'run') writeSync(1, child.pid + ' is running\\n');
          return call.call(this, timeoutMs, name, ...args);
        };
      });
      ort.InferenceSession.create(process.argv[1]).then((session) => {
        const x = new ort.Tensor(Float32Array.of(0.5));
        session.run({ x });
        x.data.fill(2);
      });`;
    const args = ['--require', join(CLI, '../../runtimes/register.js'), '-e', script, saved(countdown())];
    const program = start(process.execPath, args, { cwd: import.meta.dirname, env: { TENSORDUMP_DIR: scratch() } });
    await program.printed('is running');
    program.child.kill('SIGKILL');
    const pid = Number.parseInt((await program.ended).stdout, 10);
    const isGone = () => !fs.existsSync(`/proc/${pid}`) || /\) Z/.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
    await vi.waitUntil(isGone, 60_000);
  });
});

test('a model with a Loop is rounded to float16, like any other', async () => {
  const [go, on] = ['go', 'on'].map((name) => value(name, 'bool', []));
  const nodes = [op('Mul', 'at at', 'square'), op('Div', 'square at', 'next'), op('Less', 'next at', 'on')];
  const body = graph([value('i', 'int64', []), go, value('at', 'float16')], nodes, [on, value('next', 'float16')]);
  const top = [
    op('Cast', 'x', 'h', { to: T.float16 }),
    op('Loop', ['', 'yes', 'h'], 'last', { body }),
    op('Cast', 'last', 'y', { to: 1 }),
  ];
  const source = model(graph('x', top, 'y', [weight('yes', Uint8Array.of(1), [], 'bool')]));
  const { values } = await recordRun(source, { x: tensor([300], []) });
  expect([values.square, values.next]).toEqual([[[0x7c00]], [[0x7c00]]]);
});

describe('a replay', () => {
  test('stays in the process if it only repeats what the program has survived', async () => {
    const isolated = countIsolatedSessions();
    const constantDivisor = dividing([op('Div', 'n lowest', 'share')]);
    const { values } = await recordRun(constantDivisor, { x: tensor([-(2 ** 63)]) });
    expect([values.share, isolated()]).toEqual([[[1n]], 0]);
  });

  test('of a run that failed is in a child process', async () => {
    const [sessions, isolated] = [countSessions(), countIsolatedSessions()];
    const nodes = [op('Neg', 'x', 'a'), op('Gather', 'a far', 'y')];
    const { values } = await recordRun(model(graph('x', nodes, 'y', [int64s('far', [9])])), { x: tensor([1]) });
    expect([values.a, sessions(), isolated() > 0, isolated.open()]).toEqual([[[-1]], 1, true, 0]);
  });

  test('in a child process is freed when the program drops its session', async () => {
    v8.setFlagsFromString('--expose-gc');
    const collectGarbage = vm.runInNewContext('gc');
    const isolated = countIsolatedSessions();
    await record(async () => void (await (await InferenceSession.create(countdown())).run({ x: tensor([1]) })));
    const loaded = isolated.ids('load');
    expect(loaded.length).toBeGreaterThan(0);
    await vi.waitFor(() => {
      collectGarbage();
      expect(isolated.ids('dispose')).toEqual(expect.arrayContaining(loaded));
    }, 60_000);
  });

  test('in a child process gives large values, strings and odd names as one in the process does', async () => {
    const nodes = [op('Cast', 'text', 'n', { to: 1 }), op('Mul', 'x n', '__proto__'), op('Log', '__proto__', 'y')];
    const source = model(graph(['x', value('text', 'string')], nodes, 'y'));
    const x = new ort.Tensor(Float32Array.from({ length: 2 ** 20 + 3 }, (_, i) => i - 1));
    const feeds = { x, text: new ort.Tensor(['2']) };
    const [full, watched] = [await recordRun(source, feeds), await recordRun(source, feeds, { level: 'watch' })];
    const bytes = ({ tensors }) => Buffer.concat(tensors.map(({ data }) => Buffer.from(data.buffer)));
    expect([watched.names, bytes(watched).equals(bytes(full))]).toEqual([['x', 'n', '__proto__', 'y'], true]);
  });
});

describe.runIf(onLinux)('with little free memory', () => {
  const MIB = 2 ** 20;
  function leaveFree(mebibytes) {
    const spy = vi.spyOn(os, 'freemem').mockReturnValue(mebibytes * MIB);
    onTestFinished(() => spy.mockRestore());
  }
  const wide = (nodes, weights) =>
    model(graph('x', [...nodes, op('ReduceMax', 'b', 'c'), op('Log', 'c', 'y')], 'y', weights));
  const heavy = () => wide([op('Mul', 'x w', 'b')], [weight('w', new Float32Array(MIB / 2).fill(1))]);

  test.each(['full', 'watch'])('no second copy of the weights is loaded, at level %s', async (level) => {
    warnings();
    const [sessions, isolated] = [countSessions(), countIsolatedSessions()];
    leaveFree(100);
    const run = await recordRun(heavy(), { x: tensor([-1]) }, { level });
    expect([run.names, sessions(), isolated()]).toEqual([['x', 'y'], 1, 0]);
    expect(reasons(run)).toEqual(counted('too little free memory'));
  });

  test('no value is computed that would not fit, and the next run is replayed', async () => {
    warnings();
    const run = await record(
      async () => {
        const session = await InferenceSession.create(wide([op('Abs', 'x', 'b')]));
        leaveFree(110);
        for (const length of [3 * MIB, 1]) await session.run({ x: new ort.Tensor(new Float32Array(length)) });
      },
      { level: 'stats' },
    );
    expect([run.names, reasons(run)]).toEqual([['x', 'y', 'x', 'b', 'c', 'y'], counted('too little free memory')]);
  });

  test('no more sessions are kept between runs than leave as much free', async () => {
    const sessions = countSessions();
    const weights = Array.from({ length: 8 }, (_, i) => weight(`w${i}`, new Float32Array(MIB / 4), [1, MIB / 4]));
    const lookUps = weights.map(({ name }, i) => op('Gather', `${name} at`, `v${i}`, { axis: 1 }));
    const source = wide(
      [
        op('Cast', 'x', 'at', { to: T.int64 }),
        ...lookUps,
        op(
          'Sum',
          lookUps.map(({ output }) => output[0]),
          'b',
        ),
      ],
      weights,
    );
    const run = await record(async () => {
      const session = await InferenceSession.create(source);
      leaveFree(103);
      await session.run({ x: tensor([0]) });
      return sessions.open() - 1;
    });
    expect([run.values.v7, reasons(run)]).toEqual([[[0]], []]);
    expect(run.result).toBeLessThan(7);
  });

  test.each([
    ['0::/pod/app\n', '/sys/fs/cgroup/pod/app/memory.stat'],
    ['0::/pod/app\n', '/sys/fs/cgroup/memory.stat'],
    ['4:memory:/docker/1\n0::/\n', '/sys/fs/cgroup/memory/memory.stat'],
  ])("a cgroup's page cache counts as free (%j, %s)", (groups, path) => {
    const files = {
      '/proc/self/cgroup': groups,
      [path]: 'anon 900\nactive_file 30\ninactive_file 50\ntotal_active_file 30\n',
    };
    onTestFinished(() => vi.restoreAllMocks());
    vi.spyOn(process, 'constrainedMemory').mockReturnValue(1000);
    vi.spyOn(process, 'availableMemory').mockReturnValue(20);
    vi.spyOn(fs, 'existsSync').mockImplementation((file) => file in files);
    vi.spyOn(fs, 'readFileSync').mockImplementation((file) => files[file]);
    const spare = spareMemory();
    vi.restoreAllMocks();
    expect(spare).toBe(100);
  });

  test('a cgroup whose files may not be read is taken to hold only this process', () => {
    onTestFinished(() => vi.restoreAllMocks());
    vi.spyOn(process, 'constrainedMemory').mockReturnValue(1000);
    vi.spyOn(process.memoryUsage, 'rss').mockReturnValue(300);
    vi.spyOn(fs, 'readFileSync').mockImplementation(() => {
      throw new Error('Access to this API has been restricted');
    });
    const spare = spareMemory();
    vi.restoreAllMocks();
    expect(spare).toBe(700);
  });
});

// Last, as the adapter keeps these exports, of which it knows no file.
test('with no child process, as in a page, a fragile model is replayed only on the values of the real run', async () => {
  const isolated = countIsolatedSessions();
  const pairs = [
    [0.5, 2],
    [2, 2],
  ];
  const run = await withChangedFeeds(countdown(), pairs, { runtime: { ...ort } });
  expect([run.result, run.values.b, isolated()]).toEqual([[0, 0], [[1], [0]], 0]);
  expect(reasons(run)).toEqual(counted('might not survive other values'));
});
