// What `npm run release` made, on other runtimes and processors. Run by `npm run test:platforms`, on x64 Debian with
// micromamba, zig, and the packages doctest-dev, qemu-user and libc6-arm64-cross.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { prebuildFile } from '../../scripts/prebuild.mjs';
import { TARGETS } from '../../scripts/release/targets.js';
import { ROOT } from '../support/process.js';
import { commandOf, copyCheckout, install, pack, runMainJob, shell, succeed, workspace } from './consumer.js';

const folder = workspace();

const RUNTIMES = [
  ['nodejs=20.19', 'node'],
  ['nodejs=22', 'node'],
  ['nodejs=24', 'node'],
  ['bun=1.3', 'bun'],
];

const ENDINGS = [
  ['finalize', 0, 'complete'],
  ['finalizeSync', 0, 'complete'],
  ['return', 0, 'complete'],
  ['exit', 3, 'aborted'],
  ['throw', 1, 'aborted'],
  ['reject', 1, 'aborted'],
  ['kill', 'SIGKILL', 'killed'],
  ['terminate', 0, 'aborted'],
] as const;

/** Bun runs no cleanup hook in a terminated worker. */
const STATUS_ON_BUN = { terminate: 'killed' };

describe('the installed package', () => {
  let packed: Awaited<ReturnType<typeof pack>>;
  let project: string;

  beforeAll(async () => {
    packed = await pack(await copyCheckout(folder('checkout')));
    project = await install(folder('project'), ['--ignore-scripts', packed.tarball]);
  });

  test('has every prebuild in under 5 MB', () => {
    expect(packed.paths).toEqual(expect.arrayContaining(TARGETS.map(prebuildFile)));
    expect(packed.size).toBeLessThan(5e6);
  });

  describe.each(RUNTIMES)('on %s', (spec, name) => {
    const prefix = join(ROOT, '.tools', spec.replace('=', '-'));
    const runtime = join(prefix, 'bin', name);
    const tensordump = (...args: string[]) => shell(project, [runtime, commandOf(project), ...args]);
    const check = async (dir: string) => JSON.parse((await tensordump('check', '--verify', '--json', dir)).stdout);

    beforeAll(async () => {
      if (existsSync(runtime)) return;
      await succeed(ROOT, ['micromamba', 'create', '-y', '-q', '-p', prefix, '-c', 'conda-forge', spec]);
    });

    test.each(ENDINGS)('keeps every tensor when the program ends by %s', async (ending, exit, status) => {
      const dir = folder(`${spec}-${ending}`);
      const { code, signal, stderr } = await shell(project, [runtime, 'exits.cjs', ending, dir]);
      expect(signal ?? code, stderr).toBe(exit);
      expect(await check(dir)).toMatchObject({
        status: (name === 'bun' && STATUS_ON_BUN[ending]) || status,
        recorded: 2,
        dropped: 0,
        firstNaN: { name: 'small', index: 2 },
      });
    });

    test('records a program under run', async () => {
      const dir = folder(`${spec}-run`);
      const preload = name === 'bun' ? ['--preload', 'tensordump/register'] : [];
      expect(await tensordump('run', '--dir', dir, '--', runtime, ...preload, 'record.cjs')).toMatchObject({ code: 0 });
      expect(await check(dir)).toMatchObject({ status: 'complete', recorded: 1 });
    });

    test.runIf(name === 'node')('finds the NaN of a real model', () => runMainJob(project, runtime));
  });
});

test.each([
  ['aarch64-linux-gnu.2.28', ['qemu-aarch64', '-L', '/usr/aarch64-linux-gnu']],
  ['x86_64-linux-musl', []],
])('the C++ tests pass on %s', async (triple, emulator) => {
  const units = (await succeed(ROOT, ['node', 'scripts/units.mjs', 'build-platforms'])).trim().split('\n');
  const tests = readdirSync(join(ROOT, 'test/native')).map((name) => `test/native/${name}`);
  const sources = [...units, ...tests].filter((file) => /(?<!-binding)\.cpp$/.test(file));
  const program = join(folder(triple), 'native_tests');
  const flags = ['-std=gnu++20', '-O2', '-fPIC', '-s', '-pthread', '-Inative', '-idirafter', '/usr/include'];
  await succeed(ROOT, ['zig', 'c++', '-target', triple, ...flags, ...sources, '-o', program]);
  expect(await succeed(ROOT, [...emulator, program])).toMatch(/test cases: +[1-9]\d* .* 0 failed/);
});
