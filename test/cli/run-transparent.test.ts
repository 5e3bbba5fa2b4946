import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { contents } from '../support/dump.js';
import { CLI, ROOT, start } from '../support/process.js';
import { scratch } from '../support/scratch.js';

const NODE = process.execPath;
const WRAPPED = join(import.meta.dirname, 'fixtures', 'wrapped.cjs');
const RUN = [NODE, CLI, 'run'];
const isLinux = process.platform === 'linux';

/** Starts a command in a new folder, as the leader of a new process group, which is killed when the test ends. */
function job([file, ...args]: string[], { cwd = scratch(), env = {} } = {}) {
  const started = start(file, args, { cwd, env: { TENSORDUMP_BUFFER: '1MB', ...env }, detached: true });
  const signalGroup = (signal) => process.kill(-(started.child.pid as number), signal);
  let isOver = false;
  started.child.on('close', () => {
    isOver = true;
  });
  onTestFinished(() => void (isOver || signalGroup('SIGKILL')));
  return { ...started, cwd, dumps: join(cwd, 'tensor-dumps'), signalGroup };
}

const inShell = (script: string, ...command: string[]) => ['sh', '-c', script, 'sh', ...command];
const runsIn = (dumps: string) => readdirSync(dumps).flatMap((name) => (name[0] === '.' ? [] : join(dumps, name)));
const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').trim().split(' ').map(Number);

describe('a signal', () => {
  const SIGNALS = 'SIGINT SIGTERM SIGQUIT SIGUSR1 SIGUSR2 SIGURG SIGIO SIGALRM SIGABRT SIGWINCH SIGCONT';

  test.each(['wrapper', 'group'])('that is sent to the %s reaches the command once', async (target) => {
    const { child, printed, ended, signalGroup } = job([...RUN, '--', NODE, WRAPPED, 'signalled'], {
      env: { SIGNALS },
    });
    child.setMaxListeners(0);
    await printed('pid');
    const signals = SIGNALS.split(' ') as NodeJS.Signals[];
    for (const [i, signal] of [...signals, ...signals].entries()) {
      if (target === 'group') signalGroup(signal);
      else child.kill(signal);
      await printed(`${signal} ${i + 1}`);
    }
    child.kill('SIGHUP');
    expect((await ended).code).toBe(40 + 2 * signals.length);
  });

  test.runIf(isLinux)('has its default effect: none for SIGURG, and death for SIGIO', async () => {
    const { child, printed, ended, dumps } = job([...RUN, '--', NODE, WRAPPED, 'idle']);
    await printed('pid');
    child.kill('SIGURG');
    child.kill('SIGIO');
    expect((await ended).signal).toBe('SIGIO');
    expect(contents(dumps)).toMatchObject({ status: 'killed', reason: 'SIGIO' });
  });

  test.each(['PIPE', 'USR1', 'KILL'])('that the command dies of ends the wrapper too: SIG%s', async (name) => {
    expect((await job([...RUN, '--', 'sh', '-c', `kill -${name} $$`]).ended).signal).toBe(`SIG${name}`);
  });

  test.runIf(isLinux)('that has only a number, and that the command dies of, ends the wrapper too', async () => {
    const { ended, dumps } = job(inShell('"$@"; echo $?', ...RUN, '--', 'sh', '-c', 'kill -40 $$'));
    expect((await ended).stdout).toBe('168\n');
    expect(contents(dumps)).toMatchObject({ status: 'killed', reason: 'SIG40' });
  });

  test.runIf(isLinux)('for the group reaches a command that has made a group of its own', async () => {
    const { printed, ended, signalGroup } = job([...RUN, '--', 'timeout', '90', NODE, WRAPPED, 'idle']);
    await printed('pid');
    signalGroup('SIGTERM');
    expect((await ended).signal).toBe('SIGTERM');
  });

  test.runIf(isLinux).each([
    ['under nohup', 'nohup "$@"', true],
    ['below a script that ignores it', 'trap "" HUP; "$@"; exit', true],
    ['otherwise', 'exec "$@"', false],
  ])('of hangup is ignored as with no wrapper: %s', async (_, script, survives) => {
    const command = [...RUN, '--', 'sh', '-c', 'echo ready; read line; echo survived'];
    const { child, printed, ended, signalGroup } = job(['bash', '-c', script, 'bash', ...command]);
    await printed('ready');
    signalGroup('SIGHUP');
    child.stdin.on('error', () => {}).end();
    expect(await ended).toMatchObject(survives ? { code: 0, stdout: 'ready\nsurvived\n' } : { signal: 'SIGHUP' });
  });

  test.runIf(isLinux)('still reaches the command when the sentinel, named after it, has been killed', async () => {
    const { child, printed, ended } = job([...RUN, '--', NODE, WRAPPED, 'signalled'], { env: { SIGNALS } });
    await printed('pid');
    // Once this has been passed on, the sentinel has answered.
    child.kill('SIGINT');
    await printed('SIGINT 1');
    const [, sentinel] = childrenOf(child.pid);
    expect(readFileSync(`/proc/${sentinel}/cmdline`, 'utf8')).toMatch(`sentinel of ${NODE} ${WRAPPED} signalled\0`);
    process.kill(sentinel, 'SIGKILL');
    child.kill('SIGHUP');
    expect((await ended).code).toBe(41);
  });
});

