import { spawnSync } from 'node:child_process';
import { mkdirSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { contents } from '../support/dump.js';
import { preloaded } from '../support/preloaded.js';
import { cli, node, ROOT, start } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { expectNumbered, fixture } from './expect-numbered.js';

const STORAGE = fixture('storage.cjs');

function expectToldOnce({ code, stdout, stderr }, cause) {
  const summary = JSON.parse(stdout);
  expect(code).toBe(0);
  expect(stderr.trim().split('\n')).toEqual([expect.stringMatching(cause)]);
  expect(summary).toMatchObject({ status: 'failed', error: expect.stringMatching(cause), recorded: summary.taken });
  expect(summary.recorded + summary.dropped).toBe(400);
  return summary;
}

test('past ulimit -f the program goes on, is told once, and what was taken still opens', async () => {
  const dir = scratch();
  const ended = await start('sh', ['-c', 'ulimit -f 4001; exec "$@"', 'sh', process.execPath, STORAGE, dir]).ended;
  const { recorded, dropped } = expectToldOnce(ended, /File too large/);
  const dump = contents(dir, { verify: true });
  expect(dump).toMatchObject({ status: 'failed', recorded, dropped, holes: [{ cause: 'dropped', count: dropped }] });
  expect(recorded).toBeGreaterThan(5);
  expectNumbered(dump.tensors);
});

test('a folder that is deleted under the collector is reported', async () => {
  expectToldOnce(await node([STORAGE, scratch(), 'delete']), /deleted|No such file/);
});

test('a dir that cannot be made fails the dump and not the program, under the wrapper too', async () => {
  const file = join(scratch(), 'file');
  writeFileSync(file, '');
  expect(expectToldOnce(await node([STORAGE, join(file, 'dumps')]), /Not a directory/).recorded).toBe(0);
  const wrapped = await cli(['run', '--dir', join(file, 'dumps'), '--', process.execPath, '-e', 'process.exit(7)']);
  expect([wrapped.code, wrapped.stderr.trim().split('\n').length]).toEqual([7, 1]);
});

describe.runIf(process.platform === 'linux').each([
  ['hang', /no progress for 1000 ms/],
  ['full', /No space left/],
])('on a disk whose writes %s', (fault, cause) => {
  function onBadDisk(flags: string[], ...command: string[]) {
    const dir = scratch();
    const env = { LD_PRELOAD: preloaded(fixture('bad-disk.c')), BAD_DISK: fault };
    return { dir, ended: cli(['run', '--dir', dir, '--stall-timeout', '1', ...flags, '--', ...command], { env }) };
  }
  const WRAPPED = join(ROOT, 'test', 'cli', 'fixtures', 'wrapped.cjs');

  test('the program ends with its own status, is told once, and the arena has what was taken', async () => {
    const { dir, ended } = onBadDisk(['--buffer', '256KiB'], process.execPath, WRAPPED, 'megabytes');
    const { code, stderr } = await ended;
    expect([code, stderr.match(/recording has stopped.*/g)]).toEqual([0, [expect.stringMatching(cause)]]);
    const { status, tensors, dropped } = contents(dir, { verify: true });
    expect([status, tensors.length + dropped, tensors.length > 0]).toEqual(['failed', 100, true]);
    expect(tensors.map((tensor) => tensor.read()[0])).toEqual(tensors.map((_, i) => i));
  });

  test('--exit-on-nan still ends the whole command, and names the tensor', async () => {
    const script = `"${process.execPath}" "${WRAPPED}" steps; sleep 90`;
    expect(await onBadDisk(['--exit-on-nan'], 'sh', '-c', script).ended).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('ended at the first NaN, in loss at step 6'),
    });
  });
});

/** A real small file system, where this user may mount one. */
function mounted(skip, options) {
  const folder = join(scratch(), 'disk');
  mkdirSync(folder);
  if (spawnSync('mount', ['-t', 'tmpfs', '-o', options, 'tmpfs', folder]).status !== 0) skip('this user cannot mount');
  onTestFinished(() => void spawnSync('umount', ['-l', folder]));
  return folder;
}

test('on a disk that is filling, statistics take over from values, and check says so again', async ({ skip }) => {
  const dir = mounted(skip, 'size=16m');
  const { code, stdout, stderr } = await node([STORAGE, dir]);
  expect([code, JSON.parse(stdout).recorded]).toEqual([0, 400]);
  expect(stderr).toMatch(/^tensordump: the disk is nearly full.*\n$/);
  expect(checkDump(dir, { verify: true })).toMatchObject({
    damaged: 0,
    notes: [expect.stringContaining('nearly full')],
  });
  expectNumbered(contents(dir).tensors.filter(({ stored }) => stored));
});

test('the reserve holds when several processes, each with an arena, fill a disk together', async ({ skip }) => {
  const dir = mounted(skip, 'size=200m');
  const script = 'for i in 1 2 3 4; do "$0" "$1" record 600 100000 & done; wait';
  const command = ['sh', '-c', script, process.execPath, fixture('room.cjs')];
  const { stderr } = await cli(['run', '--dir', dir, '--buffer', '2MiB', '--', ...command]);
  expect([stderr.includes('nearly full'), stderr.includes('No space left')]).toEqual([true, false]);
  const { bavail, blocks } = statfsSync(dir);
  expect(bavail / blocks).toBeGreaterThan(0.025);
  expect(bavail / blocks).toBeLessThan(0.2);
});

test.for([
  ['full', 'size=48k', /No space left/],
  ['read-only', 'ro', /Read-only/],
])('a disk that is %s raises no signal', async ([, options, cause], { skip }) => {
  expectToldOnce(await node([STORAGE, mounted(skip, options)]), cause);
});
