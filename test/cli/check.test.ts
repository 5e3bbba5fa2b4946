import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkDump, openDump } from '../../lib/index.js';
import { cli, start } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const overflowing = () =>
  recordRun((dump) => {
    dump.beginTask('exp', { inputs: { x: f32(0, 100) } }).end({ e: f32(1, Infinity) });
    dump.beginTask('div', { inputs: { a: f32(1, Infinity), b: f32(Infinity) } }).end({ p: f32(0, Number.NaN) });
  });

const numbered = (options) =>
  recordRun((dump) => {
    for (let i = 0; i < 100; i++) dump.record(`t${i}`, new Float32Array(2 ** 15).fill(i));
  }, options);

test('the first line is the answer, and the inputs and the Inf behind it follow', async () => {
  expect(await cli(['check', overflowing()])).toMatchObject({
    code: 1,
    stdout: `\
NaN born in div at step 0, in p[1]: Inf divided by Inf
  input   a  float32 [2]  1  1 Inf; Inf at that place
  input   b  float32 [1]     1 Inf; Inf at that place
  output  p  float32 [2]  0  1 NaN

  It comes from an Inf born in exp at step 0, in e[1]: overflow
    input   x  float32 [2]  0 to 100  100 at that place
    output  e  float32 [2]  1         1 Inf

run  complete, 5 tensors in step 0
`,
  });
});

test('--json prints what checkDump returns', async () => {
  const path = overflowing();
  const { code, stdout } = await cli(['check', path, '--json']);
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toStrictEqual(checkDump(path));
});

test('a mask is shown as an Inf, with exit 0', async () => {
  const { code, stdout } = await cli(['check', recordRun((dump) => dump.record('mask', f32(0, -Infinity)))]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/^No NaN in 1 tensor; 1 holds an Inf\n.*mask\[1\].*looks like a mask/s);
});

test('a task that hangs is named with its inputs, while it runs and after kill -9', async () => {
  const dir = scratch();
  const program = start(process.execPath, [join(import.meta.dirname, 'fixtures', 'hang.cjs'), dir]);
  await program.printed('spinning');
  const live = await cli(['check', dir]);
  program.child.kill('SIGKILL');
  await program.ended;
  expect(live).toMatchObject({ code: 1, stdout: expect.stringMatching(/^The run is still going.* inside spin/) });
  const { code, stdout } = await cli(['check', dir]);
  expect(code).toBe(1);
  expect(stdout).toMatch(
    /^The run was killed.* inside spin at step 0\n {2}input {2}weights {2}float32 \[2\] {2}-2 to 5\n/,
  );
  expect(stdout).toContain('killed, 15 tensors');
});

test('tensors past a size limit are a finding, with their count and reason', async () => {
  const path = numbered({ maxBytes: 2 ** 22 });
  const { code, stdout } = await cli(['check', path]);
  expect(code).toBe(1);
  expect(stdout).toMatch(
    new RegExp(`^${100 - checkDump(path).recorded} tensors were dropped.*\n {2}\\d+ tensors: \\w`),
  );
});

test('tensors that keepLastBytes removed are said, and are no finding', async () => {
  const { code, stdout } = await cli(['check', numbered({ keepLastBytes: 2 ** 22 })]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/\noverwritten +\d+ tensors/);
});

test('--verify finds a flipped bit among the values, and still reads what follows', async () => {
  const marker = f32(1.25, 2.5, 3.75, 5, 6.25);
  const path = recordRun((dump) => {
    dump.record('hit', marker);
    dump.record('after', f32(Number.NaN));
  });
  expect((await cli(['check', path, '--verify'])).stdout).toContain('verified');
  for (const name of readdirSync(path, { recursive: true })) {
    const file = join(path, name);
    const bytes = statSync(file).isFile() ? readFileSync(file) : Buffer.of();
    const at = bytes.indexOf(Buffer.from(marker.buffer));
    if (at >= 0) writeFileSync(file, bytes.fill(1, at, at + 1));
  }
  expect((await cli(['check', path, '--verify'])).stdout).toMatch(/after\[0\].*The dump is damaged in 1 place\n/s);
  expect(checkDump(path, { verify: true })).toMatchObject({ ok: false, damaged: 1, verified: true });
  using verifying = openDump(path, { verify: true });
  expect(checkDump(verifying, { verify: true }).damaged).toBe(1);
});

test('a dump with nothing in it says so, and why', async () => {
  const plain = await cli(['check', recordRun(() => {})]);
  expect(plain.stdout).toMatch(/^Nothing was recorded/);
  const filtered = await cli(['check', recordRun((dump) => dump.record('x', f32(1)), { include: ['y'] })]);
  expect(filtered.stdout).toMatch(/^Nothing was recorded.*\nfiltered /s);
});

test('the ranks that were found are listed', async () => {
  const dir = scratch();
  for (const rank of [0, 1, 2, 5])
    recordRun((dump) => dump.record('x', f32(rank === 2 ? Number.NaN : 1)), { dir, rank, runId: 'job' });
  expect((await cli(['check', dir])).stdout).toMatch(/ranks +0-2, 5 on \S+\n +first NaN at step 0 on rank 2\n/);
});

test('names cannot drive the terminal in any command', async () => {
  const name = 'a\u001b[2J\rb';
  const path = recordRun((dump) => {
    dump.note(name);
    dump.beginTask(name, { inputs: { [name]: f32(1e9) }, scalars: { [name]: name } }).end({ [name]: f32(Number.NaN) });
    dump.beginTask(name).fail(new Error(`${name}\n${name}`));
    dump.beginTask(name, { op: `${name}2` });
  });
  for (const args of [
    ['check', path],
    ['ls', path],
    ['show', path, name],
    ['show', path, 'a'],
  ]) {
    const { stdout, stderr } = await cli(args);
    expect(stdout + stderr).toContain('a\\u001b[2J\\u000db');
    expect(stdout + stderr).not.toContain('\u001b');
  }
});
