import { defineConfig } from 'vitest/config';
import { RUNNERS } from './test/versions/versions.mts';

// Tests run the built package, as its users do, so Node loads it and Vite leaves it alone.
const USUAL = {
  exclude: ['**/node_modules/**', '**/fixtures/**'],
  testTimeout: 120_000,
  hookTimeout: 600_000,
  server: { deps: { external: [/\/dist\//] } },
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

// `--mode versions` runs test/versions, and any other `--mode NAME` test/package/NAME.slow.ts, instead of the usual tests.
export default defineConfig(({ mode }) => {
  if (mode === 'versions') return { test: VERSIONS };
  if (mode === 'test') return { test: { ...USUAL, include: ['test/**/*.test.ts'] } };
  return { test: { ...USUAL, include: [`test/package/${mode}.slow.ts`], testTimeout: 1_800_000 } };
});
