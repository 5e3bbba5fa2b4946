import { type Dirent, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { formatOf } from './formats.js';
import { inOriginalOrder, MANIFEST_FILE, type Origin, parseOrigins } from './origin.js';

export interface Listed {
  /** Below the folder, with `/` on every system. */
  readonly relative: string;
  readonly origin?: Origin;
}

/** Sorts layer2 before layer10. */
function inNaturalOrder(entries: Dirent[]): Dirent[] {
  const keyed = entries.map((entry) => ({
    entry,
    key: entry.name.replace(/\d+/g, (digits) => digits.padStart(20, '0')),
  }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0)).map(({ entry }) => entry);
}

export function readManifest(folder: string): Origin[] {
  const label = join(folder, MANIFEST_FILE);
  return parseOrigins({ label }, readFileSync(label, 'utf8'));
}

/** The tensor files in a folder and below it. Hidden names, node_modules and links to folders are left out. */
export function* tensorFiles(root: string, prefix = ''): Generator<Listed> {
  const folder = join(root, prefix);
  const entries = inNaturalOrder(readdirSync(folder, { withFileTypes: true }));
  const isFile = (entry: Dirent) =>
    entry.isSymbolicLink() ? statSync(join(folder, entry.name), { throwIfNoEntry: false })?.isFile() : entry.isFile();
  const wanted = entries.filter(
    (entry) =>
      !entry.name.startsWith('.') &&
      (entry.isDirectory() ? entry.name !== 'node_modules' : formatOf(entry.name) && isFile(entry)),
  );
  const exported =
    entries.some(({ name }) => name === MANIFEST_FILE) && wanted.some(({ name }) => name.endsWith('.npy'));
  const byName = new Map(wanted.map((entry) => [entry.name, entry]));
  for (const [entry, origin] of inOriginalOrder(byName, exported ? readManifest(folder) : [])) {
    if (entry.isDirectory()) yield* tensorFiles(root, `${prefix}${entry.name}/`);
    else yield { relative: prefix + entry.name, origin };
  }
}
