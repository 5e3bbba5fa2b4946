// The default tolerance, on real models that are run in two correct ways.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { diffDumps } from '../../lib/index.js';
import { cli } from '../support/process.js';
import { scratch } from '../support/scratch.js';

const PROGRAM = join(import.meta.dirname, 'fixtures', 'back-ends.cjs');
const CLASSIFIER = ['ch_ppocr_mobile_v2.0_cls_infer.onnx', '48', '192'];
const RECOGNIZER = ['ch_PP-OCRv4_rec_infer.onnx', '48', '160'];

async function recorded(args: string[], ...flags: string[]) {
  const dir = scratch();
  const end = await cli(['run', '--dir', dir, ...flags, '--', process.execPath, PROGRAM, ...args]);
  expect(end, end.stderr).toMatchObject({ code: 0 });
  return dir;
}

test.each(['esrgan', 'blazeface'])('TensorFlow.js gives the same %s on wasm as on cpu', async (model) => {
  const [a, b] = await Promise.all(['wasm', 'cpu'].map((backend) => recorded(['tfjs', backend, model])));
  expect(diffDumps(a, b)).toMatchObject({ ok: true, firstDivergence: null });
  expect(diffDumps(a, b, { atol: 0 }).different).toBeGreaterThan(50);
});

test('ONNX Runtime gives the same values optimized as not', async () => {
  const args = ['onnx', 'float32', ...RECOGNIZER];
  const [a, b] = await Promise.all([recorded(args, '--as-optimized'), recorded(args)]);
  expect(diffDumps(a, b).firstDivergence).toBeNull();
  expect(diffDumps(a, b, { atol: 0 }).different).toBeGreaterThan(50);
});

test('a model in float16 gives the same values as in float32', async () => {
  const [a, b] = await Promise.all(['float16', 'float32'].map((dtype) => recorded(['onnx', dtype, ...CLASSIFIER])));
  expect(diffDumps(a, b)).toMatchObject({ ok: true, firstDivergence: null });
  expect(diffDumps(a, b, { atol: 1e-3 }).different).toBeGreaterThan(50);
});
