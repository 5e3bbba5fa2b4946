import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { root } from '../steps.mjs';

/** @type {(folder: string) => string} */
function licenceOf(folder) {
  const read = (/** @type {string} */ file) => readFileSync(join(root, folder, file), 'utf8').trim();
  const { name, version, license, repository } = JSON.parse(read('package.json'));
  const file = readdirSync(join(root, folder)).find((entry) => /^licen[cs]e/i.test(entry));
  if (!file && !license) throw new Error(`${name} has no licence to ship with the bundle`);
  return `${name} ${version}\n\n${file ? read(file) : `${license}: ${repository?.url}`}`;
}

/**
 * The licences of the libraries go in each script itself, so that every copy of it carries them.
 * @type {(options: import('esbuild').BuildOptions) => Promise<void>}
 */
export async function bundle(options) {
  const { metafile } = await build({
    absWorkingDir: root,
    bundle: true,
    target: 'es2023',
    legalComments: 'none',
    ...options,
    metafile: true,
  });
  for (const [script, { inputs }] of Object.entries(metafile.outputs)) {
    const folders = Object.keys(inputs).flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
    if (folders.length === 0) continue;
    const notice = [...new Set(folders)].sort().map(licenceOf).join('\n\n\n').replaceAll('\r', '');
    appendFileSync(join(root, script), `/*! This includes:\n\n${notice}\n*/\n`);
  }
}
