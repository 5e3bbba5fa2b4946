// Packs the package once for all the test files, unless TARBALL names one that is packed.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { TestProject } from 'vitest/node';
import { ROOT, start } from '../support/process.js';

export default async function pack({ provide }: TestProject) {
  if (process.env.TARBALL) return provide('tarball', resolve(process.env.TARBALL));
  const folder = mkdtempSync(join(tmpdir(), 'tensordump-tarball-'));
  const args = ['pack', '--json', '--pack-destination', folder];
  const { code, stdout, stderr } = await start('npm', args, { cwd: ROOT, timeout: 1_500_000 }).ended;
  if (code !== 0) throw new Error(`npm pack failed:\n${stderr}`);
  provide('tarball', join(folder, JSON.parse(stdout)[0].filename));
  return () => rmSync(folder, { recursive: true, force: true });
}
