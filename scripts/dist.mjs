// Makes dist/, the package's JavaScript.
import { chmodSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { refresh } from './stamps.mjs';
import { root, run } from './steps.mjs';

const DIST = join(root, 'dist');
const INPUTS = ['lib', 'tsconfig.json', 'package-lock.json', 'scripts/dist.mjs', 'scripts/bundle'];

/** @type {(flags: string[]) => void} */
function compile(flags) {
  // Through Node, as Windows starts the scripts of node_modules/.bin only from a shell.
  run(process.execPath, ['node_modules/typescript/bin/tsc', ...flags]);
  run(process.execPath, ['scripts/bundle/main.mjs']);
  chmodSync(join(DIST, 'cli/main.js'), 0o755);
}

/** @type {() => void} Builds what is shipped: from nothing, and with the types checked. */
export function buildDist() {
  refresh({ output: 'dist', inputs: INPUTS, recipe: 'release' }, () => {
    rmSync(DIST, { recursive: true, force: true });
    compile([]);
  });
}

/** @type {() => void} For the tests: compiles only the files that changed, with source maps and no check of types. */
export function updateDist() {
  refresh({ output: 'dist', inputs: INPUTS, recipe: 'incremental' }, () => {
    compile(['--incremental', '--tsBuildInfoFile', 'dist/.tsbuildinfo', '--noCheck', '--inlineSourceMap']);
    for (const file of readdirSync(DIST, { recursive: true, encoding: 'utf8' })) {
      const source = join(root, 'lib', file.replace(/js$/, 'ts'));
      const isOrphan = /\.m?js$/.test(file) && !existsSync(source) && !existsSync(`${source}x`);
      if (isOrphan) rmSync(join(DIST, file));
    }
  });
}
