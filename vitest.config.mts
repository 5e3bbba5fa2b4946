import { join } from 'node:path';
import { configDefaults, defineConfig } from 'vitest/config';
import { RUNNERS } from './test/versions/versions.mts';

// tsc compiles lib for the tests, into dist, and Node loads the result. A test, its workers and the programs that it
// starts then all run the same code, with Node's own module loader, which the adapters hook.
const USUAL = {
  alias: [{ find: /^(\.\.\/)+lib\//, replacement: join(import.meta.dirname, 'dist/') }],
  exclude: ['**/node_modules/**', '**/fixtures/**'],
  testTimeout: 120_000,
  hookTimeout: 600_000,
  server: { deps: { external: [/\/dist\//] } },
};

const QUICK_LOOP = {
  globalSetup: 'test/support/compile.ts',
  maxWorkers: '100%',
  // No graph of imports shows what a child process uses, so any change to lib reruns the chosen tests.
  forceRerunTriggers: [...configDefaults.forceRerunTriggers, '**/lib/**'],
};

const VERSIONS = {
  globalSetup: 'test/versions/pack.ts',
  maxWorkers: '100%',
  projects: [
    { test: { ...USUAL, name: 'runtimes', include: ['test/versions/*.slow.ts'], testTimeout: 600_000 } },
    ...Object.keys(RUNNERS).map((runner) => ({
      test: { ...USUAL, name: runner, include: ['test/versions/runner.ts'], provide: { runner } },
    })),
  ],
};

// Instead of the usual tests, `--mode versions` runs test/versions, `--mode browser` the slow ones of test/listen, and any
// other `--mode NAME` test/package/NAME.slow.ts.
export default defineConfig(({ mode }) => {
  if (mode === 'versions') return { test: VERSIONS };
  if (mode === 'browser') return { test: { ...USUAL, include: ['test/listen/*.slow.ts'] } };
  if (mode === 'test') {
    const server = { watch: { ignored: ['.tools', 'build', 'dist'].map((name) => join(import.meta.dirname, name)) } };
    return { server, test: { ...USUAL, ...QUICK_LOOP, include: ['test/**/*.test.ts'] } };
  }
  return { test: { ...USUAL, include: [`test/package/${mode}.slow.ts`], testTimeout: 1_800_000 } };
});
