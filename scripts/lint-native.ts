// Checks all C++ with clang-format and clang-tidy, version 22. Needs Clang's own headers and doctest too.
// Usage: npm run lint:native -- [part of a file's name, to tidy only those]
import { execFileSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { nodePrefix, root, run } from './steps.mjs';

const output = (command: string, ...args: string[]) =>
  execFileSync(command, args, { cwd: root, encoding: 'utf8' }).trim();

const filesIn = (folder: string) =>
  readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.(cpp|h)$/.test(name))
    .map((name) => join(folder, name));

const tests = filesIn('test/native');
run('clang-format', ['--dry-run', '--Werror', ...filesIn('native'), ...tests]);

const units = output(process.execPath, 'scripts/units.mjs', 'build-lint').split('\n');
const chosen = [...units, ...tests].filter((file) => file.endsWith('.cpp') && file.includes(process.argv[2] ?? ''));
const flags = [
  ...['-std=gnu++20', '-Wall', '-Wextra', '-Wno-psabi', `-I${join(root, 'native')}`],
  ...['-DNAPI_VERSION=8', '-DNAPI_CPP_EXCEPTIONS'],
  ...['-isystem', 'node_modules/node-addon-api', '-isystem', join(nodePrefix, 'include', 'node')],
];
const list = join(root, 'build-lint', 'files.txt');
writeFileSync(list, chosen.join('\n'));
run('xargs', ['-a', list, `-P${availableParallelism()}`, '-I{}', 'clang-tidy', '--quiet', '{}', '--', ...flags]);
