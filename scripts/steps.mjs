// The steps that the install, build and set-up scripts share. Plain JavaScript, as they run before anything is built.
import { spawnSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = dirname(dirname(fileURLToPath(import.meta.url)));

export const nodePrefix = dirname(dirname(process.execPath));
const environment = {
  // Without nodedir, node-gyp downloads the headers that most installations of Node already have.
  ...(existsSync(join(nodePrefix, 'include', 'node', 'node_api.h')) && { npm_config_nodedir: nodePrefix }),
  JOBS: 'max',
  ...process.env,
  PATH: join(root, 'node_modules', '.bin') + delimiter + process.env.PATH,
};

/**
 * Runs a command, with its output on standard error, and ends this script if it fails.
 * @param {string} command
 * @param {string[]} args
 * @param {{ cwd?: string, env?: Record<string, string>, advice?: string }} [options]
 * @returns {void}
 */
export function run(command, args, { cwd = root, env = {}, advice } = {}) {
  const { status, error } = spawnSync(command, args, { cwd, env: { ...environment, ...env }, stdio: [0, 2, 2] });
  if (status === 0) return;
  console.error(`${[command, ...args].join(' ')} failed${error ? `: ${error.message}` : ''}`);
  if (advice) console.error(advice);
  process.exit(status ?? 1);
}

/** @type {(file: string) => number} When a file was last changed, or 0 if there is none. */
export const modified = (file) => statSync(resolve(root, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** @type {(folder: string) => void} */
export function installDependencies(folder) {
  // No dependency needs its install script, and onnxruntime-node's would download GPU libraries.
  // The last two undo what an outer npm command, such as `npm pack --dry-run`, passes down.
  run('npm', ['ci', '--ignore-scripts', '--include=dev', '--no-dry-run', '--no-global'], { cwd: join(root, folder) });
}
