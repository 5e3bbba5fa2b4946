// Tells from a file's path which package it is the entry of, wherever that is installed or linked.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, sep } from 'node:path';

// Taken before the program starts, so that its spies and stubs get none of these calls.
const { existsSync, readFileSync } = fs;

interface Manifest {
  readonly folder: string;
  readonly name: string;
  readonly version?: unknown;
  readonly main?: string;
  readonly exports?: unknown;
}

const INSTALLED_AS = /\/node_modules\/((?:@[^/]+\/)?[^/]+)$/;

const manifests = new Map<string, Manifest | undefined>();

/** A specifier may name an export of a package, as `onnxruntime-web/wasm` does. */
const packageOf = (specifier: string): string => specifier.split('/', specifier.startsWith('@') ? 2 : 1).join('/');

function manifestIn(folder: string): Manifest | undefined {
  const path = join(folder, 'package.json');
  try {
    const fields = existsSync(path) && JSON.parse(readFileSync(path, 'utf8'));
    // Programs import a package by its folder's name. Elsewhere, a file with no name only sets the type of its folder.
    const name = fields && (INSTALLED_AS.exec(folder)?.[1] ?? fields.name);
    return name ? { ...fields, name, folder } : undefined;
  } catch {
    // Node reports it, if it matters to the program.
    return undefined;
  }
}

export function manifestAbove(path: string): Manifest | undefined {
  const folder = dirname(path);
  if (folder !== path && !manifests.has(folder)) manifests.set(folder, manifestIn(folder) ?? manifestAbove(folder));
  return manifests.get(folder);
}

/** The files of an export that `import` may get, under any conditions. */
function targetsOf(exported: unknown): string[] {
  if (typeof exported === 'string') return [exported];
  return Object.entries(exported ?? {}).flatMap(([key, inner]) =>
    key === 'require' || key[0] === '.' ? [] : targetsOf(inner),
  );
}

function entriesOf({ name, exports, main = 'index.js' }: Manifest, specifier: string): string[] {
  const subpath = `.${specifier.slice(name.length)}`;
  if (exports) return targetsOf(Object(exports)[subpath] ?? (subpath === '.' ? exports : undefined));
  return subpath === '.' ? [main, `${main}.js`, `${main}/index.js`] : [subpath];
}

/** Which of the specifiers an `import` gets this file for. */
export function specifierOfEntry(path: string, specifiers: readonly string[]): string | undefined {
  const manifest = manifestAbove(path);
  if (!manifest) return undefined;
  const isEntry = (it: string) => entriesOf(manifest, it).some((entry) => join(manifest.folder, entry) === path);
  return specifiers.find((it) => packageOf(it) === manifest.name && isEntry(it));
}

/** Whether `require` of this path and of the package give one file. A program may give the path of the package's folder. */
export function isMainFile(path: string, specifier: string): boolean {
  if (!(path + sep).includes(`${sep}${packageOf(specifier).replace('/', sep)}${sep}`)) return false;
  try {
    const { resolve } = createRequire(path);
    return resolve(specifier) === resolve(path);
  } catch {
    return false;
  }
}
