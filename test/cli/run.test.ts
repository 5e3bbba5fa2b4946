import { constants, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { bytesBelow, contents, filesBelow } from '../support/dump.js';
import { CLI, cli, node, ROOT, type Started, start } from '../support/process.js';
import { scratch } from '../support/scratch.js';

const WRAPPED = join(import.meta.dirname, 'fixtures', 'wrapped.cjs');

function run(flags: string[], work: string, env = {}) {
  const dir = join(scratch(), 'dumps');
  return {
    dir,
    ...start(process.execPath, [CLI, 'run', '--dir', dir, ...flags, '--', process.execPath, WRAPPED, work], { env }),
  };
}

const pidsIn = (text: string) => [...text.matchAll(/pid (\d+)/g)].map(([, pid]) => Number(pid));

function isAlive(pid: number): boolean {
  try {
    return !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

function awaitPids({ child }: Started, count: number): Promise<number[]> {
  let text = '';
  return new Promise((resolve) => {
    child.stdout?.on('data', (more) => {
      text += more;
      if (pidsIn(text).length >= count) resolve(pidsIn(text));
    });
  });
}

describe('the command', () => {
  test('keeps its streams, arguments, exit status and NODE_OPTIONS', async () => {
    const script =
      'process.stdin.pipe(process.stdout); console.error(process.argv.slice(1), process.title); process.exitCode = 9';
    const args = [CLI, 'run', '--dump-tensor', '--', process.execPath, '-e', script, '--', '--dir', 'a b'];
    const cwd = scratch();
    const { child, ended } = start(process.execPath, args, { cwd, env: { NODE_OPTIONS: '--title=mine' } });
    child.stdin?.end('piped');
    expect(await ended).toMatchObject({
      code: 9,
      stdout: 'piped',
      stderr: expect.stringMatching(/^\[ '--dir', 'a b' \] mine\n/),
    });
    expect(contents(join(cwd, 'tensor-dumps'))).toMatchObject({ status: 'aborted', reason: 'exit code 9' });
  });

  test('is followed by the count, the path, the first NaN and what to try next', async () => {
    const { dir, ended } = run([], 'steps');
    const path = () => join(dir, readdirSync(dir)[0]);
    expect((await ended).stderr.replaceAll(path(), 'PATH').split('\n')).toEqual([
      expect.stringMatching(/^tensordump: recorded 10 tensors in PATH \([\d.]+ \w+\)$/),
      'tensordump: NaN first seen in loss[0] at step 6',
      'tensordump: next: tensordump check PATH',
      '',
    ]);
  });

  test('that records nothing is told why', async () => {
    expect((await run(['--include', 'nope*'], 'steps').ended).stderr).toMatch(/nothing was captured: .*include nope\*/);
    expect((await cli(['run', '--dir', scratch(), '--', 'true'])).stderr).toMatch(
      /nothing was captured: .*supported runtime/,
    );
  });

  test('that does not exist gives the status of a shell', async () => {
    expect(await cli(['run', '--dir', scratch(), '--', 'no-such-program'])).toMatchObject({
      code: 127,
      stderr: 'tensordump: cannot run no-such-program: no such command\n',
    });
  });

  test('at level off leaves nothing and says nothing', async () => {
    const { dir, ended } = run(['--dump-tensor=off'], 'steps');
    expect([(await ended).stderr, existsSync(dir)]).toEqual(['', false]);
  });

  test('decides the status, so a pool that kills its worker is complete', async () => {
    const { dir, ended } = run([], 'pool');
    expect((await ended).code).toBe(0);
    expect(contents(dir)).toMatchObject({ status: 'complete', recorded: 1, streams: [{ status: 'killed' }] });
    expect(filesBelow(dir).filter((path) => path.endsWith('arena'))).toEqual([]);
  });
});

describe('options', () => {
  test('come from flags, which may repeat, before variables', async () => {
    const env = { TENSORDUMP_LEVEL: 'stats', TENSORDUMP_STEPS: '0', OMPI_COMM_WORLD_RANK: '3' };
    const { dir, ended } = run(['--steps', '3-4', '--include', 'loss', '--include', 'other'], 'steps', env);
    await ended;
    expect(contents(dir).tensors).toMatchObject([3, 4].map((step) => ({ step, stored: false, rank: 3 })));
  });

  test.each([
    [['--steps', '5-9', '--exit-after-step', '2'], /--steps and --exit-after-step/],
    [['--max-bytes', '1GB', '--keep-last', '1GB'], /--max-bytes and --keep-last/],
    [['--dump-tensor=off', '--exit-on-nan'], /--dump-tensor and --exit-on-nan/],
    [['--timeout', '5', '--hang-warning', '30'], /--hang-warning and --timeout/],
    [['--dump-tensor=all'], /--dump-tensor: expected one of/],
    [['--dump-tensor', 'node'], /or "--" before the command, received 'node'/],
    [['--no-such-flag'], /unknown option/],
  ])('%j are refused before anything starts', async (flags, message) => {
    const { dir, ended } = run(flags, 'steps');
    expect(await ended).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
    expect(existsSync(dir)).toBe(false);
  });

  test('--max-bytes holds for the whole run', async () => {
    const { dir, ended } = run(['--max-bytes', '3MB'], 'threeChildren');
    expect((await ended).stderr.match(/has reached maxBytes/g)).toHaveLength(1);
    const { recorded, dropped } = contents(dir);
    expect([recorded + dropped, recorded > 140]).toEqual([300, true]);
    expect(bytesBelow(dir)).toBeLessThanOrEqual(3e6);
  });

  test('--keep-last holds for the whole run', async () => {
    const { dir, ended } = run(['--keep-last', '3MB'], 'threeChildren');
    await ended;
    const { tensors, overwritten, holes } = contents(dir, { verify: true });
    expect([tensors.length + overwritten, new Set(tensors.map(({ name }) => name)).size]).toEqual([300, 2]);
    expect(holes.filter(({ cause }) => cause !== 'overwritten')).toEqual([]);
    expect(bytesBelow(dir)).toBeLessThanOrEqual(3e6);
  });
});

describe.each(['steps', 'stepsInWorker', 'stepsInChild'])('with %s', (work) => {
  test.each([
    [['--exit-on-nan', '--exit-after-step', '8'], 1, 'aborted', 7],
    [['--exit-on-nan', '--exit-after-step', '2'], 0, 'complete', 3],
  ])('%j ends the whole program with %i', async (flags, code, status, recorded) => {
    const { dir, ended } = run(flags, work);
    expect((await ended).code).toBe(code);
    expect(contents(dir)).toMatchObject({ status, recorded });
  });
});

test('with no wrapper, a NaN in a worker still ends the process', async () => {
  const dir = scratch();
  const env = { TENSORDUMP_DIR: dir, TENSORDUMP_EXIT_ON_NAN: '1' };
  expect((await node(['--import', 'tensordump/register', WRAPPED, 'stepsInWorker'], { env, cwd: ROOT })).code).toBe(1);
  expect(checkDump(dir)).toMatchObject({ status: 'aborted', firstNaN: { step: 6 } });
});

describe.runIf(process.platform === 'linux')('no process is left', () => {
  test('after --timeout, which exits 124 and names the unfinished tasks', async () => {
    const { dir, ended } = run(['--timeout', '5'], 'tree');
    const { code, stdout, stderr } = await ended;
    expect([code, pidsIn(stdout).map(isAlive)]).toEqual([124, [false, false, false, false]]);
    expect(stderr).toMatch(/unfinished: outer at step 0, inner at step 0/);
    expect(checkDump(dir)).toMatchObject({ status: 'killed', reason: 'timed out after 5 s' });
  });

  test('after the wrapper is killed', async () => {
    const started = run([], 'tree');
    const pids = await awaitPids(started, 4);
    started.child.kill('SIGKILL');
    // The pipes close only when every process that holds them has gone.
    expect((await started.ended).signal).toBe('SIGKILL');
    await expect.poll(() => pids.filter(isAlive)).toEqual([]);
    expect(contents(started.dir).status).toBe('killed');
  });
});

test('an exit option lets the exit listeners of the program finish', async () => {
  expect(await run(['--exit-after-step', '0'], 'slowExit').ended).toMatchObject({
    code: 0,
    stdout: 'step 0\ncleaned up\n',
  });
});

test('with no wrapper, a worker that the program leaves running shares its ending', async () => {
  const dir = scratch();
  await node(['--import', 'tensordump/register', WRAPPED, 'unreferencedWorker'], {
    env: { TENSORDUMP_DIR: dir },
    cwd: ROOT,
  });
  expect(contents(dir)).toMatchObject({ status: 'complete', recorded: 100 });
});

test('the command gets the other descriptors that the wrapper was given, and none of its own', async () => {
  const cwd = scratch();
  const script = `echo piped | "$@" run -- sh -c 'cat <&7 >&3; ls /dev/fd/' 3>out 7<&0; cat out`;
  const { stdout } = await start('sh', ['-c', script, 'sh', process.execPath, CLI], { cwd }).ended;
  // 4 is the one through which ls reads the folder. Very high ones come from whatever started the tests.
  expect(stdout.split(/\s+/).filter((word) => word && !(Number(word) > 99))).toEqual([
    '0',
    '1',
    '2',
    '3',
    '4',
    '7',
    'piped',
  ]);
});

test.runIf(process.platform === 'linux')("the command's piped streams stay blocking", async () => {
  const script = '"$@" -- cat /proc/self/fdinfo/1 /proc/self/fdinfo/2 2>&1 | cat';
  const { stdout } = await start('sh', ['-c', script, 'sh', process.execPath, CLI, 'run'], { cwd: scratch() }).ended;
  const flags = Array.from(stdout.matchAll(/^flags:\s+(\d+)/gm), ([, octal]) => Number.parseInt(octal, 8));
  expect(flags.map((bits) => bits & constants.O_NONBLOCK)).toEqual([0, 0]);
});
