// A user's project, outside the checkout, with the tarball installed in it.
import {
  constants,
  copyFileSync,
  cpSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { inject } from 'vitest';
import { commandOf, shell, succeed, workspace } from '../package/consumer.js';
import type { Installation } from '../testing/project.js';
import { cached, NPM_INSTALL, nodeProgram, ONLINE } from './cache.js';
import { type NodeName, PROJECTS, type ProjectName, RUNNERS } from './versions.mjs';

const FIXTURES = join(import.meta.dirname, 'fixtures');
const newFolder = workspace();
let folders = 0;

/** A new folder that has the fixtures, and lasts as long as the test file. */
export function scratch(name: string): string {
  const folder = newFolder(`${name}-${folders++}`);
  cpSync(FIXTURES, folder, { recursive: true });
  return folder;
}

/** Copies by hard links where it can. npm rewrites its own files in place, so those are real copies. */
function linkTree(from: string, to: string): void {
  mkdirSync(to, { recursive: true });
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) linkTree(source, target);
    else if (entry.isSymbolicLink()) symlinkSync(readlinkSync(source), target);
    else if (/package(-lock)?\.json$/.test(entry.name)) copyFileSync(source, target);
    else {
      try {
        linkSync(source, target);
      } catch {
        copyFileSync(source, target, constants.COPYFILE_FICLONE);
      }
    }
  }
}

/** The ways to run things in a project, with a Node.js first on the PATH. `exec` is an installer's way to run a program. */
export function projectAt(folder: string, program: string, exec: string[] = []) {
  const PATH = [dirname(program), process.env.PATH].join(delimiter);
  const run = (argv: string[], env?: NodeJS.ProcessEnv) => shell(folder, argv, { PATH, ...env });
  const node = (...args: string[]) => run([...exec, 'node', ...args]);
  const tensordump = (...args: string[]) => run([...exec, exec.length > 0 ? 'tensordump' : commandOf(folder), ...args]);
  /** What a command prints under `--json`. */
  const json = async (...args: string[]) => {
    const { stdout, stderr } = await tensordump(...args, '--json');
    if (stdout === '') throw new Error(stderr);
    return JSON.parse(stdout);
  };
  return { folder, program, run, node, tensordump, json };
}

export type Project = ReturnType<typeof projectAt>;

/** Adds the tarball with npm to a copy of a project, to be run on a release of Node.js or else on the tests' own. */
export async function install(name: ProjectName, node?: NodeName): Promise<Project> {
  const [base, program] = await Promise.all([
    cached(name, PROJECTS[name]),
    node ? nodeProgram(node) : process.execPath,
  ]);
  const folder = scratch(name);
  linkTree(base, folder);
  await succeed(folder, [...NPM_INSTALL, '--ignore-scripts', '--strict-peer-deps', inject('tarball')], ONLINE);
  return projectAt(folder, program);
}

/** A version of a test runner, as the tests of test/testing take it. */
export async function installRunner(name: keyof typeof RUNNERS): Promise<Installation> {
  const { folder, program } = await install(name, RUNNERS[name]);
  const home = realpathSync(folder);
  // The tests' projects lie below it, and Vite 6 reads a file above its root only in a workspace.
  writeFileSync(join(home, 'package.json'), JSON.stringify({ private: true, workspaces: ['project-*'] }));
  const [runner] = name.split('-');
  const bin = (command: string) => join(home, 'node_modules', '.bin', command);
  return { home, node: program, tsc: bin('tsc'), runners: { [runner]: bin(runner) } };
}
