import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { checkDump } from '../../dist/index.js';
import { contents } from '../support/dump.js';
import { cli, node, start } from '../support/process.js';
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

test.for([
  ['full', 'size=48k', /No space left/],
  ['read-only', 'ro', /Read-only/],
])('a disk that is %s raises no signal', async ([, options, cause], { skip }) => {
  expectToldOnce(await node([STORAGE, mounted(skip, options)]), cause);
});
