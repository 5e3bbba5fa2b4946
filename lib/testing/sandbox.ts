// jest, and vitest's vm pools, run a test file in a realm of its own, with a module loader of its own.
import { dirname } from 'node:path';
import vm from 'node:vm';

const TYPED_ARRAY = /^(Float|(Big)?(Int|Uint))\d+(Clamped)?Array$/;

/** In a sandbox, "this context" is the one outside it. */
const outerGlobal = (): typeof globalThis => vm.runInThisContext('globalThis');

export const isSandboxed = (): boolean => outerGlobal().Object !== Object;

/** Where a test file, or a dependency that is hoisted as far as this package, would find a package. */
export function locate(packageName: string, testFile: string): string | undefined {
  try {
    return require.resolve(packageName, { paths: [dirname(testFile), __dirname] });
  } catch {
    return undefined;
  }
}

/**
 * onnxruntime-node's addon makes arrays of the outer realm, and its own JavaScript then refuses them. So where it is
 * installed, the sandbox takes the outer realm's typed arrays for its own.
 */
export function shareTypedArrays(testFile: string): void {
  if (!locate('onnxruntime-node', testFile)) return;
  const outer = outerGlobal();
  for (const name of Object.getOwnPropertyNames(outer)) {
    if (TYPED_ARRAY.test(name)) Reflect.set(globalThis, name, Reflect.get(outer, name));
  }
}
