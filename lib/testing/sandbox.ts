// jest, and vitest's vm pools, run a test file in a realm of its own, with a module loader of its own.
import Module from 'node:module';
import { dirname } from 'node:path';
import vm from 'node:vm';
import type { AdapterEntry } from '../runtimes/adapters.js';
import type { Registry } from '../runtimes/registry.js';
import { isMainFile } from '../runtimes/require-hook.js';
import { wrapped } from './wrapped.js';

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

const UNHOOKED = Symbol.for('tensordump.unhooked');

/** Replaces a function of Node's, and returns the way back. A file that fails to load never takes it, so the next does. */
function replace<Owner, Key extends keyof Owner>(
  owner: Owner,
  key: Key,
  hook: (own: Owner[Key]) => Owner[Key] & object,
) {
  const own: Owner[Key] = Reflect.get(Object(owner[key]), UNHOOKED) ?? owner[key];
  owner[key] = Object.assign(hook(own), { [UNHOOKED]: own });
  return (): void => {
    owner[key] = own;
  };
}

type Evaluate = (module: Loaded) => unknown;

/** A module's compiled function, which attaches to its exports if it is the main file of a runtime. */
function attaching(evaluate: Evaluate, path: string | undefined, registry: Registry): Evaluate {
  const entries = entriesAt(path ?? '', registry);
  if (entries.length === 0) return evaluate;
  return wrapped(evaluate, (call, [module]) => {
    call();
    for (const entry of entries) registry.attach(entry, module.exports, path);
  });
}

/**
 * jest's loader has no hook but mocks, and a mock would displace the user's own. So this watches the call of Node's
 * that jest 30 compiles each module with. Returns the way to stop.
 */
export function hookCompiler(registry: Registry): () => void {
  return replace(vm, 'compileFunction', (compile) => (code, parameters, options) => {
    const evaluate = compile(code, parameters, options);
    if (!options?.parsingContext || parameters?.[0] !== 'module') return evaluate;
    return attaching(evaluate as unknown as Evaluate, options.filename, registry) as unknown as typeof evaluate;
  });
}

/** jest 29 runs a script that gives an object, with the module's function under this key. */
const MODULE_KEY = 'Object.<anonymous>';

/** The same for jest 29. */
export function hookScripts(registry: Registry): () => void {
  return replace(
    vm.Script.prototype,
    'runInContext',
    (run) =>
      function (this: vm.Script, context: vm.Context, options?: vm.RunningScriptOptions & { filename?: string }) {
        const result = run.call(this, context, options);
        if (!options?.filename || !Object.hasOwn(Object(result), MODULE_KEY)) return result;
        return { [MODULE_KEY]: attaching(result[MODULE_KEY], options.filename, registry) };
      },
  );
}
