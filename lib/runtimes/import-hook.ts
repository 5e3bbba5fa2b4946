import Module from 'node:module';
import { pathToFileURL } from 'node:url';
import { mayBeImported } from './program.js';
import { REGISTRY_KEY, type Registry } from './registry.js';

/**
 * From this release of Node on, `register` prints a deprecation warning. `registerHooks` is older, but in many releases
 * of 22 and 24 it breaks a program that has hooks of the other kind, such as tsx's.
 */
const FIRST_IN_THREAD = 26;

/** Has each ES module among the registry's packages report itself once it has been evaluated. */
export function hookImports(registry: Registry): void {
  const { imports } = registry.hooked;
  const wanted = [...registry.entries.values()].flatMap((entry) => entry.esModules);
  // The loader's thread costs more than the start of Node, so only a program that can need it pays for it.
  const packages = wanted.filter((name) => !imports.has(name) && mayBeImported(name));
  if (packages.length === 0) return;
  for (const name of packages) imports.add(name);
  const data: import('./loader.js').LoaderData = { packages, registryKey: REGISTRY_KEY };
  if (Number.parseInt(process.versions.node, 10) < FIRST_IN_THREAD) {
    Module.register('./loader.js', pathToFileURL(__filename).href, { data });
    return;
  }
  const { inThreadHooks }: typeof import('./loader.js') = require('./loader.js');
  (Module as unknown as { registerHooks(hooks: object): void }).registerHooks(inThreadHooks(data));
}
