// The work that every version must do.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { graph, model, op } from '../runtimes/onnx/models.js';
import type { Project } from './project.js';

/** y = -log(x), in a form that the oldest runtime reads. */
export const LOG_MODEL = model(graph('x', [op('Log', 'x', 'l'), op('Neg', 'l', 'y')], 'y'), {
  opset: 17,
  irVersion: 8n,
});

/** Records a healthy and a faulty run of a program that runs log.onnx, and reads them with `check` and `diff`. */
export async function expectNaNFound({ folder, tensordump, json }: Project, program = ['log.cjs']): Promise<void> {
  writeFileSync(join(folder, 'log.onnx'), LOG_MODEL);
  const [good, bad] = ['good', 'bad'].map((name) => `${name}-${program.join('').replace(/\W/g, '')}`);
  const record = (dir: string, x: string) => tensordump('run', '--dir', dir, '--', 'node', ...program, '1', x);
  const [healthy, faulty] = await Promise.all([record(good, '1'), record(bad, '-1')]);
  expect(healthy, healthy.stderr).toMatchObject({ code: 0, stdout: '0 0\n' });
  expect(faulty, faulty.stderr).toMatchObject({ code: 0, stdout: '0 NaN\n' });

  const [clean, broken, diff] = await Promise.all([
    json('check', good),
    json('check', bad),
    tensordump('diff', good, bad),
  ]);
  expect(clean).toMatchObject({ status: 'complete', recorded: 3, firstNaN: null });
  expect(broken).toMatchObject({ firstNaN: { name: 'l', task: 'L', index: 1 }, nanOrigin: { kind: 'born' } });
  expect(diff).toMatchObject({ code: 1, stdout: expect.stringMatching(/First divergence: x\b/) });
}

/** Records a program that prints the square roots of 4 and -1, and expects it to be as unrecorded, and the NaN found. */
export async function expectCaptured({ node, tensordump, json }: Project, program: string[]): Promise<void> {
  const dir = `dumps-${program.join('').replace(/\W/g, '')}`;
  const [plain, recorded] = await Promise.all([
    node(...program),
    tensordump('run', '--dir', dir, '--', 'node', ...program),
  ]);
  expect(plain, plain.stderr).toMatchObject({ code: 0, stdout: expect.stringMatching(/2 NaN\n$/) });
  expect(recorded, recorded.stderr).toMatchObject({ code: 0, stdout: plain.stdout });
  // Node's own warnings would be news too.
  expect(recorded.stderr.match(/\w*Warning/g)).toEqual(plain.stderr.match(/\w*Warning/g));
  expect(await json('check', dir), recorded.stderr).toMatchObject({
    status: 'complete',
    firstNaN: { task: expect.stringMatching(/sqrt/i), index: 1 },
  });
}

/** Records, reads, compares and exports through the library, and so loads each of the package's dependencies. */
export async function expectLibraryWorks({ node }: Project): Promise<void> {
  const { code, stdout, stderr } = await node('library.mjs');
  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout)).toEqual({
    values: [1, 2, 3],
    nan: 'x',
    equal: { npz: true, safetensors: true, other: false },
    csv: expect.stringMatching(/\bx\b/),
    parquet: 'PAR1',
  });
}
