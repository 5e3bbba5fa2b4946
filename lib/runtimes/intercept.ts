import type { AdapterContext } from './adapter.js';

/** Runs when an intercepted call is over, with what it returned or threw. */
export type After = (outcome: unknown, threw: boolean) => void;

/** Runs before an intercepted call, and may replace its arguments in place. */
export type Before<Self, Args> = (self: Self, args: Args) => After | undefined;

export type Intercept = <Self, Args extends unknown[] = unknown[]>(
  target: object | undefined,
  method: string,
  before: Before<Self, Args>,
) => void;

/** A class among a package's exports. */
export type Exported = abstract new (...args: never[]) => object;

export type Method = (...args: unknown[]) => unknown;

const wrappers = new WeakSet<object>();

/**
 * Sends a method's calls through `apply`, unless they already are. False if there is no such method. It is replaced
 * where it is defined, and by a proxy, so no object gains a property, and the function keeps its name and its length.
 */
export function wrapMethod<Self>(
  target: object | undefined,
  method: string,
  apply: (original: Method, self: Self, args: unknown[]) => unknown,
): boolean {
  let owner = target;
  while (owner && !Object.hasOwn(owner, method)) owner = Object.getPrototypeOf(owner);
  const original: unknown = owner && Object.getOwnPropertyDescriptor(owner, method)?.value;
  if (typeof original !== 'function') return false;
  if (wrappers.has(original)) return true;
  const wrapper = new Proxy(original as Method, { apply });
  wrappers.add(wrapper);
  Object.defineProperty(owner, method, { value: wrapper });
  return true;
}

/**
 * Makes the function with which an adapter watches a runtime's methods, each at most once. The method itself always
 * runs exactly once and its outcome is the program's, whatever the watcher throws.
 */
export function interceptor(runtime: string, context: AdapterContext): Intercept {
  return (target, method, before) => {
    const report = (fault: unknown) =>
      context.warn(`some ${runtime} tensors were not captured, at \`${method}\``, fault);
    const finish = (after: After, outcome: unknown, threw: boolean) => {
      try {
        after(outcome, threw);
      } catch (fault) {
        report(fault);
      }
    };
    function watched(original: Method, self: never, args: unknown[]): unknown {
      let after: After | undefined;
      try {
        after = before(self, args as never);
      } catch (fault) {
        report(fault);
      }
      if (!after) return Reflect.apply(original, self, args);
      let result: unknown;
      try {
        result = Reflect.apply(original, self, args);
      } catch (error) {
        finish(after, error, true);
        throw error;
      }
      finish(after, result, false);
      return result;
    }
    if (!wrapMethod(target, method, watched)) {
      context.warn(`this version of ${runtime} has no \`${method}\` to watch, so tensors or their names are missing`);
    }
  };
}

/**
 * Calls `onRead` whenever a field is read, for the places where a runtime calls no method that could be watched. The
 * returned function makes it a plain field again.
 */
export function watchField(target: object, field: string, onRead: () => void): () => void {
  const plain = Object.getOwnPropertyDescriptor(target, field);
  if (!plain?.configurable || !plain.writable) return () => {};
  Object.defineProperty(target, field, {
    get() {
      onRead();
      return plain.value;
    },
    set(next) {
      plain.value = next;
    },
  });
  return () => void Reflect.defineProperty(target, field, plain);
}
