// The set-up file for vitest: `setupFiles: ['tensordump/vitest']`. It is an ES module because vitest is one.
import { createRequire } from 'node:module';
import * as vitest from 'vitest';
import type { TensorMatchers } from './matchers.js';

// vitest's `Matchers` has other type parameters in each major version. These two have none, and its `expect` has both.
declare global {
  namespace Chai {
    interface Assertion extends TensorMatchers<void> {}
  }
}

declare module 'vitest' {
  interface AsymmetricMatchersContaining extends TensorMatchers<unknown> {}
}

// Vite evaluates this file again for each test file. It is left to Node to load the rest, once, as it is.
const { setUp }: typeof import('./vitest/set-up.js') = createRequire(import.meta.url)('./vitest/set-up.js');
setUp(vitest, 'aroundEach' in vitest ? undefined : await import('./vitest/suite.mjs'));
