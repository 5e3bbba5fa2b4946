import Module from 'node:module';
import { pathToFileURL } from 'node:url';
import { mayBeImported } from './program.js';
import { REGISTRY_KEY, type Registry } from './registry.js';

/** Has each ES module among the registry's packages report itself once it has been evaluated. */
export function hookImports(registry: Registry): void {
  const { imports } = registry.hooked;
  const wanted = [...registry.entries.values()].flatMap((entry) => entry.esModules);
  // The loader's thread costs more than the start of Node, so only a program that can need it pays for it.
  const packages = wanted.filter((name) => !imports.has(name) && mayBeImported(name));
  if (packages.length === 0) return;
  for (const name of packages) imports.add(name);
  const data: import('./loader.js').LoaderData = { packages, registryKey: REGISTRY_KEY };
  const { registerHooks } = Module as { registerHooks?: (hooks: object) => void };
  // Node releases that can run hooks on the program's own thread deprecate `register`, with a warning.
  if (registerHooks) registerHooks((require('./loader.js') as typeof import('./loader.js')).inThreadHooks(data));
  else Module.register('./loader.js', pathToFileURL(__filename), { data });
}