test('after SIGTERM to the group, a server drains for as long as it needs, though its launcher has gone', async () => {
  // The shell dies of SIGTERM at once, as the one below `npm start` does.
  const { child, printed, ended, signalGroup, dumps } = job([
    ...RUN,
    '--',
    ...inShell('"$@"; :', NODE, WRAPPED, 'server'),
  ]);
  const server = Number(/pid (\d+)/.exec(await printed('pid'))[1]);
  const exited = once(child, 'exit');
  signalGroup('SIGTERM');
  await printed('draining');
  expect(await exited).toEqual([null, 'SIGTERM']);
  process.kill(server, 'SIGUSR2');
  expect(await ended).toMatchObject({
    stdout: expect.stringMatching(/draining\nsaved\n$/),
    stderr: expect.stringContaining('still recording'),
  });
  expect(contents(dumps).tensors).toMatchObject([{ name: 'served' }, { name: 'saved' }]);
});

test("the core of a command that crashes is the command's", async ({ skip }) => {
  if (!isLinux || !/^core[^/]*$/.test(readFileSync('/proc/sys/kernel/core_pattern', 'utf8')))
    skip('cores go elsewhere');
  if (spawnSync('sh', ['-c', 'ulimit -c 4096']).status !== 0) skip('cores are not allowed');
  const { ended, cwd } = job(inShell('ulimit -c 4096; exec "$@"', ...RUN, '--', 'sh', '-c', 'kill -SEGV $$'));
  expect((await ended).signal).toBe('SIGSEGV');
  const cores = readdirSync(cwd).filter((name) => name.startsWith('core'));
  // A core's notes hold the process's name in 16 bytes, and then its arguments.
  const isShells = (name) => readFileSync(join(cwd, name)).includes(`${'sh'.padEnd(16, '\0')}sh -c kill`);
  expect(cores.map(isShells)).toEqual([true]);
});

test.runIf(isLinux).each([
  [0, ['--', NODE, WRAPPED, 'steps']],
  [7, ['--', 'sh', '-c', 'exit 7']],
  [0, ['--exit-after-step', '1', '--', NODE, WRAPPED, 'stepsInChild']],
  [127, ['--', 'no-such-program']],
])('a full standard error leaves the status %i: %j', async (code, args) => {
  expect((await job(inShell('exec "$@" 2>/dev/full', ...RUN, ...args)).ended).code).toBe(code);
});

test.each([23, 24, 26, 40])('under ulimit -n %i the command runs, or the cause is named', async (limit) => {
  const { code, stderr } = await job(inShell(`ulimit -n ${limit}; exec "$@"`, ...RUN, '--', 'sh', '-c', 'exit 7'))
    .ended;
  if (code !== 7) expect(stderr).toMatch(/too many open files/i);
  if (limit === 40) expect(code).toBe(7);
  expect(stderr).not.toMatch(/^ +at /m);
});

test('with no addon, the command runs at level off, and otherwise the reason is given', async () => {
  const run = (...flags) => job([NODE, '--no-addons', CLI, 'run', ...flags, '--', 'sh', '-c', 'exit 7']).ended;
  expect(await run('--dump-tensor=off')).toMatchObject({ code: 7, stderr: '' });
  for (const flags of [[], ['--dump-tensor=off', '--timeout', '90']])
    expect(await run(...flags)).toMatchObject({ code: 2, stderr: expect.stringContaining('addons are turned off') });
});

