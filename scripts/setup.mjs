// Installs and builds whatever a checkout lacks.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './steps.mjs';

/** @type {(file: string) => number} */
const modified = (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;

for (const cwd of [root, join(root, 'test')]) {
  if (modified(join(cwd, 'node_modules/.package-lock.json')) < modified(join(cwd, 'package-lock.json'))) {
    // No dependency needs its install script, and onnxruntime-node's would download GPU libraries.
    run('npm', ['ci', '--ignore-scripts', '--include=dev'], { cwd });
  }
}
await import('./build.mjs');
