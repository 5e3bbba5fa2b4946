// Builds the addon and the JavaScript, as far as their sources have changed.
import { availableParallelism } from 'node:os';
import { buildDist } from './dist.mjs';
import { modified, run } from './steps.mjs';

if (
  modified('build/Makefile') < Math.max(...['binding.gyp', 'native/sources.txt', 'scripts/units.mjs'].map(modified))
) {
  run('node-gyp', ['configure', '--loglevel=warn']);
}
run('make', ['-s', '-C', 'build', `-j${availableParallelism()}`]);

buildDist();