describe('the control channel', () => {
  async function listening() {
    const started = job([...RUN, '--', NODE, WRAPPED, 'channel']);
    return { ...started, channel: JSON.parse((await started.printed('ready')).split('\n')[0]) };
  }
  const dial = (address) =>
    connect(address)
      .on('error', () => {})
      .resume();
  const hungUp = (socket) => new Promise((resolve) => socket.on('close', resolve));

  test('ignores whoever lacks the secret, and their open connections do not keep the wrapper', async () => {
    const { child, channel, ended, dumps } = await listening();
    for (let i = 0; i < 20; i++) dial(channel.address);
    for (const text of ['1', ' 1', `${'0'.repeat(32)} 1`, `${channel.secret} 9`, 'x'.repeat(1e5)])
      await hungUp(dial(channel.address).end(text));
    child.stdin.end();
    expect([(await ended).code, contents(dumps).status]).toEqual([0, 'complete']);
  });

  test('serves a request among idle connections, and its secret is not in the dump', async () => {
    const { channel, ended, dumps } = await listening();
    for (let i = 0; i < 20; i++) dial(channel.address);
    dial(channel.address).end(`${channel.secret} 1`);
    expect((await ended).code).toBe(1);
    expect(spawnSync('grep', ['-r', channel.secret, dumps]).status).toBe(1);
  });

  test.each([
    ['a script, which does not go on', '"$@"; echo went on; exit 5', 'steps'],
    ['a worker of a grandchild', `sh -c '"$@"; sleep 90' sh "$@"; sleep 90`, 'stepsInWorker'],
    ['a program that has cleared its environment', '"$@"; sleep 90', 'stepsWithNoEnvironment'],
  ])('carries a stop from below %s', async (_, script, work) => {
    const { ended, dumps } = job([...RUN, '--exit-on-nan', '--', ...inShell(script, NODE, WRAPPED, work)]);
    expect(await ended).toMatchObject({ code: 1, stdout: expect.not.stringContaining('went on') });
    expect(contents(dumps)).toMatchObject({ status: 'aborted', reason: 'ended at the first NaN' });
  });
});

describe('a run inside a run', () => {
  test("is a run of its own, with neither the outer one's flags nor its NaN", async () => {
    const script = `"$1" "$3" steps; "$1" "$2" run --keep-last 9MB -- "$1" "$3" megabytes 2>inner; echo $?`;
    const flags = ['--max-bytes', '9MB', '--include', 'loss', '--run-id', 'outer'];
    const { ended, cwd, dumps } = job([...RUN, ...flags, '--', ...inShell(script, NODE, CLI, WRAPPED)]);
    const { code, stdout, stderr } = await ended;
    expect([code, stdout]).toEqual([0, expect.stringMatching(/\n0\n$/)]);
    expect(runsIn(dumps).map((path) => contents(path).recorded)).toEqual([100, 10]);
    expect(readFileSync(join(cwd, 'inner'), 'utf8')).not.toContain('loss');
    expect(stderr).toContain(`a run inside this one has a dump of its own, in ${runsIn(dumps)[0]}`);
  });

  test('stops only its own command, and leaves the status of the outer one alone', async () => {
    const inner = inShell('"$@"; echo inner $?', ...RUN, '--exit-on-nan', '--', NODE, WRAPPED, 'stepsInChild');
    const { ended, dumps } = job([...RUN, '--run-id', 'outer', '--', ...inner]);
    expect(await ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/inner 1\n$/) });
    expect(runsIn(dumps).map((path) => contents(path).status)).toEqual(['aborted', 'complete']);
  });

  test('keeps a variable that the user has set, and is apart from a run with no wrapper too', async () => {
    const cwd = scratch();
    mkdirSync(join(cwd, 'dumps'));
    const [file, ...args] = [...RUN, '--', NODE, WRAPPED, 'steps'].map((word) => JSON.stringify(word));
    writeFileSync(join(cwd, 'outer.cjs'), `require('node:child_process').spawnSync(${file}, [${args}]);`);
    const register = join(ROOT, 'dist', 'runtimes', 'register.js');
    await job([NODE, '-r', register, 'outer.cjs'], { cwd, env: { TENSORDUMP_DIR: 'dumps', TENSORDUMP_STEPS: '0-2' } })
      .ended;
    expect(
      runsIn(join(cwd, 'dumps'))
        .map((path) => contents(path).recorded)
        .sort(),
    ).toEqual([0, 3]);
  });
});
