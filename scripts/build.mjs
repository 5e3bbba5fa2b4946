// Builds the addon, as far as its sources have changed, and the JavaScript.
import { chmodSync, existsSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './steps.mjs';

/** @type {(file: string) => number} */
const modified = (file) => statSync(join(root, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modified('build/Makefile') < Math.max(modified('binding.gyp'), modified('native/sources.txt'))) {
  run('node-gyp', ['configure', '--loglevel=warn']);
}
run('make', ['-s', '-C', 'build', '-j2']);

rmSync(join(root, 'dist'), { recursive: true, force: true });
run('tsc', []);
if (existsSync(join(root, 'dist/cli/main.js'))) chmodSync(join(root, 'dist/cli/main.js'), 0o755);
