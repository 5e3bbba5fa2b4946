// Makes the prebuild of every platform, with the zig that is on PATH. `npm pack` then ships them.
// Usage: npm run release -- [part of a target's name, such as macos]
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { prebuild, prebuildFile } from '../prebuild.mjs';
import { root, run } from '../steps.mjs';
import { faultsOf } from './symbols.js';
import { TARGETS, type Target } from './targets.js';

run('zig', ['version'], { advice: 'The release needs zig 0.15 on PATH. conda-forge has it.' });
const zigVersion = execFileSync('zig', ['version'], { encoding: 'utf8' }).trim();

function toolchain({ platform, triple }: Target): Record<string, string> {
  const link = platform === 'darwin' ? '-Wl,-undefined,dynamic_lookup' : '-Wl,-Bsymbolic';
  // Without -O3 at the link, zig would take its debug build of the C++ library.
  return { CXX: `zig c++ -target ${triple}`, CXXFLAGS: '-g0', LDFLAGS: `-O3 -s ${link}`, ZIG_VERSION: zigVersion };
}

for (const target of TARGETS.filter(({ triple }) => triple.includes(process.argv[2] ?? ''))) {
  prebuild(target, toolchain(target));
  const file = prebuildFile(target);
  const faults = target.platform === 'linux' ? faultsOf(join(root, file), target) : [];
  console.log([file, ...faults].join('\n  '));
  if (faults.length > 0) process.exitCode = 1;
}
