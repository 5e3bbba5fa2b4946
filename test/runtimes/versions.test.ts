import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ADAPTERS } from '../../lib/runtimes/adapters.js';
import { Registry } from '../../lib/runtimes/registry.js';
import { node, ROOT } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { contents, REGISTER } from './captured.js';

const INSTALLED = join(ROOT, 'test', 'node_modules');

/** The entry file of a package that has only its manifest. */
function entryOf(name: string, version: string) {
  const folder = join(scratch(), 'node_modules', name);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ name, version }));
  return join(folder, 'dist', 'index.js');
}

function warnings(adapter: string, ...loads: [exports: object, file?: string][]) {
  const printed = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => printed.mockRestore());
  const [note, attach] = [vi.fn(), vi.fn()];
  const registry = new Registry({ collector: () => ({ note }) });
  const entry = { ...registry.entries.get(adapter), load: () => ({ attach }) };
  for (const load of loads) registry.attach(entry, ...load);
  expect(attach).toHaveBeenCalledTimes(loads.length);
  return note.mock.calls.flat();
}

test.each([
  ['1.9.0', 1],
  ['1.13.1', 1],
  ['1.14.0', 0],
  ['1.21.0-dev.20250206', 0],
  ['1.30.7', 0],
  ['1.32.0', 1],
  ['1.140.0', 1],
  ['2.20.0', 1],
])('onnxruntime-node %s gets %i warnings', (version, count) => {
  expect(warnings('onnx', [{}, entryOf('onnxruntime-node', version)])).toEqual(
    Array(count).fill(expect.stringContaining(`onnxruntime-node ${version} is not a tested version (1.14 to 1.31)`)),
  );
});

test('the packages of one runtime get one warning between them', () => {
  const loads = ['tfjs-core', 'tfjs-layers', 'tfjs'].map((name) => [{}, entryOf(`@tensorflow/${name}`, '2.8.6')]);
  expect(warnings('tfjs', ...loads)).toEqual([expect.stringContaining('tfjs-core 2.8.6')]);
});

test('a bundled runtime is known by the version that it exports, if it does', () => {
  expect(warnings('tfjs', [{ version_core: '2.8.6' }])).toEqual([expect.stringContaining('2.8.6')]);
  expect(warnings('onnx', [{ env: { versions: { web: '9.0.0' } } }])).toEqual([expect.stringContaining('web 9.0.0')]);
  expect(warnings('jax', [{}])).toEqual([]);
});

test('the versions that these tests run are within the ranges', () => {
  for (const { name, tested } of ADAPTERS) {
    expect(warnings(name, ...Object.keys(tested).map((it) => [{}, join(INSTALLED, it, 'index.js')]))).toEqual([]);
  }
});

test.each([
  ['app.cjs', "const { numpy } = require('@jax-js/jax');"],
  ['app.mjs', "import { numpy } from '@jax-js/jax';"],
])('%s is told once of an untested version, which is still recorded', async (file, load) => {
  const cwd = scratch();
  cpSync(join(INSTALLED, '@jax-js'), join(cwd, 'node_modules', '@jax-js'), { recursive: true });
  const manifest = join(cwd, 'node_modules', '@jax-js', 'jax', 'package.json');
  writeFileSync(manifest, JSON.stringify({ ...JSON.parse(readFileSync(manifest, 'utf8')), version: '0.9.0' }));
  writeFileSync(join(cwd, file), `${load} numpy.array([1, 2]).neg();`);
  const { stderr } = await node(['--import', REGISTER, file], { cwd });
  expect(stderr).toMatch(
    /^tensordump: @jax-js\/jax 0.9.0 is not a tested version .*\ntensordump: the dump is in .*\n$/,
  );
  const { notes, values } = contents(join(cwd, 'tensor-dumps'));
  expect([notes.length, values('neg')]).toEqual([1, [[-1, -2]]]);
});
