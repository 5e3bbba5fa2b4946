// Compiles the addon if no prebuild loads on this machine. In a checkout that is left to prepare.mjs, which runs next.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './steps.mjs';

const advice =
  `tensordump has no prebuilt addon that loads on this ${process.platform}-${process.arch} machine, and compiling ` +
  'one failed. That needs Linux or macOS, with a C++20 compiler (g++ 12 or later), make and Python.';

// Windows has no addon, and a project that depends on this package must install there all the same.
if (process.platform !== 'win32' && !existsSync(join(root, 'lib'))) run('node-gyp-build', [], { advice });
