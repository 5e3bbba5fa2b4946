// A program's own `load` hook may read a file itself, and never call the hooks below it. And once it has one, early
// releases of Node 22 and 24 evaluate an imported CommonJS module, and all that it requires, without `Module._load`.
// In both cases a runtime's main file has to report itself.
import Module from 'node:module';
import { fileURLToPath } from 'node:url';
import { specifierOfEntry } from './package-entry.js';
import { REGISTRY_KEY, type Registry } from './registry.js';
import { isMainFile } from './require-hook.js';

interface Loaded {
  format?: string | null;
  source?: string | NodeJS.TypedArray | ArrayBuffer | null;
}

interface Hooks {
  resolve?: unknown;
  load?: (url: string, ...rest: unknown[]) => Loaded;
}

function reporting(url: string, loaded: Loaded, { entries, hooked }: Registry): Loaded {
  const isModule = loaded?.format === 'module';
  if (!(isModule || loaded?.format === 'commonjs') || !loaded.source || !url.startsWith('file:///')) return loaded;
  const path = fileURLToPath(url);
  const name = isModule
    ? specifierOfEntry(path, [...hooked.imports])
    : [...entries.values()].flatMap(({ packages }) => packages).find((name) => isMainFile(path, name));
  if (name === undefined) return loaded;
  const text = typeof loaded.source === 'string' ? loaded.source : new TextDecoder().decode(loaded.source);
  if (isModule) {
    const { withReport }: typeof import('./loader.js') = require('./loader.js');
    return { ...loaded, source: withReport(text, url, name, REGISTRY_KEY) };
  }
  const [key, packageName] = [REGISTRY_KEY, name].map((value) => JSON.stringify(value));
  return {
    ...loaded,
    source: `${text}\n;globalThis[Symbol.for(${key})]?.loaded(${packageName}, module.exports, __filename);`,
  };
}

/** Adds the report to what the program's own hooks give. So it adds no hook, and goes when they are deregistered. */
export function joinOwnLoadHooks(registry: Registry): void {
  const owner = Module as unknown as { registerHooks?: (hooks: Hooks) => unknown };
  if (!owner.registerHooks) return;
  owner.registerHooks = new Proxy(owner.registerHooks, {
    apply(register, self, [hooks]: [Hooks?]) {
      const load = hooks?.load;
      if (typeof load !== 'function') return Reflect.apply(register, self, [hooks]);
      const joined: Hooks['load'] = (url, ...rest) => reporting(url, load(url, ...rest), registry);
      return Reflect.apply(register, self, [{ resolve: hooks?.resolve, load: joined }]);
    },
  });
  Module.syncBuiltinESMExports();
}
