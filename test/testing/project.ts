import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, inject } from 'vitest';
import { ROOT, start } from '../support/process.js';

export type Runner = 'vitest' | 'jest';

const FIXTURES = join(import.meta.dirname, 'fixtures');
const ARGUMENTS = {
  vitest: ['run', '--reporter=default', '--reporter=json', '--outputFile=report.json'],
  jest: ['--json', '--outputFile=report.json', '--no-watchman'],
};
const CONFIGS = {
  'package.json': JSON.stringify({
    jest: {
      setupFilesAfterEnv: ['tensordump/jest'],
      transform: {},
      testMatch: ['**/*.test.js'],
      cacheDirectory: '<rootDir>/node_modules/.cache',
    },
  }),
  'vitest.config.mjs': "export default { test: { setupFiles: ['tensordump/vitest'], globals: true } };",
};

/** Where tensordump is installed, and the programs to use with it. */
export interface Installation {
  home: string;
  node: string;
  tsc: string;
  runners: Partial<Record<Runner, string>>;
}

// A copy and not a link, because both runners treat what is really in node_modules differently.
function copyOfCheckout(): Installation {
  const home = realpathSync(mkdtempSync(join(tmpdir(), 'tensordump-test-')));
  const installed = join(home, 'node_modules', 'tensordump');
  for (const part of ['dist', 'package.json']) cpSync(join(ROOT, part), join(installed, part), { recursive: true });
  for (const part of ['build', 'prebuilds', 'node_modules']) symlinkSync(join(ROOT, part), join(installed, part));
  symlinkSync(join(ROOT, 'node_modules', 'vitest'), join(home, 'node_modules', 'vitest'));
  afterAll(() => rmSync(home, { recursive: true, force: true }));
  const runners = {
    vitest: join(ROOT, 'node_modules/vitest/vitest.mjs'),
    jest: join(ROOT, 'test/node_modules/jest/bin/jest.js'),
  };
  return { home, node: process.execPath, tsc: join(ROOT, 'node_modules/typescript/bin/tsc'), runners };
}

/** `npm run test:versions` runs these tests again for each version of a runner, with the tarball. */
export const VERSION: string | undefined = inject('runner');
export const { home, node, tsc, runners } = VERSION
  ? await (await import('../versions/project.js')).installRunner(VERSION)
  : copyOfCheckout();
export const RUNNERS = Object.keys(runners) as Runner[];
export const hasJest = RUNNERS.includes('jest');

/** The rows of a table that are for a runner at hand. */
export const atHand = <Row extends [Runner, ...unknown[]]>(rows: Row[]) => rows.filter(([runner]) => runner in runners);

/** Makes packages of test/node_modules visible to this file's projects, unless they have their own. */
export function install(...packages: string[]): void {
  for (const name of packages) {
    const path = join(home, 'node_modules', name);
    mkdirSync(dirname(path), { recursive: true });
    if (!existsSync(path)) symlinkSync(join(ROOT, 'test', 'node_modules', name), path);
  }
}

export const listed = (folder: string) => (existsSync(folder) ? readdirSync(folder).sort() : []);

/** A user's project, with tensordump installed and one line of set-up for each runner. */
export function project(...fixtures: string[]) {
  const folder = mkdtempSync(join(home, 'project-'));
  for (const [name, text] of Object.entries(CONFIGS)) writeFileSync(join(folder, name), text);
  for (const name of fixtures) cpSync(join(FIXTURES, name), join(folder, name));

  const launch = (runner: Runner, args: string[] = [], env = {}, wrapper?: string[]) => {
    const inherited = Object.keys(process.env).filter((name) => /^(VITEST|TENSORDUMP_|GITHUB_ACTIONS)/.test(name));
    const cleared = Object.fromEntries(inherited.map((name) => [name, undefined]));
    const program = [runners[runner] as string, ...ARGUMENTS[runner], ...args];
    const cli = join(home, 'node_modules/tensordump/dist/cli/main.js');
    const argv = wrapper ? [cli, 'run', ...wrapper, '--', node, ...program] : program;
    return start(node, argv, {
      cwd: folder,
      detached: true,
      env: {
        ...cleared,
        CI: 'false',
        RUNNER: runner,
        RUNNER_VERSION: VERSION,
        ...(runner === 'vitest' && { CI: undefined }),
        ...env,
      },
    });
  };

  const run = async (...args: Parameters<typeof launch>) => {
    rmSync(join(folder, 'report.json'), { force: true });
    const { code, stdout, stderr } = await launch(...args).ended;
    const output = stdout + stderr;
    if (!existsSync(join(folder, 'report.json'))) throw new Error(output);
    const { testResults, snapshot } = JSON.parse(readFileSync(join(folder, 'report.json'), 'utf8'));
    const tests = testResults.flatMap((file) => file.assertionResults);
    const failures: Record<string, string> = Object.fromEntries(
      tests
        .filter(({ status }) => status === 'failed')
        .map(({ title, failureMessages }) => [title, failureMessages.join('\n')]),
    );
    return { code, output, failures, snapshot, passed: tests.filter(({ status }) => status === 'passed').length };
  };

  return { folder, dumps: join(folder, 'tensor-dumps'), launch, run };
}

/** The path of the dump that a failure names. */
export const dumpIn = (failure: string) => /tensordump: The dump is in (.*)/.exec(failure)?.[1] as string;
