// Each release of Node.js, with the three runtimes.
import { cpSync, mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { FIXTURES } from '../package/consumer.js';
import { expectCaptured, expectLibraryWorks, expectNaNFound } from './jobs.js';
import { install, type Project } from './project.js';
import { NODES, type NodeName } from './versions.mjs';

describe.each(Object.keys(NODES) as NodeName[])('node-%s', (name) => {
  const hasOwnHooks = name !== '20.19';
  let project: Project;
  beforeAll(async () => {
    project = await install('runtimes', name);
    cpSync(FIXTURES, project.folder, { recursive: true });
    expect((await project.node('--version')).stdout).toBe(`v${NODES[name]}\n`);
  });

  test('run, check and diff find the NaN of an ONNX model', () => expectNaNFound(project, ['log.mjs']));

  test('the library records, reads, compares and exports', () => expectLibraryWorks(project));

  test.each([
    ['TensorFlow.js', 'tfjs.cjs'],
    ['an ES module runtime', 'jax.mjs'],
    ['an ES module runtime below a require', 'requires-jax.cjs'],
    ['a program with a thread for module hooks', '--import ./own-thread.mjs jax.mjs'],
    ...(hasOwnHooks ? [['a program with module hooks of its own', '--require ./own-hooks.cjs jax.mjs']] : []),
  ])('%s is captured', (_, program) => expectCaptured(project, program.split(' ')));

  test.runIf(hasOwnHooks)('a program with module hooks of its own imports a CommonJS runtime', () =>
    expectNaNFound(project, ['--require', './own-hooks.cjs', 'log.mjs']),
  );

  test.each([
    ['throw', 1, 'aborted'],
    ['kill', 'SIGKILL', 'killed'],
    ['terminate', 0, 'aborted'],
  ])('every tensor is kept when the program ends by %s', async (ending, exit, status) => {
    const { code, signal, stderr } = await project.node('exits.cjs', ending, ending);
    expect(signal ?? code, stderr).toBe(exit);
    expect(await project.json('check', '--verify', ending)).toMatchObject({ status, recorded: 2, dropped: 0 });
  });

  // Last, as it takes the runtime away from the others.
  test('an ES module runtime in a nested node_modules is captured', async () => {
    const [modules, library] = ['node_modules', 'node_modules/library'].map((path) => join(project.folder, path));
    mkdirSync(join(library, 'node_modules'), { recursive: true });
    renameSync(join(modules, '@jax-js'), join(library, 'node_modules', '@jax-js'));
    cpSync(join(project.folder, 'jax.mjs'), join(library, 'index.mjs'));
    await expectCaptured(project, ['--input-type=module', '--eval', "import 'library/index.mjs'"]);
  });
});
