import Module from 'node:module';
import { isAbsolute, sep } from 'node:path';
import type { Registry } from './registry.js';

type Load = (request: string, ...rest: unknown[]) => unknown;

/** An `import` of a CommonJS package arrives as the path of its main file. A program may give its folder's. */
export function isMainFile(path: string, packageName: string): boolean {
  if (!(path + sep).includes(`${sep}${packageName.replace('/', sep)}${sep}`)) return false;
  try {
    const { resolve } = Module.createRequire(path);
    return resolve(packageName) === resolve(path);
  } catch {
    return false;
  }
}

/** Reports to the registry each of its packages that passes through the CommonJS loader. */
export function hookRequire(registry: Registry): void {
  if (registry.hooked.require) return;
  registry.hooked.require = true;
  const loader = Module as unknown as { _load: Load };
  const load = loader._load;
  loader._load = function (request, ...rest) {
    const exports = load.call(this, request, ...rest);
    const absolute = isAbsolute(request);
    for (const entry of registry.entries.values()) {
      if (entry.packages.some((name) => (absolute ? isMainFile(request, name) : request === name))) {
        registry.attach(entry, exports);
      }
    }
    return exports;
  };
}
