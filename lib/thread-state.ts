/**
 * This thread's one value under a name, made at the first call. It lives on the global object, so that the preload's copy
 * of this package and the program's own share it.
 */
export function threadState<Value>(name: string, make: () => Value): Value {
  const key = Symbol.for(name);
  if (!Object.hasOwn(globalThis, key)) Object.defineProperty(globalThis, key, { value: make() });
  return Reflect.get(globalThis, key);
}
