// Makes dist/, the package's JavaScript.
import { chmodSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { refresh } from './stamps.mjs';
import { root, run } from './steps.mjs';

const INPUTS = ['lib', 'tsconfig.json', 'package-lock.json', 'scripts/dist.mjs', 'scripts/bundle-page.mjs'];

/** @returns {void} */
export function buildDist() {
  refresh({ output: 'dist', inputs: INPUTS, recipe: 'tsc' }, () => {
    rmSync(join(root, 'dist'), { recursive: true, force: true });
    // Through Node, as Windows starts the scripts of node_modules/.bin only from a shell.
    run(process.execPath, ['node_modules/typescript/bin/tsc']);
    run(process.execPath, ['scripts/bundle-page.mjs']);
    chmodSync(join(root, 'dist/cli/main.js'), 0o755);
  });
}
