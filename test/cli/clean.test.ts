import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { TensorDumpCollector } from '../../lib/index.js';
import { contents, filesBelow } from '../support/dump.js';
import { CLI, cli, ROOT, start } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

/** A folder with runs of these names, the oldest first. */
function folderWith(...runIds: string[]): string {
  const dir = scratch();
  for (const runId of runIds) recordRun((dump) => dump.record('t', f32(1)), { dir, runId, maxBytes: 1e6 });
  return dir;
}

const snapshotOf = (folder: string) => filesBelow(folder).map((path) => [path, readFileSync(path, 'hex')]);

test('lists the runs, and removes all but the newest that it is to keep', async () => {
  const dir = folderWith('c', 'b', 'a');
  const { code, stdout, stderr } = await cli(['clean', '--keep', '1'], { env: { TENSORDUMP_DIR: dir } });
  expect([code, stderr, readdirSync(dir)]).toEqual([0, '', ['a']]);
  expect(
    stdout
      .replaceAll(dir, '')
      .replace(/[\d.]+ kB/g, 'SIZE')
      .replace(/ +/g, ' '),
  ).toBe('remove SIZE /c\nremove SIZE /b\nkeep SIZE /a\nremoved 2 runs (SIZE)\n');
  expect(contents(dir).recorded).toBe(1);
});

test.each([
  [['--dry-run'], 'would remove 2 runs'],
  [['--keep', '3'], 'nothing to remove'],
])('with %j it changes nothing', async (flags, said) => {
  const dir = folderWith('a', 'b');
  const before = snapshotOf(dir);
  expect(await cli(['clean', dir, ...flags])).toMatchObject({ code: 0, stdout: expect.stringContaining(said) });
  expect(snapshotOf(dir)).toEqual(before);
});

test('removes one run, and killed runs of the first format', async () => {
  const dir = folderWith('a', 'b');
  await cli(['clean', '.'], { cwd: join(dir, 'a') });
  expect(readdirSync(dir)).toEqual(['b']);
  const golden = filesBelow(join(ROOT, 'test', 'golden')).find((path) => path.endsWith('arena')) as string;
  cpSync(dirname(dirname(golden)), join(dir, 'old'), { recursive: true });
  await cli(['clean', dir]);
  expect(readdirSync(dir)).toEqual([]);
});

test('leaves a run that is going on whole, with its streams that have ended', async () => {
  const dir = folderWith('old', 'job');
  const dump = new TensorDumpCollector({ dir, runId: 'job' });
  onTestFinished(() => void dump.finalizeSync());
  dump.record('t', f32(2));
  expect((await cli(['clean', dir])).stdout).toMatch(/^running .*job$/m);
  expect([readdirSync(dir), dump.finalizeSync().status, contents(dir).recorded]).toEqual([['job'], 'complete', 2]);
});

test("touches no file that is not a dump's, and follows no link", async () => {
  const [dir, outside] = [folderWith('a'), folderWith('linked')];
  const stream = dirname(filesBelow(dir).find((path) => path.endsWith('state')) as string);
  const own = [
    'notes.txt',
    'a/notes.txt',
    'a/house.budget',
    join(relative(dir, stream), 'notes.txt'),
    'db/shard-1-0-abcdef/state',
    'db/shard-1-0-abcdef/0000000000000000.segment',
  ].map((name) => join(dir, name));
  for (const path of own) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, 'mine');
  }
  cpSync(join(outside, 'linked'), join(dir, 'references', 'deeper'), { recursive: true });
  symlinkSync(join(outside, 'linked'), join(dir, 'link'));
  const linkedStream = dirname(filesBelow(outside).find((path) => path.endsWith('state')) as string);
  symlinkSync(linkedStream, join(dir, 'a', basename(linkedStream)));
  const untouched = () => [snapshotOf(outside), snapshotOf(join(dir, 'references'))];
  const before = untouched();

  const { code, stdout, stderr } = await cli(['clean', dir]);
  expect([code, stdout, stderr]).toEqual([
    0,
    expect.stringContaining('removed 1 run '),
    expect.stringMatching('stays'),
  ]);
  expect(readdirSync(stream)).toEqual(['notes.txt']);
  expect([...own, join(dir, 'a', '.gitignore')].filter((path) => !existsSync(path))).toEqual([]);
  expect(untouched()).toEqual(before);
});

test('a folder that is not there is an error only if it was named', async () => {
  const cwd = scratch();
  expect(await cli(['clean'], { cwd })).toMatchObject({ code: 0, stdout: 'nothing to remove in tensor-dumps\n' });
  expect(await cli(['clean', 'typo'], { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining('typo') });
  expect((await cli(['clean', '--keep', '-1'], { cwd })).code).toBe(2);
});

const hasScript = process.platform === 'linux' && spawnSync('script', ['--version']).status === 0;

test.runIf(hasScript).each([
  ['n', ['a']],
  ['y', []],
])('on a terminal it asks first, and takes %s for an answer', async (answer, left) => {
  const dir = folderWith('a');
  const command = `"${process.execPath}" "${CLI}" clean "${dir}"`;
  const { child, printed, ended } = start('script', ['-qec', command, '/dev/null']);
  await printed('[y/N]');
  expect(readdirSync(dir)).toEqual(['a']);
  child.stdin?.write(`${answer}\n`);
  expect([(await ended).code, readdirSync(dir)]).toEqual([0, left]);
});
