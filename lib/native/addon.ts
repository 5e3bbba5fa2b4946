import { join } from 'node:path';
import { messageOf, TensorDumpError } from '../errors.js';

let loaded: unknown;

/** The addon, loaded on first use. Each caller declares the part of it that it calls. */
export function addon<Part>(): Part {
  loaded ??= load();
  return loaded as Part;
}

function load(): unknown {
  try {
    return require('node-gyp-build')(join(__dirname, '..', '..'));
  } catch (cause) {
    throw new TensorDumpError(
      'ADDON',
      `tensordump's native addon did not load on ${process.platform}-${process.arch}: ${messageOf(cause).trim()}\n` +
        'Compile it with "npm rebuild tensordump", which needs a C++20 compiler, make and Python.',
      { cause },
    );
  }
}
