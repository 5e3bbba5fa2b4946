import { execFileSync } from 'node:child_process';
import { appendFileSync, cpSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { filesBelow } from '../support/dump.js';
import { ROOT } from '../support/process.js';
import { commandOf, copyCheckout, install, pack, runMainJob, shell, succeed, workspace } from './consumer.js';

const folder = workspace();
const tool = (name: string) => join(ROOT, 'test', 'node_modules', '.bin', name);
const checkout = folder('checkout');
let packed: Awaited<ReturnType<typeof pack>>;
let project: string;

/** A PATH with Node, npm and a shell, and so with no compiler, make or Python. */
const bare = { PATH: folder('bin') };

beforeAll(async () => {
  for (const name of ['node', 'npm', 'sh']) {
    symlinkSync(execFileSync('sh', ['-c', `command -v ${name}`], { encoding: 'utf8' }).trim(), join(bare.PATH, name));
  }
  packed = await pack(await copyCheckout(checkout));
  project = await install(folder('a project'), [packed.tarball], bare);
});

describe('with no compiler', () => {
  test('the installed command finds the NaN of a real model', () => {
    expect(existsSync(join(project, 'node_modules/tensordump/build'))).toBe(false);
    runMainJob(project);
  });

  test('so does one that was installed with --ignore-scripts', async () => {
    runMainJob(await install(folder('no-scripts'), ['--ignore-scripts', packed.tarball], bare));
  });

  test('the command runs by its name', async () => {
    const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
    expect(await succeed(project, ['npm', 'exec', '--no', '--', 'tensordump', '--version'])).toBe(`${version}\n`);
  });
});

describe('the tarball', () => {
  test('is under 5 MB, and holds only what users need', () => {
    expect(packed.size).toBeLessThan(5e6);
    const shipped =
      /^(dist|prebuilds|native|docs)\/|^scripts\/\w+\.mjs$|^(binding\.gyp|package\.json|README\.md|LICENSE)$/;
    expect(packed.paths.filter((path) => !shipped.test(path))).toEqual([]);
  });

  test('passes publint', () => succeed(checkout, [tool('publint'), '--strict', packed.tarball]));

  test('passes attw', async () => {
    const attw = [tool('attw'), packed.tarball, '--no-definitely-typed'];
    await succeed(checkout, [...attw, '--exclude-entrypoints', 'vitest', 'browser']);
    // vitest itself cannot be required, and so neither can its set-up file.
    await succeed(checkout, [...attw, '--entrypoints', 'vitest', 'browser', '--profile', 'esm-only']);
  });

  test('is never made with a prebuild of other sources', async () => {
    appendFileSync(join(checkout, 'native/format/dtype.h'), '\n// a later edit\n');
    const { code, stderr } = await shell(checkout, ['npm', 'pack', '--dry-run'], { CXX: 'false' });
    expect(stderr).toContain('not made from these sources');
    expect(code).not.toBe(0);
    expect(readdirSync(join(checkout, 'prebuilds'), { recursive: true }).join()).not.toContain('.node');
  });
});

test('import and require give the same names, and share one state', async () => {
  const { onlyRequired, different, isShared } = JSON.parse(await succeed(project, ['node', 'both-ways.mjs']));
  expect({ onlyRequired, different, isShared }).toEqual({ onlyRequired: [], different: [], isShared: true });
});

test.each(['node16', 'bundler'])('the types resolve on TypeScript 5 with %s resolution', async (resolution) => {
  const compilerOptions = {
    ...{ strict: true, noEmit: true, target: 'es2022', lib: ['es2022'], skipDefaultLibCheck: true },
    ...{ module: resolution === 'bundler' ? 'esnext' : resolution, moduleResolution: resolution },
    ...{ types: ['node'], typeRoots: [join(ROOT, 'node_modules', '@types')] },
  };
  cpSync(join(project, 'typed.mts'), join(project, 'typed.cts'));
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['typed.mts', 'typed.cts'] }));
  await succeed(project, ['node', join(ROOT, 'test/node_modules/typescript-5/bin/tsc')]);
});

describe('only the dependencies in use are loaded', () => {
  const loadedBy = async (args: string[]) => {
    const { code, stderr } = await shell(project, ['node', '--require', './loaded.cjs', ...args]);
    expect(code, stderr).toBe(0);
    return JSON.parse(stderr.trim().split('\n').at(-1) as string);
  };

  test('by the library', async () => {
    expect(await loadedBy(['-e', "require('tensordump')"])).not.toContain('commander');
  });

  test('by tensordump --help', async () => {
    expect(await loadedBy([commandOf(project), '--help'])).toEqual(['commander']);
  });
});

test('the commands run from the installed package, and write nothing into it', async () => {
  const installed = () => filesBelow(join(project, 'node_modules/tensordump'));
  const before = installed();
  expect(before).toHaveLength(packed.paths.length);
  for (const line of [
    'run -- node record.cjs',
    // A second run, which diff compares with the first.
    'run --dump-tensor -- node record.cjs',
    'check',
    'ls',
    'show tensor-dumps x --json',
    'diff tensor-dumps tensor-dumps',
    'export --format csv --out x.csv',
    'export --format npz --out x.npz',
  ]) {
    await succeed(project, ['node', commandOf(project), ...line.split(' ')]);
  }
  expect(installed()).toEqual(before);
});
