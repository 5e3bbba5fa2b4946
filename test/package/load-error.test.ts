import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { node, ROOT } from '../support/process.js';
import { scratch } from '../support/scratch.js';

const MACHINE = `${process.platform}-${process.arch}`;
const hasGlibc = 'glibcVersionRuntime' in process.report.getReport().header;
const RECORD = "try { new (require('./').TensorDumpCollector)() } catch (e) { console.log(e.code, e.message) }";

/** A copy of the package whose one prebuild is the real addon, changed and put in the named folder. */
function packageWith(change: (addon: Buffer) => Buffer, machine = MACHINE): string {
  const root = scratch();
  for (const path of ['dist', 'package.json', 'native/sources.txt']) {
    cpSync(join(ROOT, path), join(root, path), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(root, 'node_modules'));
  mkdirSync(join(root, 'prebuilds', machine), { recursive: true });
  const addon = readFileSync(join(ROOT, 'build/Release/tensordump.node'));
  writeFileSync(join(root, 'prebuilds', machine, 'tensordump.node'), change(addon));
  return root;
}

const replace = (from: string, to: string) => (addon: Buffer) =>
  Buffer.from(addon.toString('latin1').replaceAll(from, to), 'latin1');

function forS390(addon: Buffer) {
  const [MACHINE_FIELD, S390] = [18, 22];
  addon.writeUInt16LE(S390, MACHINE_FIELD);
  return addon;
}

test.runIf(hasGlibc).each([
  ['glibc is too old', replace('GLIBC_2.', 'GLIBC_9.'), /needs glibc 9\.\d+.*\n.*npm rebuild tensordump/],
  ['libstdc++ is too old', replace('GLIBCXX_3.', 'GLIBCXX_9.'), /libstdc\+\+ with GLIBCXX_9.*\n.*npm rebuild/],
  ['the C library is another', replace('libc.so.6', 'libc.so\0\0'), /another C library.*\n.*npm rebuild/],
  ['the architecture is another', forS390, /another architecture.*\n.*install again on this machine/],
  ['the file is cut short', (addon) => addon.subarray(0, 10), /is damaged.*\n.*install again/],
])('the error says why and what to do when %s', async (_, change, expected) => {
  const { stdout } = await node(['-e', RECORD], { cwd: packageWith(change) });
  expect(stdout).toMatch(/^ERR_TENSORDUMP_ADDON /);
  expect(stdout).toMatch(expected);
});

test('with no prebuild for this machine, the command names those that there are, with no stack', async () => {
  const cwd = packageWith((addon) => addon, 'aix-ppc64');
  const { code, stderr } = await node(['dist/cli/main.js', 'run', '--', 'node', '-e', '0'], { cwd });
  expect(stderr).toMatch(/no prebuild for this machine \(there are some for aix-ppc64\).*\n.*npm rebuild tensordump/);
  expect(stderr).not.toContain('    at ');
  expect(code).toBe(2);
});

test('when addons are turned off, the error names the flag', async () => {
  const { stdout } = await node(['--no-addons', '-e', RECORD], { cwd: packageWith((addon) => addon) });
  expect(stdout).toContain('Start Node without --no-addons');
});

describe('where process.platform is win32', () => {
  const AS_WINDOWS = "Object.defineProperty(process, 'platform', { value: 'win32' })";
  function onWindows(...args: string[]) {
    const cwd = packageWith((addon) => addon);
    writeFileSync(join(cwd, 'windows.cjs'), AS_WINDOWS);
    return node(['-r', './windows.cjs', ...args], { cwd });
  }
  const USE =
    "const dump = require('./').currentCollector(); console.log(dump.record('x', new Float32Array(1)), dump.nextStep())";

  test('the install script succeeds, though nothing can be compiled', async () => {
    // With no binding.gyp and no prebuild that matches, any attempt fails.
    const cwd = packageWith((addon) => addon, 'aix-ppc64');
    cpSync(join(ROOT, 'scripts'), join(cwd, 'scripts'), { recursive: true });
    const args = ['--import', `data:text/javascript,${AS_WINDOWS}`, 'scripts/install.mjs'];
    expect(await node(args, { cwd })).toMatchObject({ code: 0, stderr: '' });
  });

  test('currentCollector is inert, and the preload says why', async () => {
    expect(await onWindows('-e', USE)).toMatchObject({ code: 0, stdout: 'false 1\n', stderr: '' });
    expect(await onWindows('-r', './dist/runtimes/register.js', '-e', USE)).toMatchObject({
      code: 0,
      stdout: 'false 1\n',
      stderr: 'tensordump: nothing is recorded on Windows. Use WSL 2.\n',
    });
  });

  test('what needs the addon names WSL', async () => {
    expect((await onWindows('-e', RECORD)).stdout).toMatch(/^ERR_TENSORDUMP_ADDON .*\n.*WSL 2/);
    expect(await onWindows('dist/cli/main.js', 'run', '--', 'true')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('WSL 2'),
    });
  });
});
