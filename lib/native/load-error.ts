import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, TensorDumpError } from '../errors.js';

const MACHINE = `${process.platform}-${process.arch}`;
const COMPILE = 'Compile it with "npm rebuild tensordump", which needs a C++20 compiler, make and Python.';
const REINSTALL = 'Remove node_modules and install again on this machine, rather than copy it from another.';

type Explanation = readonly [why: string, remedy: string];

/** What Node and the systems' loaders say, and what it means. The first that matches is taken. */
const CAUSES: readonly (readonly [RegExp, (match: RegExpExecArray, root: string) => Explanation])[] = [
  [/No native build was found/, (_, root) => whyMissing(root)],
  [
    /version `GLIBC_([\d.]+)' not found/,
    ([, version]) => [`it needs glibc ${version}, and this system's is older`, COMPILE],
  ],
  [
    /version `((?:GLIBCXX|CXXABI)_[\d.]+)' not found/,
    ([, version]) => [`it needs a libstdc++ with ${version}, and this system's is older`, COMPILE],
  ],
  [
    /libc\.so: (invalid ELF header|cannot open)|libc\.musl|Error loading shared library ld-linux|Error relocating/,
    () => ["it was built for another C library (glibc or musl) than this system's", COMPILE],
  ],
  [
    // glibc reports a file for another processor as missing.
    /\.node: cannot open shared object file: No such|wrong ELF class|Exec format error|incompatible architecture/,
    () => [`it was built for another architecture than ${process.arch}`, REINSTALL],
  ],
  [
    /invalid ELF header|file too short|not (a|valid) mach-o file/,
    () => ['it is damaged, or was built for another operating system', REINSTALL],
  ],
  [
    /failed to map segment/,
    () => ['its file cannot be mapped to run', 'Install it on a file system that is not mounted noexec.'],
  ],
  [
    /Access to this API has been restricted/,
    () => ["Node's permissions keep it from being found", 'Add --allow-fs-read=/etc/alpine-release.'],
  ],
  [
    /loading addons is disabled/,
    () => ['addons are turned off', 'Start Node without --no-addons, or with --allow-addons under --permission.'],
  ],
];

function whyMissing(root: string): Explanation {
  if (!existsSync(join(root, 'native', 'sources.txt'))) {
    return [`its package is not at ${root}`, 'If the program is bundled, mark tensordump as external.'];
  }
  const folder = join(root, 'prebuilds');
  const others = existsSync(folder) ? readdirSync(folder).filter((name) => name !== MACHINE) : [];
  const only = others.length > 0 ? ` (there are some for ${others.join(', ')})` : '';
  return [`the package has no prebuild for this machine${only}, and none was compiled when it was installed`, COMPILE];
}

function explain(root: string, said: string): Explanation {
  if (process.platform === 'win32') return ['it runs on Linux and macOS only', 'On Windows, use it under WSL 2.'];
  for (const [pattern, explanation] of CAUSES) {
    const match = pattern.exec(said);
    if (match) return explanation(match, root);
  }
  return ['the loader refused it', COMPILE];
}

/** Says why the addon of the package at `root` did not load, and what to do. */
export function loadError(root: string, cause: unknown): TensorDumpError {
  const said = messageOf(cause).trim().replace(/\s+/g, ' ');
  const [why, remedy] = explain(root, said);
  const message = `the native addon of tensordump did not load on ${MACHINE}: ${why}.\n${remedy}\nThe loader said: ${said}`;
  return new TensorDumpError('ADDON', message, { cause });
}
