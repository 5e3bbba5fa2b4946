import { AsyncLocalStorage } from 'node:async_hooks';

// On the global object, so that the preload's copy of this package and the program's own share it.
const KEY = Symbol.for('tensordump.label');
if (!Object.hasOwn(globalThis, KEY)) Object.defineProperty(globalThis, KEY, { value: new AsyncLocalStorage() });

export const labels: Pick<AsyncLocalStorage<string>, 'run' | 'getStore'> = Reflect.get(globalThis, KEY);
