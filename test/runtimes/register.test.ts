import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import Module from 'node:module';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CLI, ROOT, start } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { contents, REGISTER } from './captured.js';

const NODE = process.execPath;
const IMPORT = [NODE, '--import', 'tensordump/register'];
const RUN = [NODE, CLI, 'run', '--'];
const QUIET = [NODE, '--no-warnings'];
const TSX = join(ROOT, 'node_modules', 'tsx', 'dist', 'cli.mjs');

const DOUBLE = 'console.log(np.array([1, 2]).mul(2).js());';
const CJS = `const { numpy: np } = require('@jax-js/jax'); ${DOUBLE}`;
const ESM = `import { numpy as np } from '@jax-js/jax'; ${DOUBLE}`;
const PROGRAMS = {
  'app.cjs': CJS,
  'app.mjs': ESM,
  'app.ts': `${ESM} const typed: number = 1;`,
  'app.mts': `${ESM} const typed: number = 1;`,
  'path.cjs': CJS.replace("'@jax-js/jax'", "__dirname + '/node_modules/@jax-js/jax/dist/index.cjs'"),
  'relative.cjs': CJS.replace("'@jax-js/jax'", "'./node_modules/@jax-js/jax/dist/index.cjs'"),
  'late.cjs': `import('@jax-js/jax').then(({ numpy: np }) => { ${DOUBLE} });`,
  'workers.cjs': `const { Worker } = require('node:worker_threads');
    new Worker('./app.mjs').on('exit', () => new Worker('./app.cjs'));`,
  'children.cjs': `const { fork, execSync } = require('node:child_process');
    execSync('"' + process.execPath + '" ../app.mjs', { stdio: 'inherit', cwd: 'node_modules' });
    fork('app.cjs');`,
  'requires-esm.cjs': "require('./app.mjs');",
  'hooks.mjs': 'export const load = (url, context, next) => next(url, context);',
  'registers.mjs': "import { register } from 'node:module'; register('./hooks.mjs', import.meta.url);",
  'package.json': '{ "scripts": { "start": "node app.mjs" } }',
};

/** A folder in which this package and the runtimes are installed. */
function project(files = {}) {
  const cwd = join(scratch(), 'my app');
  mkdirSync(join(cwd, 'node_modules'), { recursive: true });
  symlinkSync(ROOT, join(cwd, 'node_modules', 'tensordump'));
  for (const scope of ['@jax-js', '@tensorflow']) {
    symlinkSync(join(ROOT, 'test', 'node_modules', scope), join(cwd, 'node_modules', scope));
  }
  for (const [name, text] of Object.entries({ ...PROGRAMS, ...files })) writeFileSync(join(cwd, name), text);
  const run = ([command, ...args]: string[], env = {}) =>
    start(command, args, { cwd, env: { TENSORDUMP_BUFFER: '1MB', ...env } }).ended;
  return { cwd, run, dumps: join(cwd, 'tensor-dumps') };
}

