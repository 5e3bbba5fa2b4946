import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { node } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { SWIFTSHADER } from '../../support/swiftshader.js';
import { REGISTER } from '../captured.js';
import { writeFiles } from '../onnx/hazards.js';
import { graph, model, op } from '../onnx/models.js';

export const fixture = (name: string) => join(import.meta.dirname, 'fixtures', name);

export const lineOf = (file: string, text: string) =>
  1 +
  readFileSync(fixture(file), 'utf8')
    .split('\n')
    .findIndex((line) => line.includes(text));

/** Runs a program and records it if there is a level. ONNX Runtime has its own copy of Dawn. */
export async function run([file, ...args]: string[], level?: string, settings = {}) {
  const dir = scratch();
  const env = { ...SWIFTSHADER, TENSORDUMP_DIR: dir, TENSORDUMP_LEVEL: level, ...settings };
  const imports = [...(level ? [REGISTER] : []), ...(file === 'onnx.cjs' ? [] : [fixture('dawn.mjs')])].flatMap(
    (path) => ['--import', path],
  );
  const { code, stdout, stderr } = await node([...imports, fixture(file), ...args], { env });
  expect(code, stderr).toBe(0);
  return { dir, stdout, stderr };
}

/** The path of a model from `x` to `y`, for onnx.cjs. */
export function modelOf(nodes: object[], weights: object[] = [], outputs = 'y'): string {
  const folder = scratch();
  writeFiles(folder, {
    'model.onnx': model(graph('x', nodes, outputs, weights)),
    'negation.onnx': model(graph('x', [op('Neg', 'x', 'y')], 'y')),
  });
  return join(folder, 'model.onnx');
}
