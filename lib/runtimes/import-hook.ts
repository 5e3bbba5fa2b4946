// Node's module hooks are not safe to add to every program before Node 26. `registerHooks` takes `require.cache` from
// an imported CommonJS module. `register` starts a thread, and each kind breaks a program that uses the other.
import Module from 'node:module';
import { pathToFileURL } from 'node:url';
import type { LoaderData } from './loader.js';
import { joinOwnLoadHooks } from './own-load-hooks.js';
import { REGISTRY_KEY, type Registry } from './registry.js';

const FIRST_WITH_SAFE_HOOKS = 26;

/** Whether the program has hooks on a thread, as tsx and Yarn PnP do. Modules are then read there. */
function hasHooksThread(): boolean {
  const flags = [...process.execArgv, process.env.NODE_OPTIONS].join(' ');
  const { moduleLoadList = [] } = process as { moduleLoadList?: string[] };
  return (
    /(^|\s)--(experimental[-_])?loader\b/.test(flags) ||
    moduleLoadList.includes('NativeModule internal/modules/esm/hooks')
  );
}

/** Adds hooks to the program's thread for them, if it ever has one. */
function joinHooksThread(data: LoaderData, onError: (error: unknown) => void): void {
  const { register } = Module;
  let hasJoined = false;
  const join = (): void => {
    if (hasJoined) return;
    hasJoined = true;
    try {
      register('./loader.js', pathToFileURL(__filename).href, { data });
    } catch (error) {
      onError(error);
    }
  };
  if (hasHooksThread()) {
    join();
    return;
  }
  Module.register = new Proxy(register, {
    apply(...call) {
      Reflect.apply(...call);
      join();
    },
  });
  Module.syncBuiltinESMExports();
}

/** Has each ES module among the registry's packages report itself once it has been evaluated. */
export function hookImports(registry: Registry): void {
  const { imports } = registry.hooked;
  const packages = [...registry.entries.values()]
    .flatMap((entry) => entry.esModules)
    .filter((name) => !imports.has(name));
  if (packages.length === 0) return;
  for (const name of packages) imports.add(name);
  const data = { packages, registryKey: REGISTRY_KEY };
  if (Number.parseInt(process.versions.node, 10) >= FIRST_WITH_SAFE_HOOKS) {
    const { inThreadHooks }: typeof import('./loader.js') = require('./loader.js');
    (Module as unknown as { registerHooks(hooks: object): void }).registerHooks(inThreadHooks(data));
  } else {
    const onError = (error: unknown): void =>
      registry.warn('a runtime that is an ES module may not be captured without attach()', error);
    (require('./read-hook.js') as typeof import('./read-hook.js')).hookReads(data, onError);
    joinHooksThread(data, onError);
  }
  joinOwnLoadHooks(registry);
}