describe('a program is captured, once', () => {
  test.each([
    ['CommonJS under --import', [...IMPORT, 'app.cjs'], 1],
    ['an ES module under --import', [...IMPORT, 'app.mjs'], 1],
    ['an ES module under --require', [NODE, '--require', 'tensordump/register', 'app.mjs'], 1],
    ['a runtime required by its path', [...IMPORT, 'path.cjs'], 1],
    ['a runtime required by a relative path', [...IMPORT, 'relative.cjs'], 1],
    ['a dynamic import under run', [...RUN, NODE, 'late.cjs'], 1],
    ['npm start under run', [...RUN, 'npm', 'start', '--silent'], 1],
    ['tsx with CommonJS under run', [...RUN, NODE, TSX, 'app.ts'], 1],
    ['tsx with ES modules under run', [...RUN, NODE, TSX, 'app.mts'], 1],
    ['an ES module below a require, under run', [...RUN, NODE, 'requires-esm.cjs'], 1],
    ['an ES module below a require, under --import', [...IMPORT, 'requires-esm.cjs'], 1],
    [
      'with hooks registered before the preload',
      [...QUIET, '--import', './registers.mjs', ...IMPORT.slice(1), 'app.mjs'],
      1,
    ],
    [
      'with hooks registered after the preload',
      [...QUIET, ...IMPORT.slice(1), '--import', './registers.mjs', 'app.mjs'],
      1,
    ],
    ['with a loader flag', [...RUN, ...QUIET, '--experimental-loader', './hooks.mjs', 'app.mjs'], 1],
    ['workers under --import', [...IMPORT, 'workers.cjs'], 2],
    ['workers under run', [...RUN, NODE, 'workers.cjs'], 2],
    ['child processes under --import', [...IMPORT, 'children.cjs'], 2],
    ['--import under run', [...RUN, ...IMPORT, 'app.mjs'], 1],
  ])('%s', async (_, command, count) => {
    const { run, dumps } = project();
    const { code, stdout, stderr } = await run(command);
    expect({ code, stdout }).toEqual({ code: 0, stdout: '[ 2, 4 ]\n'.repeat(count) });
    expect(contents(dumps).values('mul')).toEqual(Array(count).fill([2, 4]));
    expect(stderr).toContain('tensor-dumps');
    expect(stderr).not.toContain('nothing was captured');
    if (command[1] !== CLI) expect(stderr).toMatch(/^tensordump: the dump is in .*\n$/);
  });

  test('when an ES module imports a CommonJS runtime', async () => {
    const program = `import tf from '@tensorflow/tfjs-core'; import '@tensorflow/tfjs-backend-cpu'; tf.neg([1, 2]);`;
    const { run, dumps } = project({ 'tf.mjs': program });
    await run([...IMPORT, 'tf.mjs']);
    expect(contents(dumps).values('Neg')).toEqual([[-1, -2]]);
  });

  test.each(['node_modules/library', 'plugins/one'])('when the runtime is installed only in %s', async (folder) => {
    const cwd = scratch();
    cpSync(join(ROOT, 'test', 'node_modules', '@jax-js'), join(cwd, folder, 'node_modules', '@jax-js'), {
      recursive: true,
    });
    writeFileSync(join(cwd, folder, 'index.mjs'), ESM);
    writeFileSync(join(cwd, 'app.mjs'), `import './${folder}/index.mjs';`);
    expect(await start(NODE, [...RUN.slice(1), NODE, 'app.mjs'], { cwd }).ended).toMatchObject({
      stdout: '[ 2, 4 ]\n',
    });
    expect(contents(join(cwd, 'tensor-dumps')).values('mul')).toEqual([[2, 4]]);
  });

  test("when NODE_OPTIONS has a .pnp.cjs, which takes over require as Yarn's does", async () => {
    const takesOver = `const Module = require('node:module'), load = Module._load;
      Module._load = (request, ...rest) => request === '@jax-js/jax' ? require('./zipped/index.cjs') : load(request, ...rest);`;
    const { cwd, run, dumps } = project({ '.pnp.cjs': takesOver });
    cpSync(join(ROOT, 'test', 'node_modules', '@jax-js', 'jax', 'dist'), join(cwd, 'zipped'), { recursive: true });
    await run([...RUN, NODE, 'app.cjs'], { NODE_OPTIONS: `--require "${cwd}/.pnp.cjs" --no-warnings` });
    expect(contents(dumps).values('mul')).toEqual([[2, 4]]);
  });

  test('when it attaches by hand, with a copy of this package of its own', async () => {
    const program = `require('./copy/dist/runtimes/register.js');
      require('./copy/dist/index.js').attach('jax', require('@jax-js/jax')); ${CJS}`;
    const { cwd, run, dumps } = project({ 'own.cjs': program });
    cpSync(join(ROOT, 'dist'), join(cwd, 'copy', 'dist'), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'copy', 'node_modules'));
    expect(await run([NODE, '--require', REGISTER, 'own.cjs'])).toMatchObject({ code: 0, stdout: '[ 2, 4 ]\n' });
    expect(contents(dumps).tasks.map((task) => task.name)).toEqual(['mul']);
  });
});

