// Makes the addons of prebuilds/ with prebuildify, and keeps stale ones out of the package.
import { cpSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { freshRecipe, refresh } from './stamps.mjs';
import { root, run } from './steps.mjs';

/** @typedef {{ platform: string, arch: string, libc?: 'glibc' | 'musl' }} Platform */

const SOURCES = ['native', 'binding.gyp', 'scripts/units.mjs', 'scripts/steps.mjs'];
const INPUTS = [...SOURCES, 'scripts/prebuild.mjs', 'node_modules/node-addon-api/package.json'];

/** @type {Platform} As node-gyp-build tells it. */
const HOST = {
  platform: process.platform,
  arch: process.arch,
  ...(process.platform === 'linux' && { libc: existsSync('/etc/alpine-release') ? 'musl' : 'glibc' }),
};

/** @type {(target: Platform) => string} */
export const prebuildFile = ({ platform, arch, libc }) =>
  `prebuilds/${platform}-${arch}/tensordump${libc ? `.${libc}` : ''}.node`;

/**
 * @param {Platform} target
 * @param {Record<string, string>} [toolchain] The variables, such as CXX, that choose a cross compiler.
 * @returns {void}
 */
export function prebuild(target, toolchain) {
  refresh({ output: prebuildFile(target), inputs: INPUTS, recipe: JSON.stringify(toolchain ?? 'host') }, () => {
    // prebuildify empties build/, which the checkout loads its addon from, so it works on a copy.
    const copy = join(root, 'build-prebuild');
    rmSync(copy, { recursive: true, force: true });
    for (const path of SOURCES) cpSync(join(root, path), join(copy, path), { recursive: true });
    const { platform, arch, libc } = target;
    const flags = [
      ...['--name=tensordump', '--napi', `--target=${process.versions.node}`, `--cwd=${copy}`, `--out=${root}`],
      ...[`--platform=${platform}`, `--arch=${arch}`],
      ...(libc ? [`--tag-libc=${libc}`] : []),
      ...(toolchain ? [] : ['--strip']),
    ];
    run('prebuildify', flags, { env: { npm_config_loglevel: 'warn', MAKEFLAGS: '-s', ...toolchain } });
  });
}

/**
 * Removes the prebuilds that were not made from the present sources, and makes this machine's if there is none.
 * @returns {void}
 */
export function refreshPrebuilds() {
  const folder = join(root, 'prebuilds');
  for (const name of existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: 'utf8' }) : []) {
    if (!name.endsWith('.node') || freshRecipe(join('prebuilds', name), INPUTS)) continue;
    console.error(`Removing prebuilds/${name}, which was not made from these sources.`);
    rmSync(join(folder, name));
  }
  if (HOST.platform !== 'win32' && !existsSync(join(root, prebuildFile(HOST)))) prebuild(HOST);
}
