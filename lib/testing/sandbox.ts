// jest, and vitest's vm pools, run a test file in a realm of its own, with a module loader of its own.
import Module from 'node:module';
import { dirname } from 'node:path';
import vm from 'node:vm';
import type { AdapterEntry } from '../runtimes/adapters.js';
import type { Registry } from '../runtimes/registry.js';
import { isMainFile } from '../runtimes/require-hook.js';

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

interface Loaded {
  exports: unknown;
}

function entriesAt(path: string, { entries }: Registry): AdapterEntry[] {
  return [...entries.values()].filter(({ packages }) => packages.some((name) => isMainFile(path, name)));
}

/** The loader of vitest's vm pools never calls `Module._load`, but it does go through its table of extensions. */
export function hookExtensions(registry: Registry): void {
  const { _extensions: extensions } = Module as unknown as {
    _extensions: Record<string, (module: Loaded, path: string) => void>;
  };
  const load = extensions['.js'];
  extensions['.js'] = (module, path) => {
    load(module, path);
    for (const entry of entriesAt(path, registry)) registry.attach(entry, module.exports, path);
  };
}

const UNHOOKED = Symbol.for('tensordump.compileFunction');

/**
 * jest's loader has no hook but mocks, and a mock would displace the user's own. So this watches the call of Node's
 * that jest compiles each module with. Returns the way to stop, which a file that fails to load never takes.
 */
export function hookCompiler(registry: Registry): () => void {
  const compile: typeof vm.compileFunction = Reflect.get(vm.compileFunction, UNHOOKED) ?? vm.compileFunction;
  const hooked: typeof compile = (code, parameters, options) => {
    const evaluate = compile(code, parameters, options);
    const entries =
      options?.parsingContext && parameters?.[0] === 'module' ? entriesAt(options.filename ?? '', registry) : [];
    if (entries.length === 0) return evaluate;
    return new Proxy(evaluate, {
      apply(target, self, args: [Loaded]) {
        Reflect.apply(target, self, args);
        for (const entry of entries) registry.attach(entry, args[0].exports, options?.filename);
      },
    });
  };
  vm.compileFunction = Object.assign(hooked, { [UNHOOKED]: compile });
  return () => {
    vm.compileFunction = compile;
  };
}
