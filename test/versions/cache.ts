// Installs that do not depend on the tarball, kept from one run to the next.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { succeed } from '../package/consumer.js';
import { ROOT } from '../support/process.js';
import { type Manifest, NODES, type NodeName } from './versions.mjs';

const GIVEN = join(ROOT, '.tools', 'versions');
mkdirSync(GIVEN, { recursive: true });
/** Yarn cannot find its packages behind a symbolic link. */
export const CACHE = realpathSync(GIVEN);

/** The tests' programs start without the machine's extra certificates, but an installer may need them. */
export const ONLINE = { NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS };

export const NPM_INSTALL = ['npm', 'install', '--prefer-offline', '--no-audit', '--no-fund'];

/** A folder with these packages. onnxruntime-node's install script would download GPU libraries, so none is run. */
export async function cached(name: string, manifest: Manifest, flags = ['--ignore-scripts']): Promise<string> {
  const text = JSON.stringify({ private: true, ...manifest });
  const folder = join(CACHE, `${name}-${createHash('sha256').update(text).digest('hex').slice(0, 8)}`);
  if (existsSync(folder)) return folder;
  // Renamed once it is whole, as an install may be interrupted, or made by two workers at once.
  const partial = mkdtempSync(`${folder}.partial-`);
  try {
    writeFileSync(join(partial, 'package.json'), text);
    await succeed(partial, [...NPM_INSTALL, ...flags], ONLINE);
    renameSync(partial, folder);
  } catch (error) {
    rmSync(partial, { recursive: true, force: true });
    if (!existsSync(folder)) throw error;
  }
  return folder;
}

/** The program of a release of Node.js. The install script of npm's `node` package picks the machine's binary. */
export async function nodeProgram(name: NodeName): Promise<string> {
  const folder = await cached(`node-${name}`, { dependencies: { node: NODES[name] } }, ['--no-ignore-scripts']);
  return join(folder, 'node_modules', 'node', 'bin', 'node');
}
