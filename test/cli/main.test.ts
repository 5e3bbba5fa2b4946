import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLI, cli, node, ROOT, start } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const many = () =>
  recordRun((dump) => {
    for (let i = 0; i < 20_000; i++) dump.record(`t${i}`, f32(i));
  });

test('--version and --help print on standard output and exit 0', async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  expect(await cli(['--version'])).toMatchObject({ code: 0, stdout: `${version}\n` });
  expect(await cli(['--help'])).toMatchObject({ code: 0, stdout: expect.stringMatching(/\n {2}check +\w/) });
  expect(await cli(['help', 'show'])).toMatchObject({ code: 0, stdout: expect.stringContaining('--slice') });
});

test.each([
  [[], /Usage: tensordump/],
  [['chekc'], /unknown command 'chekc'\n\(Did you mean check\?\)/],
  [['ls', '--nope'], /unknown option '--nope'/],
  [['ls', '--step', '1.5'], /--step.*whole number/],
  [['ls', '--role', 'weight'], /value, input, output/],
  [['ls', '--dtype', 'float'], /bfloat16/],
  [['show', '.'], /missing required argument 'name'/],
  [['check'], /^tensordump: .*tensor-dumps.*tensordump run/],
  [['check', '.'], /^tensordump: /],
])('the wrong call %j exits 2 with a message and no stack', async (args, message) => {
  const { code, stdout, stderr } = await cli(args, { cwd: scratch() });
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/\n +at /);
});

test('the newest run of the default folder is taken and named, and a run that is given is not named', async () => {
  const cwd = scratch();
  const dir = join(cwd, 'tensor-dumps');
  recordRun((dump) => dump.record('old', f32(1)), { dir });
  const newest = recordRun((dump) => dump.record('new', f32(1)), { dir });
  for (const options of [{ cwd }, { env: { TENSORDUMP_DIR: dir } }]) {
    const { stdout, stderr } = await cli(['ls', '--json'], options);
    expect(JSON.parse(stdout).name).toBe('new');
    expect(stderr).toContain(newest.slice(cwd.length + 1));
    expect(JSON.parse((await cli(['show', 'new', '--json'], options)).stdout).head).toEqual([1]);
  }
  expect((await cli(['ls', `${newest}/`])).stderr).toBe('');
});

test('a command is quiet when piped into head', async () => {
  const script = '"$0" "$1" ls "$2" | head -n 1; exit $PIPESTATUS';
  const { code, stdout, stderr } = await start('bash', ['-c', script, process.execPath, CLI, many()]).ended;
  expect({ code, stderr, lines: stdout.split('\n').length }).toEqual({ code: 0, stderr: '', lines: 2 });
});

test('nothing is lost when the pipe is full and does not block', async () => {
  // Touching process.stdout makes the pipe non-blocking, and `read` takes a byte at a time.
  const script = `"$0" -e 'process.stdout; require(process.argv[1])' "$1" ls "$2" | { for i in $(seq 500); do read; done; wc -l; }`;
  const { stdout } = await start('bash', ['-c', script, process.execPath, CLI, many()]).ended;
  expect(Number(stdout)).toBe(20_001 - 500);
});

test('what other commands need is not loaded', async () => {
  const script = `process.on('exit', () => console.error(Object.keys(require.cache).join('\\n'))); require(process.argv[1])`;
  const { stderr } = await node(['-e', script, CLI, 'ls', recordRun((dump) => dump.record('x', f32(1)))]);
  expect(stderr).toMatch(/tensordump(\.\w+)?\.node/);
  expect(stderr).not.toMatch(/dist\/(?!cli\/(main|ls)\.js|errors\.js|dist-path\.js)|string-width|parquet|csv/);
});
