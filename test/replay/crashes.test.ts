import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { countdown } from '../runtimes/onnx/hazards.js';
import { chain, graph, int64s, model, op, T, value, weight } from '../runtimes/onnx/models.js';
import { contentsOf, recordRun, tensor } from '../runtimes/onnx/recording.js';
import { CLI, start } from '../support/process.js';
import { recordRun as record } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { PROJECT, recorded, replayed, savedModel, x } from './project.js';

const [INDEX, GO, GO_ON] = [value('i', 'int64', []), value('go', 'bool', []), value('goOn', 'bool')];
const dumpOf = async (...values) => (await recordRun(chain(), { x: tensor(values) })).path;
const open = ({ unfinished }) =>
  unfinished.map(({ name, op, scalars }) => [op === 'InferenceSession.run' ? 'run' : name, scalars?.iteration]);

/** A Loop of five iterations, in which `nodes` make b of a and of n = x - i. */
function loopOf(nodes, weights) {
  const before = [op('Identity', 'go', 'goOn'), op('Sub', 'start i', 'n')];
  const body = graph([INDEX, GO, 'a'], [...before, ...nodes], [GO_ON, 'b']);
  const main = [op('Cast', 'x', 'start', { to: T.int64 }), op('Loop', ['five', '', 'x'], 'y', { body })];
  return model(graph('x', main, 'y', [int64s('five', [5], []), ...weights]));
}

/** The lowest integer over -1 is a trap on x86. */
const trapping = () =>
  loopOf([op('Div', 'lowest n', 'q'), op('Cast', 'q', 'b', { to: T.float32 })], [int64s('lowest', [-(2n ** 63n)])]);
const TRAPS = { feeds: { x: ['float32', [-1], [1]] } };

test.skipIf(process.arch !== 'x64').for(['full', 'watch'])(
  'the node that crashes inside a Loop is named, from level %s',
  async (level) => {
    const dump = await recorded(savedModel(trapping()), [x(9), TRAPS], { flags: [`--dump-tensor=${level}`] });
    expect(open(checkDump(dump))).toEqual([['run', undefined]]);
    const { code, stderr, runs, report } = await replayed(dump);
    expect([code, runs.length, report.reason]).toEqual([1, 1, 'SIGFPE']);
    expect(stderr).toContain('The run was killed (SIGFPE) inside Q (Div) at step 1');
    expect(open(report)).toEqual([
      ['run', undefined],
      ['Y', 0],
      ['Q', undefined],
    ]);
    expect(contentsOf(runs[0]).values.n).toEqual([[-1n]]);
  },
);

test('a Loop that never ends is named, and not the node of its body that was running', async () => {
  const flags = ['--model', savedModel(countdown()), '--timeout', '0.5'];
  const { code, stderr, runs, report } = await replayed(await dumpOf(0.5), flags);
  expect([code, runs.length]).toEqual([124, 1]);
  expect(stderr).toMatch(/timed out after 0.5 s\) inside Y \(Loop\) at step 0/);
  expect(open(report)).toEqual([
    ['run', undefined],
    ['Y', undefined],
  ]);
});

test('a node that fails inside a Loop is named', async () => {
  const lookup = loopOf([op('Gather', 'table n', 'b')], [weight('table', [1, 2])]);
  const { code, report } = await replayed(await dumpOf(1), ['--model', savedModel(lookup)]);
  expect([code, report.failed.first[0].name]).toEqual([1, 'B']);
});

test('a step that was only interrupted is replayed to its end', async () => {
  const [{ session, op: run }] = contentsOf((await recordRun(savedModel(chain()), { x: tensor([1]) })).path).tasks;
  const dump = record((collector) =>
    collector.beginStep('m').beginTask('m', { op: run, inputs: { x: Float32Array.of(1) }, session }),
  );
  const { code, stderr, runs, report } = await replayed(dump);
  expect([code, runs.length, report.ok, contentsOf(runs[0]).values.y]).toEqual([0, 1, true, [[-3]]]);
  expect(stderr).toContain('the crash or hang did not recur');
});

test.skipIf(process.platform !== 'linux')('a child that hangs does not outlive the command', async () => {
  const dir = scratch();
  const flags = ['--model', savedModel(countdown()), '--dir', dir];
  const { child } = start(process.execPath, [CLI, 'replay', await dumpOf(0.5), ...flags], { cwd: PROJECT });
  const { process: running } = await vi.waitFor(
    () => checkDump(dir).unfinished[0].process && checkDump(dir).unfinished[0],
    { timeout: 60_000 },
  );
  child.kill('SIGKILL');
  await once(child, 'exit');
  const isRunning = () => /^State:\s+[^Z]/m.test(readFileSync(`/proc/${running.pid}/status`, 'utf8'));
  await vi.waitUntil(
    () => {
      try {
        return !isRunning();
      } catch {
        return true;
      }
    },
    { timeout: 60_000 },
  );
});
