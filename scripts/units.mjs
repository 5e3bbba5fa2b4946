// Prints the files to compile, for binding.gyp and CMakeLists.txt. The sources of native/sources.txt are joined into
// one unit for each folder, since most of the time to compile a small file goes into the standard headers.
// So the files of one folder share their anonymous namespace.
// Usage: node scripts/units.mjs FOLDER
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { root } from './steps.mjs';

/** Each of these compiles the same headers for another processor, so it is a unit alone. */
const ALONE = /\/width_/;

const folder = process.argv[2];
const sources = readFileSync(join(root, 'native/sources.txt'), 'utf8').trim().split(/\s+/);
/** @type {Map<string, string>} */
const units = new Map();
for (const source of sources) {
  const name = ALONE.test(source) ? basename(source, '.cpp') : basename(dirname(source));
  // Clang's static analyzer looks into included sources only under this name.
  const unit = join(folder, `UnifiedSource-${name}.cpp`);
  units.set(unit, `${units.get(unit) ?? ''}#include "${relative('native', source)}"\n`);
}

mkdirSync(folder, { recursive: true });
for (const [unit, text] of units) {
  if (!existsSync(unit) || readFileSync(unit, 'utf8') !== text) writeFileSync(unit, text);
  console.log(unit);
}
