// The installs that compile the addon, from the last commit. Run by `npm run test:install`.
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { beforeAll, expect, test } from 'vitest';
import { runDemo } from '../../scripts/demo/demo.js';
import { ROOT } from '../support/process.js';
import { install, pack, runMainJob, succeed, workspace } from './consumer.js';

const folder = workspace();
const clone = folder('clone');

beforeAll(() => succeed(ROOT, ['git', 'clone', '--quiet', '.', clone]));

test('the package works when installed from a git URL', async () => {
  runMainJob(await install(folder('from-git'), [`git+${pathToFileURL(clone)}`]));
});

test('a fresh clone packs a tarball that works, and that compiles where it has no prebuild', async () => {
  const project = await install(folder('from-tarball'), ['--ignore-scripts', (await pack(clone)).tarball]);
  runMainJob(project);

  rmSync(join(project, 'node_modules/tensordump/prebuilds'), { recursive: true });
  await succeed(project, ['npm', 'rebuild', 'tensordump']);
  expect(existsSync(join(project, 'node_modules/tensordump/build/Release/tensordump.node'))).toBe(true);
  runMainJob(project);
});

test('npm ci in a clone gives a command that works', async () => {
  await succeed(clone, ['npm', 'ci', '--prefer-offline']);
  runDemo({ cli: join(clone, 'dist/cli/main.js'), folder: folder('from-clone'), quiet: true });
});
