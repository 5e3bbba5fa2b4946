import { readFileSync } from 'node:fs';
import { join, parse } from 'node:path';
import { describe, expect, test } from 'vitest';
import { decode } from '../../../dist/native/kernels.js';
import { DTYPES } from '../../../dist/tensor/dtypes.js';
import { tensorsOf } from '../../support/files.js';

const CORPUS = process.env.FORMAT_CORPUS ?? '';
const FILES = CORPUS ? JSON.parse(readFileSync(join(CORPUS, 'expected.json'), 'utf8')) : [];

/** The corpus spells as text what JSON has no exact number for. */
const exact = (value) => (/^-?\d+$/.test(String(value)) ? BigInt(value) : Number(value));

function headOf(tensor) {
  const dtype = DTYPES[tensor.dtype];
  const values = ['float', 'complex'].includes(dtype.kind) ? decode(dtype, tensor.read()) : tensor.read();
  return Array.from(values.slice(0, dtype.kind === 'complex' ? 16 : 8), exact);
}

function expectAnswers(found, { file, tensors }) {
  expect(found.map(({ name }) => name)).toEqual(tensors.map(({ name }) => name ?? parse(file).name));
  tensors.forEach(({ name, dtype, shape, head, mean, ...stats }, i) => {
    expect(found[i]).toMatchObject({ dtype, shape, stats });
    if (mean === null) expect(found[i].stats.mean).toBeNull();
    else if (mean !== undefined) {
      const scale = Math.max(Math.abs(stats.min), Math.abs(stats.max));
      expect(Math.abs(found[i].stats.mean - mean)).toBeLessThanOrEqual(1e-9 * scale);
    }
  });
}

describe.skipIf(!CORPUS)('files that other programs wrote', () => {
  test('the corpus is there', () => expect(FILES.length).toBeGreaterThan(100));

  test.for(FILES.filter(({ refuse }) => !refuse))('$file has the right values', (expected) => {
    const found = tensorsOf(join(CORPUS, expected.file));
    expectAnswers(found, expected);
    expect(found.map(headOf)).toEqual(expected.tensors.map(({ head }) => head.flat().map(exact)));
  });

  test.for(FILES.filter(({ refuse }) => refuse))('$file is refused for its $refuse', ({ file, refuse }) => {
    const message = expect.stringMatching(new RegExp(`it holds .*${refuse.split(' ')[0]}`));
    const error = expect.objectContaining({ code: 'ERR_TENSORDUMP_DTYPE', message });
    expect(() => tensorsOf(join(CORPUS, file))).toThrow(error);
  });
});
