import { copyFileSync, readFileSync } from 'node:fs';
import { join, parse } from 'node:path';
import { describe, expect, test } from 'vitest';
import { decode } from '../../../lib/native/kernels.js';
import { DTYPES } from '../../../lib/tensor/dtypes.js';
import { tensorsOf } from '../../support/files.js';
import { cli } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';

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

  test('ls gives the same answers, for a folder of all that can be read', async () => {
    const folder = scratch();
    const readable = FILES.filter(({ refuse }) => !refuse);
    for (const { file } of readable) copyFileSync(join(CORPUS, file), join(folder, parse(file).base));
    const lines = (await cli(['ls', folder, '--json'])).stdout.trim().split('\n');
    const found = lines.map((line) => JSON.parse(line));
    const natural = (file) => parse(file).base.replace(/\d+/g, (digits) => digits.padStart(9, '0'));
    for (const expected of readable.sort((a, b) => (natural(a.file) < natural(b.file) ? -1 : 1)))
      expectAnswers(found.splice(0, expected.tensors.length), expected);
    expect(found).toEqual([]);
  });

  // A process for each tensor would be slow, so this takes the first of each dtype.
  const ALL = FILES.flatMap(({ file, tensors = [] }) => tensors.map((tensor) => ({ file, ...tensor })));
  const SAMPLE = ALL.filter(
    (tensor) => tensor === ALL.find(({ dtype, head }) => dtype === tensor.dtype && head.length),
  );

  test.for(SAMPLE)('show spells the first values of $dtype', async ({ file, name, head }) => {
    const { stdout } = await cli(['show', join(CORPUS, file), name ?? parse(file).name, '--json']);
    expect(JSON.stringify(JSON.parse(stdout).head)).toBe(JSON.stringify(head));
  });

  test('a refusal is exit status 2 and one line', async () => {
    const end = await cli(['ls', join(CORPUS, FILES.find(({ refuse }) => refuse).file)]);
    expect(end).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(/^tensordump: .*it holds.*\n$/) });
  });
});
