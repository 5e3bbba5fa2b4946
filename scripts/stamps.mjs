// Tells by content whether a built file still belongs to its sources. File times would not: git and npm reset them.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './steps.mjs';

const STAMPS = join(root, 'build-stamps');

/** @type {(path: string) => string} The hash of a file or of a whole folder of the checkout. */
function digest(path) {
  const full = join(root, path);
  if (!existsSync(full)) return 'missing';
  if (!statSync(full).isDirectory()) return createHash('sha256').update(readFileSync(full)).digest('hex');
  const entries = readdirSync(full).map((name) => `${name} ${digest(join(path, name))}`);
  return createHash('sha256').update(entries.sort().join('\n')).digest('hex');
}

/** @type {(output: string) => string} */
const stampOf = (output) => join(STAMPS, output.replaceAll('/', '+'));

/**
 * How an output was made, or undefined if it or one of its inputs has changed since.
 * @param {string} output
 * @param {string[]} inputs
 * @returns {string | undefined}
 */
export function freshRecipe(output, inputs) {
  if (!existsSync(stampOf(output))) return undefined;
  const [recipe, ...digests] = readFileSync(stampOf(output), 'utf8').split('\n');
  return digests.join() === [output, ...inputs].map(digest).join() ? recipe : undefined;
}

/**
 * Calls `make`, unless the output is what this recipe made of these inputs.
 * @param {{ output: string, inputs: string[], recipe: string }} rule
 * @param {() => void} make
 * @returns {void}
 */
export function refresh({ output, inputs, recipe }, make) {
  if (freshRecipe(output, inputs) === recipe) return;
  // Taken first, so that a source that is edited during the build leaves the output stale.
  const sources = inputs.map(digest);
  make();
  mkdirSync(STAMPS, { recursive: true });
  writeFileSync(stampOf(output), [recipe, digest(output), ...sources].join('\n'));
}
