// The set-up file for vitest: `setupFiles: ['tensordump/vitest']`. It is an ES module because vitest is one.
import { createRequire } from 'node:module';
import * as vitest from 'vitest';
import type { TensorMatchers } from './matchers.js';

declare module 'vitest' {
  // biome-ignore lint/suspicious/noExplicitAny: a merged interface must repeat vitest's own type parameter
  interface Matchers<T = any> extends TensorMatchers<void> {}
}

// Vite evaluates this file again for each test file. It is left to Node to load the rest, once, as it is.
const { setUp }: typeof import('./vitest-hooks.js') = createRequire(import.meta.url)('./vitest-hooks.js');
setUp(vitest);
