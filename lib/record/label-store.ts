import { AsyncLocalStorage } from 'node:async_hooks';
import { threadState } from '../thread-state.js';

export const labels: Pick<AsyncLocalStorage<string>, 'run' | 'getStore'> = threadState(
  'tensordump.label',
  () => new AsyncLocalStorage<string>(),
);
