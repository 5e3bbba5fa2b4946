// Compiles the addon if no prebuild loads on this machine.
import { run } from './steps.mjs';

run('node-gyp-build', []);
