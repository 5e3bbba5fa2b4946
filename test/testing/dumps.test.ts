import { cpSync, existsSync, mkdirSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { checkDump, openDump } from '../../lib/index.js';
import { atHand, dumpIn, hasJest, listed, project, RUNNERS, type Runner } from './project.js';

function namesIn(path: string) {
  const dump = openDump(path);
  const names = [...dump.tensors()].map(({ name }) => name);
  dump.close();
  return names;
}

const keptUnder = (runner: Runner) => ({
  'fails with a NaN': ['x', 'y'],
  'fails with ../a/b 层 and a string': ['odd'],
  'fails with a shared error one': ['one'],
  'fails with a shared error two': ['two'],
  'fails softly': ['soft'],
  'fails by timing out': ['before'],
  'fails in a hook': ['before', 'doomed', 'after'],
  'fails beside others b': runner === 'jest' ? ['b1', 'b2'] : ['before', 'b1', 'b2', 'after'],
  'fails under them': ['frozen'],
  'fails every time': ['again'],
});

const MODES: [Runner, string][] = [
  ['vitest', '--pool=forks'],
  ['vitest', '--pool=threads'],
  ['vitest', '--pool=vmForks'],
  ['vitest', '--pool=vmThreads'],
  ['vitest', '--pool=threads --no-isolate --maxWorkers=1'],
  ['jest', '--runInBand --detectOpenHandles'],
  ['jest', '--maxWorkers=2'],
  ['jest', '--runInBand --forceExit'],
];

test.each(atHand(MODES))('%s %s keeps the dumps of failed tests, and no others', async (runner, flags) => {
  const kept = keptUnder(runner);
  const { run, dumps } = project('api.js', 'dumps.test.js', 'retries.test.js');
  const { code, failures, output, passed } = await run(runner, flags.split(' '));

  expect(Object.keys(failures).sort(), output).toEqual(
    [...Object.keys(kept), 'fails having recorded nothing', 'fails by passing'].sort(),
  );
  expect([code, passed]).toEqual([1, 18]);
  for (const [title, names] of Object.entries(kept)) {
    const path = dumpIn(failures[title]);
    expect([title, dirname(path), namesIn(path), checkDump(path).status]).toEqual([title, dumps, names, 'aborted']);
    expect(output).toContain(path);
  }
  const all = listed(dumps).map((name) => namesIn(join(dumps, name)));
  expect(all.sort()).toEqual([...Object.values(kept), ['again'], ['again'], ['surprise']].sort());
  expect(output).toMatch(/The dump is in .*fails-by-passing/);

  expect(failures['fails with a NaN']).toMatch(
    /the first NaN is at \[1\].*NaN born in log at step 0, in y\[1\].*dumps\.test\.js:\d+/s,
  );
  expect(failures['fails by timing out']).toMatch(/inside stuck/);
  expect(failures['fails having recorded nothing']).not.toContain('tensordump:');
  expect(failures['fails with a shared error two'].match(/The dump is in/g)).toHaveLength(1);
  expect(checkDump(dumpIn(failures['fails in a hook']))).toMatchObject({
    reason: 'the test failed: in afterEach',
    notes: ['the test "hooks > fails in a hook" in dumps.test.js'],
  });
  expect(basename(dumpIn(failures['fails under them']))).toMatch(/^2\d{7}-\d{6}-fake-timers-fails-under-them-\w{6}$/);
  expect(output).not.toMatch(/open handle|did not exit|failed to exit|prevents .* from exiting|Unhandled/);
});

test.each(RUNNERS)('under %s, a test that records nothing loads no addon', async (runner) => {
  const { code, passed, output } = await project('idle.test.js').run(runner);
  expect([code, passed], output).toEqual([0, 2]);
});

test.each(RUNNERS)('a passing run of %s leaves nothing, though its workers share the folder', async (runner) => {
  const { run, folder, dumps } = project('passing.test.js');
  cpSync(join(folder, 'passing.test.js'), join(folder, 'second.test.js'));
  const { code, passed, output } = await run(runner, ['--maxWorkers=2']);
  expect([code, passed, existsSync(dumps)], output).toEqual([0, 16, false]);
  expect(output).not.toContain('tensordump:');
});

test('a folder named by TENSORDUMP_DIR is removed only as far as it was made', async () => {
  const { run, folder } = project('passing.test.js');
  mkdirSync(join(folder, 'mine'));
  expect((await run(RUNNERS.at(-1), [], { TENSORDUMP_DIR: 'mine/a/b' })).passed).toBe(8);
  expect([existsSync(join(folder, 'mine')), listed(join(folder, 'mine'))]).toEqual([true, []]);
});

test.runIf(hasJest)('the last failure of a concurrent test that is tried again names its dump', async () => {
  const { failures, output } = await project('concurrent-retries.test.js').run('jest');
  expect(failures, output).toEqual({ 'fails beside others': expect.stringContaining('The dump is in') });
  expect(namesIn(dumpIn(failures['fails beside others']))).toEqual(['x']);
});

test.runIf(hasJest)('at level off a failure has no dump', async () => {
  const { run, dumps } = project('api.js', 'passing.test.js', 'retries.test.js');
  const { failures, passed } = await run('jest', ['-i'], { TENSORDUMP_LEVEL: 'off' });
  expect(failures['fails every time']).toMatch(/^Error: again\n +at/);
  expect([passed, existsSync(dumps)]).toEqual([8, false]);
});

test.each(RUNNERS)('the dump of a test that hangs survives a kill of %s', async (runner) => {
  const { launch, dumps } = project('hang.test.js');
  const { child, printed, ended } = launch(runner, runner === 'vitest' ? ['--pool=threads'] : []);
  // The dump of the test before it goes, though the runner never has another turn.
  await printed('spinning')
    .then(() => expect.poll(() => listed(dumps), { timeout: 60_000 }).toEqual([expect.stringContaining('spins')]))
    .finally(() => child.kill('SIGKILL'));
  await ended;
  expect(checkDump(dumps)).toMatchObject({
    status: 'killed',
    unfinished: [{ name: 'spin', inputs: [{ name: 'x' }] }],
    notes: ['the test "spins" in hang.test.js'],
  });
});

test.each(RUNNERS)('under tensordump run, the flags set the collectors of the tests of %s', async (runner) => {
  const { run, dumps } = project('api.js', 'retries.test.js');
  const { code, failures } = await run(runner, [], {}, ['--dump-tensor=stats', '--run-id', 'whole']);
  expect([code, Object.keys(failures), listed(dumps).length]).toEqual([1, ['fails every time'], 4]);
  const dump = openDump(dumpIn(failures['fails every time']));
  expect([...dump.tensors()]).toMatchObject([{ name: 'again', stored: false }]);
  dump.close();
  expect(checkDump(join(dumps, 'whole')).notes).toEqual([expect.stringContaining('a dump of its own')]);
});

test.runIf(hasJest)(
  "the library works in jest's concurrent tests without the set-up file, and leaves jest as it is",
  async () => {
    const { code, failures, passed } = await project('api.js', 'bare.test.js').run('jest', [
      '--config={"transform":{}}',
    ]);
    expect({ code, failures, passed }).toEqual({ code: 0, failures: {}, passed: 2 });
  },
);