describe('watching its imports leaves a program as it is', () => {
  const COMMON = { 'common.cjs': 'console.log(typeof require.cache);', 'p.mjs': `import './common.cjs'; ${ESM}` };

  async function expectAsUnrecorded(files, command: (recorder: string[]) => string[], env = {}) {
    const { run, dumps } = project(files);
    const { code, stdout } = await run(command([]), env);
    expect(code).toBe(0);
    const recorded = await run(command(RUN), env);
    expect(recorded).toMatchObject({ code, stdout });
    return { ...recorded, dumps };
  }

  test('that imports CommonJS', async () => {
    await expectAsUnrecorded(COMMON, (recorder) => [...recorder, NODE, 'p.mjs']);
  });

  test.runIf('registerHooks' in Module)('that has in-thread hooks of its own', async () => {
    const hooks = "require('node:module').registerHooks({ load: (url, context, next) => next(url, context) });";
    const { dumps } = await expectAsUnrecorded({ ...COMMON, 'own.cjs': hooks }, (recorder) => [
      ...recorder,
      NODE,
      '-r',
      './own.cjs',
      'p.mjs',
    ]);
    expect(contents(dumps).values('mul')).toEqual([[2, 4]]);
  });

  test.runIf('registerHooks' in Module)('whose load hook reads the files itself', async () => {
    const program = `require('node:module').registerHooks({ load: (url, context, next) => context.format === 'module'
      ? { format: 'module', shortCircuit: true, source: require('node:fs').readFileSync(new URL(url)) }
      : next(url, context) });
      import('./app.mjs');`;
    const { dumps } = await expectAsUnrecorded({ 'p.cjs': program }, (recorder) => [...recorder, NODE, 'p.cjs']);
    expect(contents(dumps).values('mul')).toEqual([[2, 4]]);
  });

  test('that counts its calls of node:fs', async () => {
    const program = `const fs = require('node:fs'), calls = [];
      for (const [name, real] of Object.entries(fs))
        if (/^(exists|readFile)Sync/.test(name)) fs[name] = (...args) => (calls.push(name), real(...args));
      fs.readFileSync(require('node:url').pathToFileURL('hooks.mjs'));
      import('./hooks.mjs').then(() => console.log(calls));`;
    await expectAsUnrecorded({ 'p.cjs': program }, (recorder) => [...recorder, NODE, 'p.cjs']);
  });

  test('that has stubbed node:fs when it loads the runtime', async () => {
    const program = `const fs = require('node:fs'), real = { existsSync: fs.existsSync, writeFileSync: fs.writeFileSync };
      Object.assign(fs, { existsSync: () => false, writeFileSync() {} });
      const { numpy: np } = require('./exports.mjs');
      Object.assign(fs, real); ${DOUBLE}`;
    const files = { 'p.cjs': program, 'exports.mjs': "export * from '@jax-js/jax';" };
    const { dumps } = await expectAsUnrecorded(files, (recorder) => [...recorder, NODE, 'p.cjs']);
    expect(contents(dumps).values('mul')).toEqual([[2, 4]]);
  });

  test.runIf(Number.parseInt(process.versions.node, 10) >= 22)('that may read only its own file', async () => {
    const command = (recorder) => [...recorder, NODE, '--permission', 'p.cjs'];
    const { stderr } = await expectAsUnrecorded({ 'p.cjs': 'console.log(1)' }, command);
    expect(stderr).toContain('--allow-fs-read leaves tensordump out');
  });

  test("that reads the runtime's file itself", async () => {
    const program = `import fs from 'node:fs'; const url = new URL(import.meta.resolve('@jax-js/jax'));
      console.log(fs.readFileSync(url).length, (await fs.promises.readFile(url)).length, fs.openSync.name);`;
    await expectAsUnrecorded({ 'p.mjs': program }, (recorder) => [...recorder, NODE, 'p.mjs']);
  });

  test.runIf(process.platform === 'linux')(
    'that has a runtime installed, and no room for another thread of V8',
    async ({ skip }) => {
      const limited = ['sh', '-c', 'ulimit -v 1400000; exec "$@"', 'sh'];
      if ((await project().run([...limited, NODE, '-e', ''])).code !== 0) skip('this Node needs more by itself');
      await expectAsUnrecorded({ 'p.mjs': 'console.log(1)' }, (recorder) => [...limited, ...recorder, NODE, 'p.mjs']);
    },
  );

  test('that has no temporary folder: it is captured, or told why not', async () => {
    const command = (recorder) => [...recorder, NODE, 'requires-esm.cjs'];
    const { stderr } = await expectAsUnrecorded({}, command, { TMPDIR: '/no/such/folder' });
    expect(stderr).toMatch(process.platform === 'linux' ? 'recorded 3 tensors' : /recorded 3|attach\(\).*no\/such/);
  });
});

describe('a run that captured nothing says why', () => {
  test.each([
    ['no runtime', '1', {}, 'ran nothing on a supported runtime'],
    ['an idle runtime', "require('@jax-js/jax')", {}, 'loaded jax, but ran nothing'],
    ['a name filter', CJS, { TENSORDUMP_INCLUDE: 'conv*' }, 'filtered by include conv*'],
    ['a step filter', CJS, { TENSORDUMP_STEPS: '5' }, 'filtered by steps'],
  ])('%s', async (_, program, env, reason) => {
    const { stderr } = await project({ 'p.cjs': program }).run([...IMPORT, 'p.cjs'], env);
    expect(stderr).toMatch(/^tensordump: nothing was captured: .*\n$/);
    expect(stderr).toContain(reason);
  });
});

