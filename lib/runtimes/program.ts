// What can be told of the program before it starts. The preload runs in every Node process and thread below it.
import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import { packageOf } from './adapters.js';

const PACKAGE_MANAGER = /^(npm|npx|pnpm|pnpx|yarn|corepack)(-cli|-[\d.]+)?(\.[cm]?js)?$/;
const FOLDERS_KEY = 'tensordump.folders';

/** A process that only starts the real program. */
const isPackageManager = (): boolean => PACKAGE_MANAGER.test(basename(process.argv[1] ?? ''));

function ancestors(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [path] : [path, ...ancestors(parent)];
}

/** The folders above the working one and above each file on the command line, which may be a launcher's script. */
function programFolders(): string[] {
  // A worker is not told its script until after the preload, so it takes its parent's folders.
  const inherited = getEnvironmentData(FOLDERS_KEY) as string[] | undefined;
  if (inherited) return inherited;
  const paths = ['.', ...process.argv.slice(1, 16)].filter((path) => existsSync(path));
  const folders = [...new Set(paths.flatMap((path) => ancestors(realpathSync(path))))];
  setEnvironmentData(FOLDERS_KEY, folders);
  return folders;
}

/** Whether a specifier's package is installed where the program or its dependencies would find it. */
export function mayBeImported(specifier: string): boolean {
  const packageName = packageOf(specifier);
  if (isPackageManager()) return false;
  if (process.versions.pnp) return true;
  const stores = ['node_modules', join('node_modules', '.pnpm', 'node_modules')];
  return programFolders().some((folder) => stores.some((store) => existsSync(join(folder, store, packageName))));
}
