import { hookImports } from './import-hook.js';
import { type CaptureSettings, type Registry, sharedRegistry } from './registry.js';
import { hookRequire } from './require-hook.js';

/**
 * Sends what the adapters capture to this collector from now on. A host with a module loader of its own calls this,
 * and then `loaded(name, exports)` for the packages of the registry's `entries`.
 */
export function captureInto(settings: CaptureSettings): Registry {
  const registry = sharedRegistry(settings);
  registry.settings = settings;
  return registry;
}

/** Attaches each adapter when Node loads its package. A later call replaces the settings and hooks nothing twice. */
export function installHooks(settings: CaptureSettings): Registry {
  const registry = captureInto(settings);
  hookLoaders(registry);
  return registry;
}

export function hookLoaders(registry: Registry): void {
  try {
    hookRequire(registry);
    hookImports(registry);
  } catch (error) {
    registry.warn("Node's module loader could not be hooked, so runtimes that it loads may not be captured", error);
  }
}
