import { type Dirent, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { formatOf } from './formats.js';
import { inOriginalOrder, MANIFEST_FILE, type Provenance, parseProvenances } from './provenance.js';

export interface Listed {
  /** Below the folder, with `/` on every system. */
  readonly relative: string;
  readonly provenance?: Provenance;
}

export function readManifest(folder: string): Iterable<Provenance> {
  const label = join(folder, MANIFEST_FILE);
  return parseProvenances({ label }, readFileSync(label));
}

/** A text that sorts layer2 before layer10: each number has a character for its length before it. */
const naturalKey = (name: string): string =>
  name.replace(/0*(\d+)/g, (_, digits: string) => `0${String.fromCharCode(digits.length)}${digits}`);

/** The names of a folder's tensor files and folders. Hidden names, node_modules and links to folders are left out. */
function list(folder: string): { names: string[]; folders: Set<string>; isExport: boolean } {
  const entries = readdirSync(folder, { withFileTypes: true });
  const isFile = (entry: Dirent) =>
    entry.isSymbolicLink() ? statSync(join(folder, entry.name), { throwIfNoEntry: false })?.isFile() : entry.isFile();
  const wanted = entries.filter(
    (entry) =>
      !entry.name.startsWith('.') &&
      (entry.isDirectory() ? entry.name !== 'node_modules' : formatOf(entry.name) && isFile(entry)),
  );
  const keyed = wanted.map(({ name }) => ({ name, key: naturalKey(name) }));
  return {
    names: keyed.sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0)).map(({ name }) => name),
    folders: new Set(wanted.filter((entry) => entry.isDirectory()).map(({ name }) => name)),
    isExport: entries.some(({ name }) => name === MANIFEST_FILE) && wanted.some(({ name }) => name.endsWith('.npy')),
  };
}

/** The tensor files in a folder and below it. */
export function* tensorFiles(root: string, prefix = ''): Generator<Listed> {
  const folder = join(root, prefix);
  const { names, folders, isExport } = list(folder);
  const items = new Map<string, string>();
  for (const name of names) items.set(name, name);
  for (const [name, provenance] of inOriginalOrder(items, isExport ? readManifest(folder) : [])) {
    if (folders.has(name)) yield* tensorFiles(root, `${prefix}${name}/`);
    else yield { relative: prefix + name, provenance };
  }
}
