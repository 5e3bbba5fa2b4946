import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { describe, expect, test } from 'vitest';
import { checkDump, diffDumps, withLabel } from '../../lib/index.js';
import { cli, ROOT } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const LIBRARY = JSON.stringify(join(ROOT, 'dist', 'index.js'));

/** A server's requests. The task ends on line 7, and a library in between makes the call. */
const SERVER = `interface Unused {
  field: number;
}
const { currentCollector, withLabel } = require(${LIBRARY});
const { call } = require('helper');
function serve(step: any, x: number): void {
  call(step.beginTask('root', { op: 'Sqrt', inputs: { x: Float32Array.of(x) } }), { y: Float32Array.of(Math.sqrt(x)) });
  step.end();
}
for (let id = 0; id < 50; id++) {
  withLabel('request ' + id, () => serve(currentCollector().beginStep('model'), process.argv.includes(String(id)) ? -1 : id));
}
`;

function build(cwd: string, options): void {
  const external = [JSON.parse(LIBRARY)];
  const bundle = { bundle: true, platform: 'node', external, absWorkingDir: cwd, outfile: 'out/server.cjs' };
  buildSync({ entryPoints: ['my server.ts'], sourcemap: true, ...bundle, ...options });
}

function project(options = {}): string {
  const cwd = scratch();
  mkdirSync(join(cwd, 'node_modules', 'helper'), { recursive: true });
  writeFileSync(join(cwd, 'node_modules/helper/index.js'), 'exports.call = (task, outputs) => task.end(outputs);');
  writeFileSync(join(cwd, 'my server.ts'), SERVER);
  build(cwd, options);
  return cwd;
}

const watch = (cwd: string, ...bad: string[]) =>
  cli(['run', '--dump-tensor=watch', '--', process.execPath, 'out/server.cjs', ...bad], { cwd });

test('a clean run says what was looked at, and check exits 0', async () => {
  const cwd = project();
  const { stderr } = await watch(cwd);
  expect(stderr).toContain('watched 50 steps, and recorded 0 tensors');
  const { code, stdout } = await cli(['check'], { cwd });
  expect(stdout).toMatch(
    /^No NaN or new Inf in the results of 50 watched steps\. The values inside .* not looked at\n/,
  );
  expect(code).toBe(0);
});

test.each([
  ['a map beside it', {}],
  ['an inline map, minified', { sourcemap: 'inline', minify: true }],
])('check gives the label and the line of the source, for a bundle with %s', async (_, options) => {
  const cwd = project(options);
  const { code, stderr } = await watch(cwd, '7', '8', '20', '21', '22');
  expect(code).toBe(0);
  expect(stderr.match(/^.* went wrong: .*$/gm)).toEqual([
    expect.stringMatching(
      /^tensordump: step 7 of model \(request 7\) went wrong: y of root holds a NaN\. It is kept in /,
    ),
  ]);
  expect(stderr).toContain('at my server.ts:7, under the label "request 7"');
  expect(stderr).toContain('5 of 50 watched steps went wrong. The dump has 3, the first few of each origin');
  expect(checkDump(join(cwd, 'tensor-dumps'))).toMatchObject({
    ok: false,
    watched: 50,
    nanOrigin: { label: 'request 7', source: { file: join(cwd, 'my server.ts'), line: 7 } },
  });
});

test('with no map, the line is that of the file that ran', async () => {
  const cwd = project({ sourcemap: false, bundle: false, external: undefined });
  await watch(cwd, '1');
  const { file, line } = checkDump(join(cwd, 'tensor-dumps')).nanOrigin.source;
  expect(readFileSync(file, 'utf8').split('\n')[line - 1]).toContain('call(step.beginTask');
});

test.each([
  ['over its files', "fs.cpSync('next', 'out', { recursive: true })"],
  ['by moving a folder into place', "fs.renameSync('out', 'old'); fs.renameSync('next', 'out')"],
])('a program that was deployed again while it ran, %s, gets no line from the new map', async (_, deploy) => {
  const cwd = project({ banner: { js: `{ const fs = require('node:fs'); ${deploy} }` } });
  writeFileSync(join(cwd, 'my server.ts'), `\n\n${SERVER}`);
  build(cwd, { banner: { js: '// next' }, outfile: 'next/server.cjs' });
  await watch(cwd, '1');
  expect(checkDump(join(cwd, 'tensor-dumps')).nanOrigin).toMatchObject({ label: 'request 1', source: null });
});

test('steps that were only counted keep the verdict from being clean', () => {
  const path = recordRun(
    (dump) => {
      for (let i = 0; i < 5; i++, dump.nextStep()) dump.record('y', f32(Infinity));
    },
    { level: 'watch' },
  );
  expect(checkDump(path).findings[0]).toMatchObject({
    severity: 'warning',
    text: expect.stringContaining('2 steps that went wrong were only counted'),
  });
});

describe('--label', () => {
  const served = (...ids: number[]) =>
    recordRun((dump) => {
      for (const id of ids) withLabel(`=${id}\u001b`, () => dump.beginStep('model').record('y', f32(id)));
    });
  const label = '=2\u001b';

  test('selects in ls, show and export', async () => {
    const path = served(1, 2, 3);
    const listed = await cli(['ls', path, '--label', label, '--json']);
    expect(JSON.parse(listed.stdout)).toMatchObject({ step: 1, label });
    expect((await cli(['show', path, 'y', '--label', label])).stdout).toContain('label =2\\u001b');
    const out = join(scratch(), 'y.npz');
    await cli(['export', path, '--label', label, '--format', 'npz', '--out', out]);
    expect(JSON.parse((await cli(['ls', out, '--json'])).stdout)).toMatchObject({ label, stats: { max: 2 } });
  });

  test('sets a request against itself in another run, or against a reference with no labels', () => {
    const reference = (y: number) => recordRun((dump) => dump.beginStep('model').record('y', f32(y)));
    const compare = (b: string) => diffDumps(served(1, 2, 3), b, { label });
    expect(compare(served(2, 3))).toMatchObject({ equal: true, compared: 1 });
    expect(compare(reference(2))).toMatchObject({ equal: true, compared: 1 });
    expect(compare(reference(1))).toMatchObject({ equal: false, compared: 1 });
    expect(compare(served(1, 3))).toMatchObject({ equal: false, compared: 0 });
  });
});
