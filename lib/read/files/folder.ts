import { type Dirent, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { formatOf } from './formats.js';
import { inOriginalOrder, MANIFEST_FILE, type Provenance, parseProvenances } from './provenance.js';

export interface TensorFile {
  /** Below the folder, with `/` on every system. */
  readonly relative: string;
  readonly provenance?: Provenance;
}

export function readManifest(folder: string): Provenance[] {
  const label = join(folder, MANIFEST_FILE);
  return parseProvenances({ label }, new TextDecoder().decode(readFileSync(label)));
}

/** A text that sorts layer2 before layer10: each number has a character for its length before it. */
const naturalKey = (name: string): string =>
  name.replace(/0*(\d+)/g, (_, digits: string) => `0${String.fromCharCode(digits.length)}${digits}`);

/** Hidden names, node_modules and links to folders are left out. */
function isWanted(folder: string, entry: Dirent): boolean {
  if (entry.name.startsWith('.')) return false;
  if (entry.isDirectory()) return entry.name !== 'node_modules';
  if (!formatOf(entry.name)) return false;
  const target = entry.isSymbolicLink() ? statSync(join(folder, entry.name), { throwIfNoEntry: false }) : entry;
  return target?.isFile() === true;
}

/** The tensor files in a folder and below it. */
export function* tensorFiles(root: string, prefix = ''): Generator<TensorFile> {
  const folder = join(root, prefix);
  const all = readdirSync(folder, { withFileTypes: true });
  const wanted = all.filter((entry) => isWanted(folder, entry));
  const isExport = all.some(({ name }) => name === MANIFEST_FILE) && wanted.some(({ name }) => name.endsWith('.npy'));
  const keyed = wanted.map((entry) => ({ entry, key: naturalKey(entry.name) }));
  const sorted = keyed.sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0)).map(({ entry }) => entry);
  for (const [entry, provenance] of inOriginalOrder(sorted, isExport ? readManifest(folder) : [])) {
    if (entry.isDirectory()) yield* tensorFiles(root, `${prefix}${entry.name}/`);
    else yield { relative: prefix + entry.name, provenance };
  }
}
