import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect } from 'vitest';
import { runDemo } from '../../scripts/demo/demo.js';
import { ROOT, start } from '../support/process.js';

export const FIXTURES = join(import.meta.dirname, 'fixtures');

/** Makes folders outside the checkout that last as long as the test file. */
export function workspace(): (name: string) => string {
  const base = mkdtempSync(join(tmpdir(), 'tensordump-package-'));
  afterAll(() => rmSync(base, { recursive: true, force: true }));
  return (name) => mkdirSync(join(base, name), { recursive: true }) as string;
}

/** Runs a program as a user's shell would: without what an outer `npm test` passes down. */
export function shell(cwd: string, [command, ...args]: string[], env: NodeJS.ProcessEnv = {}) {
  const inherited = Object.keys(process.env).filter((name) => /^npm_(package|lifecycle|config_local)/.test(name));
  const PATH = process.env.PATH?.split(':').filter((folder) => !folder.includes('node_modules'));
  const clean = { ...Object.fromEntries(inherited.map((name) => [name, undefined])), PATH: PATH?.join(':') };
  return start(command, args, { cwd, timeout: 1_500_000, env: { ...clean, ...env } }).ended;
}

/** The same, for a program that must succeed. Gives its standard output. */
export async function succeed(cwd: string, command: string[], env?: NodeJS.ProcessEnv): Promise<string> {
  const { code, stdout, stderr } = await shell(cwd, command, env);
  expect(code, `${command.join(' ')}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

/** Copies the checkout with its prebuilds, so that packing cannot rebuild dist/ under the other tests. */
export async function copyCheckout(copy: string): Promise<string> {
  await succeed(ROOT, [process.execPath, '-e', "import('./scripts/prebuild.mjs').then((m) => m.refreshPrebuilds())"]);
  for (const name of readdirSync(ROOT)) {
    if (/^(\.|test$|node_modules$|build(?!-stamps)|demo-output$|tensor-dumps$)/.test(name)) continue;
    cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  return copy;
}

export async function pack(checkout: string) {
  const [{ filename, size, files }] = JSON.parse(await succeed(checkout, ['npm', 'pack', '--json']));
  return { tarball: join(checkout, filename), size, paths: files.map((file) => file.path) as string[] };
}

/** Installs the package into a new project. */
export async function install(project: string, args: string[], env?: NodeJS.ProcessEnv): Promise<string> {
  writeFileSync(join(project, 'package.json'), '{ "private": true }');
  await succeed(project, ['npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...args], env);
  cpSync(FIXTURES, project, { recursive: true });
  return project;
}

export const commandOf = (project: string) => join(project, 'node_modules', '.bin', 'tensordump');

/** Records the demo's ONNX program with the installed command. Throws unless `check` finds the planted NaN. */
export const runMainJob = (project: string, node?: string) =>
  runDemo({ cli: commandOf(project), folder: project, node, quiet: true });