test('the preload reads no adapter and no addon, and makes no folder, until a runtime is used', async () => {
  const { run, dumps } = project({ 'p.cjs': 'console.log(Object.keys(require.cache).join("\\n"))' });
  const { stdout } = await run([...IMPORT, 'p.cjs']);
  expect(stdout).toContain('register.js');
  expect(stdout).not.toMatch(/adapter\.js|\.node$/m);
  expect(existsSync(dumps)).toBe(false);
});

test('the command that the closing line suggests works in a shell, whatever the folder is called', async () => {
  const { cwd, run } = project();
  const dir = join(cwd, "$HOME's `dumps`");
  const { stderr } = await run([...IMPORT, 'app.cjs'], { TENSORDUMP_DIR: dir });
  const [, word] = /Try: npx tensordump check (.*)/.exec(stderr);
  const { stdout } = await run(['sh', '-c', `printf %s ${word}`]);
  expect(stdout).toBe(
    join(
      dir,
      readdirSync(dir).find((name) => name !== '.gitignore'),
    ),
  );
});

test('a timeout, which only the wrapper can keep, is not ignored in silence', async () => {
  const { stderr } = await project().run([...IMPORT, 'app.cjs'], { TENSORDUMP_TIMEOUT: '5' });
  expect(stderr).toContain('TENSORDUMP_TIMEOUT has no effect here');
});

test('level off hooks nothing and says nothing', async () => {
  const { run, dumps } = project({ 'p.cjs': `${CJS} console.log(Symbol.for('tensordump.runtimes') in globalThis)` });
  const ended = await run([...IMPORT, 'p.cjs'], { TENSORDUMP_LEVEL: 'off' });
  expect(ended).toMatchObject({ code: 0, stdout: '[ 2, 4 ]\nfalse\n', stderr: '' });
  expect(existsSync(dumps)).toBe(false);
});

test('a program that throws keeps its error, its status and its dump', async () => {
  const { run, dumps } = project({ 'p.cjs': `${CJS} throw new Error('mine');` });
  const { code, stderr } = await run([...IMPORT, 'p.cjs']);
  expect(code).toBe(1);
  expect(stderr).toMatch(/Error: mine/);
  expect(stderr).toMatch(/the dump is in/);
  expect(contents(dumps).values('mul')).toEqual([[2, 4]]);
});

describe('a runtime of an unknown version is named, and the program goes on', () => {
  test.each([
    ['@jax-js/jax', 'exports.answer = 42', 'jax adapter could not be attached'],
    ['@tensorflow/tfjs-core', 'exports.answer = 42; exports.engine = () => ({})', 'has no `runKernel`'],
  ])('%s', async (name, source, warning) => {
    const cwd = scratch();
    mkdirSync(join(cwd, 'node_modules', name), { recursive: true });
    writeFileSync(join(cwd, 'node_modules', name, 'index.js'), source);
    const ended = await start(NODE, ['-r', REGISTER, '-p', `require('${name}').answer`], { cwd }).ended;
    expect(ended).toMatchObject({ code: 0, stdout: '42\n', stderr: expect.stringContaining(warning) });
  });
});

test.each([
  ['p.cjs', 'commonjs', 'exports.ops = { twice: (x) => x.map((v) => 2 * v) };'],
  ['p.mjs', 'module', 'export const ops = { twice: (x) => x.map((v) => 2 * v) };'],
])("another's adapter attaches when its package loads: %s", async (file, type, source) => {
  const program = `(async () => {
    const { attach } = await import('tensordump');
    attach({ name: 'tiny', packages: ['tiny'], attach({ ops }, context) {
      const { twice } = ops;
      ops.twice = (x) => { const y = twice(x); context.collector().beginStep('tiny').record('y', y); return y; };
    } });
    (await import('tiny')).ops.twice(Int8Array.of(1, 2));
  })();`;
  const { cwd, run, dumps } = project({ [file]: program });
  mkdirSync(join(cwd, 'node_modules', 'tiny'));
  writeFileSync(join(cwd, 'node_modules', 'tiny', 'package.json'), JSON.stringify({ type, main: 'index.js' }));
  writeFileSync(join(cwd, 'node_modules', 'tiny', 'index.js'), source);
  expect(await run([...IMPORT, file])).toMatchObject({ code: 0 });
  expect(contents(dumps).values('y')).toEqual([[2, 4]]);
});
