import { defineConfig } from 'vitest/config';

const VERSIONS = { include: ['test/versions/*.slow.ts'], globalSetup: 'test/versions/pack.ts', maxWorkers: '100%' };

// Tests run the built package, as its users do, so Node loads it and Vite leaves it alone.
// `--mode NAME` runs test/package/NAME.slow.ts instead of the usual tests, and `--mode versions` runs test/versions.
export default defineConfig(({ mode }) => ({
  test: {
    include: [mode === 'test' ? 'test/**/*.test.ts' : `test/package/${mode}.slow.ts`],
    exclude: ['**/node_modules/**', '**/fixtures/**'],
    testTimeout: mode === 'test' ? 120_000 : 1_800_000,
    hookTimeout: 600_000,
    server: { deps: { external: [/\/dist\//] } },
    ...(mode === 'versions' && VERSIONS),
  },
}));
