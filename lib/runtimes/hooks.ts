// Tells the registry when Node loads a runtime.
import Module, { type LoadFnOutput } from 'node:module';
import { basename, dirname, isAbsolute, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { hookReads } from './read-hook.js';
import type { Registry } from './registry.js';
import { withReport } from './self-report.js';

type Load = (url: string, context: unknown, next: (url: string, context: unknown) => LoadFnOutput) => LoadFnOutput;

const loader = Module as typeof Module & {
  _load(request: string, parent?: { filename?: string | null } | null, ...rest: unknown[]): unknown;
  registerHooks?(hooks?: { resolve?: unknown; load?: Load }): unknown;
};

/**
 * Before Node 26 no public hook leaves a program as it is. `registerHooks` takes `require.cache` from an imported
 * CommonJS module. `register`, which import-in-the-middle needs, starts a thread that exhausts a limited address space,
 * misses an ES module below a `require`, and breaks a program that uses `registerHooks`.
 */
const HAS_SAFE_HOOKS = Number.parseInt(process.versions.node, 10) >= 26;

/** Undefined where another hook has served the request, and Node itself would not find it. */
function fileOf(request: string, parentFile: string): string | undefined {
  try {
    return Module.createRequire(parentFile).resolve(request);
  } catch {
    return undefined;
  }
}

/** In `Module._load`, as an `import` of a CommonJS package never calls the `require` that require-in-the-middle wraps. */
function hookRequire(registry: Registry): void {
  const load = loader._load;
  loader._load = function (request, parent, ...rest) {
    const exports = load.call(this, request, parent, ...rest);
    // The paths between a package's own files do not name it, and need not be resolved.
    if (!registry.packages.some((name) => request.includes(basename(name)))) return exports;
    const from = parent?.filename ?? resolve('index.js');
    const isPath = isAbsolute(request) || request.startsWith('.');
    const name = isPath ? registry.packageAt(resolve(dirname(from), request)) : request;
    registry.loaded(name, exports, fileOf(request, from));
    return exports;
  };
}

/** A program's own `load` hook may read a file itself and call no hook below it, so the report is added to its result. */
function joinOwnHooks(registry: Registry): void {
  if (!loader.registerHooks) return;
  loader.registerHooks = new Proxy(loader.registerHooks, {
    apply(register, self, [hooks]) {
      const load: Load | undefined = hooks?.load;
      if (typeof load !== 'function') return register.call(self, hooks);
      const reporting: Load = (url, ...rest) => withReport(url, load(url, ...rest), registry);
      return register.call(self, { resolve: hooks.resolve, load: reporting });
    },
  });
}

/** Whether the program has hooks on a thread, as tsx and Yarn PnP do. Modules are then read there. */
function hasHooksThread(): boolean {
  const flags = [...process.execArgv, process.env.NODE_OPTIONS].join(' ');
  const loaded: string[] = Reflect.get(process, 'moduleLoadList') ?? [];
  return (
    /(^|\s)--(experimental[-_])?loader\b/.test(flags) || loaded.includes('NativeModule internal/modules/esm/hooks')
  );
}

const { register } = Module;

function joinHooksThread(registry: Registry): void {
  const { esModules, hooked } = registry;
  if (hooked.onThread === esModules.join()) return;
  hooked.onThread = esModules.join();
  try {
    register('./loader.js', pathToFileURL(__filename).href, { data: esModules });
  } catch (error) {
    registry.warn('a runtime that is an ES module may not be captured without attach()', error);
  }
}

function hookImports(registry: Registry): void {
  if (HAS_SAFE_HOOKS) {
    loader.registerHooks?.({ load: (url, context, next) => withReport(url, next(url, context), registry) });
  } else {
    hookReads(registry);
    Module.register = new Proxy(Module.register, {
      apply(...call) {
        Reflect.apply(...call);
        joinHooksThread(registry);
      },
    });
  }
  joinOwnHooks(registry);
  Module.syncBuiltinESMExports();
}

/** Attaches each adapter when Node loads its package. A later call, after an adapter was added, hooks nothing twice. */
export function hookLoaders(registry: Registry): void {
  try {
    if (!registry.hooked.inThread) {
      registry.hooked.inThread = true;
      hookRequire(registry);
      hookImports(registry);
    }
    if (!HAS_SAFE_HOOKS && hasHooksThread()) joinHooksThread(registry);
  } catch (error) {
    registry.warn("Node's module loader could not be hooked, so runtimes that it loads may not be captured", error);
  }
}
