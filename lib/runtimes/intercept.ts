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

const watchers = new WeakSet<object>();

/**
 * Makes the function with which an adapter watches a runtime's methods, each at most once. The method itself always
 * runs exactly once and its outcome is the program's, whatever the watcher throws.
 */
export function interceptor(runtime: string, context: AdapterContext): Intercept {
  return (target, method, before) => {
    const original: unknown = target && Reflect.get(target, method);
    if (!target || typeof original !== 'function') {
      context.warn(`this version of ${runtime} has no \`${method}\` to watch, so tensors or their names are missing`);
      return;
    }
    if (watchers.has(original)) return;

    const report = (fault: unknown) =>
      context.warn(`some ${runtime} tensors were not captured, at \`${method}\``, fault);
    const finish = (after: After, outcome: unknown, threw: boolean) => {
      try {
        after(outcome, threw);
      } catch (fault) {
        report(fault);
      }
    };
    function watched(this: never, ...args: never[]): unknown {
      let after: After | undefined;
      try {
        after = before(this, args as never);
      } catch (fault) {
        report(fault);
      }
      if (!after) return Reflect.apply(original as () => unknown, this, args);
      let result: unknown;
      try {
        result = Reflect.apply(original as () => unknown, this, args);
      } catch (error) {
        finish(after, error, true);
        throw error;
      }
      finish(after, result, false);
      return result;
    }
    watchers.add(watched);
    Object.defineProperty(target, method, { value: watched, writable: true, configurable: true });
  };
}

/** Calls `onRead` whenever a field is read, for the places where a runtime calls no method that could be watched. */
export function watchField(target: object, field: string, onRead: () => void): void {
  let value: unknown = Reflect.get(target, field);
  Object.defineProperty(target, field, {
    configurable: true,
    enumerable: true,
    get() {
      onRead();
      return value;
    },
    set(next) {
      value = next;
    },
  });
}
