import { AsyncLocalStorage } from 'node:async_hooks';
import { unexpected } from '../errors.js';

/** A longer label is cut. It may come from a request, so its length is no reason to fail. */
const LONGEST_LABEL = 256;

// On the global object, so that the preload's copy of this package and the program's own share it.
const KEY = Symbol.for('tensordump.label');
if (!Object.hasOwn(globalThis, KEY)) Object.defineProperty(globalThis, KEY, { value: new AsyncLocalStorage() });
const labels: AsyncLocalStorage<string> = Reflect.get(globalThis, KEY);

/** Runs `body`. Steps begun inside it, through its promises and callbacks, carry the label, such as a request's id. */
export function withLabel<Result>(text: string, body: () => Result): Result {
  if (typeof text !== 'string') throw unexpected('ARGUMENT', 'label', 'a string', text);
  if (typeof body !== 'function') throw unexpected('ARGUMENT', 'body of withLabel', 'a function', body);
  return labels.run(text.slice(0, LONGEST_LABEL), body);
}

/** Empty outside `withLabel`. */
export const currentLabel = (): string => labels.getStore() ?? '';
