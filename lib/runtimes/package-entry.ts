// Tells from a file's path which package it is the entry of, wherever that is installed or linked.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { packageOf } from './adapters.js';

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

/** Which of the specifiers a file answers to, if it is an ES module. */
export function specifierOfEntry(path: string, specifiers: readonly string[]): string | undefined {
  const manifest = manifestAbove(path);
  const candidates = specifiers.filter((specifier) => packageOf(specifier) === manifest?.name);
  if (!manifest || candidates.length === 0 || !isEsModule(path)) return undefined;
  return candidates.find((it) => entriesOf(manifest, it).some((entry) => join(manifest.folder, entry) === path));
}

/** By the nearest package.json, whether or not that has a name. */
function isEsModule(path: string): boolean {
  if (path.endsWith('.mjs')) return true;
  let folder = dirname(path);
  while (folder !== dirname(folder) && !existsSync(join(folder, 'package.json'))) folder = dirname(folder);
  return JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).type === 'module';
}
