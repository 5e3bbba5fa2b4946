import Module from 'node:module';
import { basename, dirname, isAbsolute, resolve as resolvePath, sep } from 'node:path';
import { packageOf } from './adapters.js';
import type { Registry } from './registry.js';

type Load = (request: string, parent?: { filename?: string | null } | null, ...rest: unknown[]) => unknown;

/** An `import` of a CommonJS package arrives as the path of its main file. A program may give its folder's. */
export function isMainFile(path: string, packageName: string): boolean {
  if (!(path + sep).includes(`${sep}${packageOf(packageName).replace('/', sep)}${sep}`)) return false;
  try {
    const { resolve } = Module.createRequire(path);
    return resolve(packageName) === resolve(path);
  } catch {
    return false;
  }
}

/** Undefined where another hook has served the request, and Node itself would not find it. */
function fileOf(request: string, parentFile: string | null | undefined): string | undefined {
  try {
    return Module.createRequire(parentFile ?? resolvePath('index.js')).resolve(request);
  } catch {
    return undefined;
  }
}

/** Reports to the registry each of its packages that passes through the CommonJS loader. */
export function hookRequire(registry: Registry): void {
  if (registry.hooked.require) return;
  registry.hooked.require = true;
  const loader = Module as unknown as { _load: Load };
  const load = loader._load;
  loader._load = function (request, parent, ...rest) {
    const exports = load.call(this, request, parent, ...rest);
    const isPath = isAbsolute(request) || request.startsWith('.');
    // A relative path counts only if it names the package, as those between the package's own files do not.
    const isRequested = (name: string): boolean =>
      isPath
        ? request.includes(basename(name)) && isMainFile(resolvePath(dirname(parent?.filename ?? '.'), request), name)
        : request === name;
    for (const entry of registry.entries.values()) {
      if (entry.packages.some(isRequested)) {
        registry.attach(entry, exports, fileOf(request, parent?.filename));
      }
    }
    return exports;
  };
}
