import { cpSync, readdirSync, readFileSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { checkDump, TensorDumpCollector } from '../../lib/index.js';
import { bytesBelow, contents, filesBelow } from '../support/dump.js';
import { preloaded } from '../support/preloaded.js';
import { cli, node, ROOT, start } from '../support/process.js';
import { recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { fixture } from './expect-numbered.js';

const ROOM = fixture('room.cjs');
const REQUESTS = join(ROOT, 'scripts', 'bench', 'programs', 'requests.cjs');
const REGISTER = ['--import', 'tensordump/register'];
const KiB = 2 ** 10;
const MiB = 2 ** 20;

const arenasBelow = (dir: string) => filesBelow(dir).filter((path) => path.endsWith('arena'));
const valuesIn = (path: string) => contents(path, { verify: true }).tensors.map((tensor) => tensor.read().at(-1));
const range = (count: number) => Array.from({ length: count }, (_, i) => i % 256);

const wrapped = (dir: string, args: unknown[], env = {}) =>
  cli(['run', '--dir', dir, '--', process.execPath, ROOM, ...args.map(String)], { env });
const startRegistered = (dir: string, args: unknown[], env = {}) =>
  start(process.execPath, [...REGISTER, ROOM, ...args.map(String)], {
    cwd: ROOT,
    env: { TENSORDUMP_DIR: dir, ...env },
  });
const registered = (dir: string, args: unknown[], env = {}) => startRegistered(dir, args, env).ended;

const recordAndDie = (dir: string, count: number, bytes: number, env = {}) =>
  registered(dir, ['die', count, bytes], env);

describe.each([
  ['the wrapper', wrapped],
  ['register', registered],
])('under %s', (_, run) => {
  test('children that record little take little, and their arenas are folded while their parent goes on', async () => {
    const dir = scratch();
    const { code, stdout } = await run(dir, ['killChildren', 6, 1, KiB]);
    expect(code).toBe(0);
    expect(Math.max(...JSON.parse(stdout).alive)).toBeLessThanOrEqual(256 * KiB);
    expect(valuesIn(dir)).toEqual(Array(6).fill(0));
    expect(bytesBelow(dir)).toBeLessThan(6 * 8 * KiB);
  });
});

test.each([
  ['TENSORDUMP_MAX_BYTES', 1],
  // The segments that the three are writing may come on top.
  ['TENSORDUMP_KEEP_LAST', 1 + 3 / 64],
])('%s holds with the arenas of busy children counted', async (variable, slack) => {
  const dir = scratch();
  const { stdout } = await wrapped(dir, ['killChildren', 3, 100, 100_000], { [variable]: '12MB' });
  const { alive, peak } = JSON.parse(stdout);
  expect(Math.max(...alive)).toBeGreaterThan(256 * KiB);
  expect(peak).toBeLessThanOrEqual(12e6 * slack + alive.length * 128 * KiB);
  expect(bytesBelow(dir)).toBeGreaterThan(9e6);
  expect(checkDump(dir, { verify: true }).damaged).toBe(0);
});

test('a program that is started again folds the arena of the run before it', async () => {
  const dir = scratch();
  await recordAndDie(dir, 50, 100_000);
  const [killed] = readdirSync(dir);
  expect(arenasBelow(dir)).toHaveLength(1);
  await registered(dir, ['record', 1, KiB]);
  expect(arenasBelow(dir)).toEqual([]);
  expect([contents(join(dir, killed)).status, valuesIn(join(dir, killed))]).toEqual(['killed', range(50)]);
});

test('a killed dump of the first format is left as it is', () => {
  const [dir, golden] = [scratch(), join(ROOT, 'test', 'golden', 'v1', 'killed')];
  cpSync(golden, join(dir, 'old'), { recursive: true });
  recordRun(() => {}, { dir, runId: 'old' });
  const copyOf = (path: string) => readFileSync(path.replace(golden, join(dir, 'old')));
  expect(filesBelow(golden).filter((path) => !copyOf(path).equals(readFileSync(path)))).toEqual([]);
});

test('a collector folds the arena of another process of its run, with no wrapper or parent to do so', async () => {
  const dir = scratch();
  const dump = new TensorDumpCollector({ dir, runId: 'job' });
  await recordAndDie(dir, 50, 100_000, { TENSORDUMP_RUN_ID: 'job' });
  await expect
    .poll(() => readdirSync(dir, { recursive: true }).join().match(/arena/g), { timeout: 60_000 })
    .toHaveLength(1);
  expect(valuesIn(dump.finalizeSync().path)).toEqual(range(50));
});

test('the arenas of a run that has failed are folded too', async () => {
  const dir = scratch();
  // The limit on a file's size fails the first process.
  const script = '(ulimit -f 4001; "$0" "$1" record 100 100000); "$0" "$1" die 1 1024';
  // After a failure a fold gets only a part of the stall timeout, which a sync on a busy disk could outlast.
  await cli(['run', '--dir', dir, '--stall-timeout', '400', '--', 'sh', '-c', script, process.execPath, ROOM]);
  expect([contents(dir).status, arenasBelow(dir)]).toEqual(['failed', []]);
});

test('an arena that had to stop growing is read, and folded, where it wraps', async () => {
  const dir = scratch();
  // Segments are far smaller than the limit on a file's size, and the arena would be larger.
  const limited = ['-c', 'ulimit -f 1100; exec "$@"', 'sh', process.execPath, ...REGISTER, ROOM, 'die', '150', '50001'];
  await start('sh', limited, { cwd: ROOT, env: { TENSORDUMP_DIR: dir, TENSORDUMP_KEEP_LAST: '20MB' } }).ended;
  const run = join(dir, readdirSync(dir)[0]);
  expect(statSync(arenasBelow(dir)[0]).size).toBeLessThanOrEqual(MiB);
  expect(valuesIn(run)).toEqual(range(150));
  recordRun(() => {}, { dir });
  expect([arenasBelow(dir), valuesIn(run)]).toEqual([[], range(150)]);
});

test('each of 24 open requests takes under 2 MiB of memory and of disk', async () => {
  const { memory, disk } = JSON.parse((await node([REQUESTS, scratch()])).stdout);
  expect(memory).toBeLessThan(2 * MiB);
  expect(disk).toBeLessThan(2 * MiB);
});

describe.runIf(process.platform === 'linux')('on a file system', () => {
  const odd = (oddity: string) => ({ LD_PRELOAD: preloaded(fixture('odd-disk.c')), ODD_DISK: oddity });

  test('that is on a network, each of 24 open requests takes under 2 MiB of memory', async () => {
    const { stdout, stderr } = await node([REQUESTS, scratch()], { env: odd('network') });
    expect(stderr).toContain('plain memory');
    expect(JSON.parse(stdout).memory).toBeLessThan(2 * MiB);
  });

  test.each(['the program', 'the others'])(
    'that hides the locks of %s, a running dump is neither folded nor cleaned',
    async (side) => {
      const hidden = odd('hidden-locks');
      const [own, others] = side === 'the program' ? [hidden, {}] : [{}, hidden];
      const dir = scratch();
      const { child, printed, ended } = startRegistered(dir, ['wait', 3, KiB], { ...own, TENSORDUMP_RUN_ID: 'job' });
      onTestFinished(() => void child.kill('SIGKILL'));
      await printed('recorded');
      await registered(dir, ['record', 1, KiB], others);
      expect((await cli(['clean', dir], { env: others })).stdout).toMatch(/^running .*job$/m);
      expect(arenasBelow(dir)).toHaveLength(1);
      child.stdin?.end();
      await ended;
      expect([contents(dir).status, valuesIn(dir)]).toEqual(['complete', range(3)]);
      expect(filesBelow(dir).join()).not.toMatch(/arena|heartbeat/);
    },
  );

  test('that hides locks, all survives a kill, and is cleaned once it has long been silent', async () => {
    const [dir, env] = [scratch(), odd('hidden-locks')];
    await recordAndDie(dir, 50, 100_000, env);
    expect(valuesIn(dir)).toEqual(range(50));
    for (const path of filesBelow(dir)) utimesSync(path, 0, 0);
    await cli(['clean', dir], { env });
    expect(readdirSync(dir)).toEqual([]);
  });

  test('whose best transfer is larger than its blocks, the reserve holds', async () => {
    const dir = scratch();
    const { stderr } = await registered(dir, ['record', 10, MiB], odd('large-transfers'));
    expect(stderr).toContain('the disk is nearly full');
    expect(contents(dir).tensors.map(({ stored }) => stored)).toEqual(Array(10).fill(false));
  });

  test('without fallocate, all is recorded and survives a kill', async () => {
    const dir = scratch();
    await recordAndDie(dir, 50, 100_000, { ...odd('no-fallocate'), TENSORDUMP_MAX_BYTES: '1GB' });
    expect(valuesIn(dir)).toEqual(range(50));
  });
});

describe('a dump that grows fast', () => {
  const ADVICE = /growing by \d+ MB a second.*--keep-last.*--max-bytes.*tensordump clean/g;

  test('is told once for the run, while the program goes on', async () => {
    const dir = scratch();
    for (const told of [1, 0]) {
      const { child, printed, ended } = startRegistered(dir, ['wait', 250, MiB], { TENSORDUMP_RUN_ID: 'job' });
      await printed(told ? 'growing' : 'recorded');
      child.stdin?.end();
      expect((await ended).stderr.match(ADVICE) ?? []).toHaveLength(told);
    }
  });

  test.each([
    ['is small', 20, {}],
    ['has a limit', 250, { TENSORDUMP_KEEP_LAST: '200MB' }],
  ])('is not told if it %s', async (_, count, env) => {
    expect((await registered(scratch(), ['record', count, MiB], env)).stderr).not.toContain('growing');
  });
});
