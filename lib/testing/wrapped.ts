/**
 * A runner's function, with `around` in charge of each call. As a proxy it has the function's `length`, by which jest
 * knows whether to pass `done`, and the properties that vitest keeps on a hook.
 */
export function wrapped<Fn extends (...args: never[]) => unknown>(
  fn: Fn,
  around: (call: () => unknown, args: Parameters<Fn>) => unknown,
): Fn {
  return new Proxy(fn, {
    // A bound function adds no frame to the stack of a failure.
    apply: (target, self, args) => around(Reflect.apply.bind(undefined, target, self, args), args as Parameters<Fn>),
  });
}
