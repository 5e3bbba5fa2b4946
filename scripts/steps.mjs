// The steps that the install, build and set-up scripts share. Plain JavaScript, as they run before anything is built.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = dirname(dirname(fileURLToPath(import.meta.url)));

const nodePrefix = dirname(dirname(process.execPath));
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
 * @param {{ cwd?: string, env?: Record<string, string> }} [options]
 * @returns {void}
 */
export function run(command, args, { cwd = root, env = {} } = {}) {
  const { status, error } = spawnSync(command, args, { cwd, env: { ...environment, ...env }, stdio: [0, 2, 2] });
  if (status === 0) return;
  console.error(`${[command, ...args].join(' ')} failed${error ? `: ${error.message}` : ''}`);
  process.exit(status ?? 1);
}
