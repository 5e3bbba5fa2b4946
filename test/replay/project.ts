import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkDump } from '../../lib/index.js';
import { cli, ROOT } from '../support/process.js';
import { scratch } from '../support/scratch.js';

/** A folder from which the runtimes are found. */
export const PROJECT = join(ROOT, 'test');
const PROGRAM = join(import.meta.dirname, 'fixtures', 'program.cjs');

export const x = (...values) => ({ feeds: { x: ['float32', values, [values.length]] } });

export function savedModel(bytes, folder = scratch()) {
  writeFileSync(join(folder, 'model.onnx'), bytes);
  return join(folder, 'model.onnx');
}

/** Records a program that runs the model at this path. Gives the folder of runs. */
export async function recorded(model, steps, { flags = [], env, ...job } = {}) {
  const dir = scratch();
  const command = [process.execPath, PROGRAM, JSON.stringify({ model, steps, ...job })];
  await cli(['run', '--dir', dir, ...flags, '--', ...command], { env });
  return dir;
}

/** How the command ended, the runs that it left, and the check of the first. */
export async function replayed(dump, flags = [], cwd = PROJECT) {
  const dir = join(scratch(), 'replays');
  const ended = await cli(['replay', dump, '--dir', dir, ...flags], { cwd });
  const runs = (existsSync(dir) ? readdirSync(dir) : [])
    .filter((name) => name[0] !== '.')
    .map((name) => join(dir, name));
  return { ...ended, runs, report: runs.length > 0 ? checkDump(runs[0]) : undefined };
}
