// pnpm, which hoists nothing into sight, and Yarn's Plug'n'Play, which has no node_modules. All else installs with npm.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, inject, test } from 'vitest';
import { succeed } from '../package/consumer.js';
import { CACHE, cached, nodeProgram, ONLINE } from './cache.js';
import { expectCaptured, expectLibraryWorks, expectNaNFound } from './jobs.js';
import { type Project, projectAt, scratch } from './project.js';
import { INSTALLERS, PROJECTS } from './versions.mjs';

const RUNNERS = { jest: PROJECTS['jest-29'].dependencies.jest, vitest: PROJECTS['vitest-3.2'].dependencies.vitest };

/** Neither runs a dependency's install script, so the prebuild has to load as it is. */
const WAYS = {
  pnpm: {
    install: ['install', '--prefer-offline', '--ignore-scripts', '--store-dir', join(CACHE, 'pnpm-store')],
    settings: () => ({ 'pnpm-workspace.yaml': { hoist: false } }),
    exec: ['exec'],
    mark: 'node_modules/.pnpm',
  },
  yarn: {
    install: ['install', '--no-immutable'],
    settings: (npmRegistryServer: string) => ({
      '.yarnrc.yml': {
        ...{ npmRegistryServer, globalFolder: join(CACHE, 'yarn-store'), enableTelemetry: false },
        ...{ nodeLinker: 'pnp', pnpFallbackMode: 'none', enableScripts: false },
      },
    }),
    exec: [],
    mark: '.pnp.cjs',
  },
};

describe.each([
  ['pnpm', '22'],
  ['yarn', '20.19'],
  ['yarn', '26'],
] as const)('%s on node-%s', (name, release) => {
  let project: Project;
  let exec: string[];

  beforeAll(async () => {
    const [home, node] = await Promise.all([cached(name, { dependencies: INSTALLERS[name] }), nodeProgram(release)]);
    const installer = join(home, 'node_modules', '.bin', name);
    const folder = scratch(name);
    exec = [installer, ...WAYS[name].exec];
    project = projectAt(folder, node, exec);

    const registry = (await succeed(folder, ['npm', 'config', 'get', 'registry'])).trim();
    const dependencies = { ...PROJECTS.runtimes.dependencies, ...RUNNERS, tensordump: `file:${inject('tarball')}` };
    const files = { 'package.json': { private: true, dependencies }, ...WAYS[name].settings(registry) };
    // JSON is YAML too.
    for (const [file, content] of Object.entries(files)) writeFileSync(join(folder, file), JSON.stringify(content));
    const { code, stdout, stderr } = await project.run([installer, ...WAYS[name].install], ONLINE);
    expect([code, existsSync(join(folder, WAYS[name].mark))], stdout + stderr).toEqual([0, true]);
  });

  test('run, check and diff find the NaN of an ONNX model', () => expectNaNFound(project, ['log.mjs']));

  test('the library records, reads, compares and exports', () => expectLibraryWorks(project));

  test.each([
    ['TensorFlow.js', 'tfjs.cjs'],
    ['an ES module runtime', 'jax.mjs'],
  ])('%s is captured', (_, program) => expectCaptured(project, [program]));

  test.each([
    ['jest', ['--config={"setupFilesAfterEnv":["tensordump/jest"],"transform":{}}', '--no-watchman', '--no-cache']],
    ['vitest', ['run']],
  ])('a failed test of %s says where its NaN was born', async (runner, args) => {
    const config = { test: { setupFiles: ['tensordump/vitest'], globals: true } };
    writeFileSync(join(project.folder, 'vitest.config.mjs'), `export default ${JSON.stringify(config)};`);
    const { stdout, stderr } = await project.run([...exec, runner, ...args, 'sqrt.test.js']);
    expect(stdout + stderr).toMatch(/NaN born in \S*Sqrt/);
    expect(stdout + stderr).toMatch(/1 failed\W+1 passed/);
  });
});
