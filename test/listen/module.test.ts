// The browser module's stand-ins, beside what they stand in for.
import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { addon } from '../../lib/browser/host/addon.js';
import { Buffer as PageBuffer } from '../../lib/browser/host/buffer.js';
import * as crypto from '../../lib/browser/host/crypto.js';
import { STAT, STAT_FIELDS } from '../../lib/layout.js';
import { checksum, decode, statistics } from '../../lib/native/kernels.js';
import { DTYPES } from '../../lib/tensor/dtypes.js';
import { seeded } from '../support/dump.js';

const kernels = addon();

test.each(Object.keys(DTYPES))('a page reads %s as the C++ kernels do', (name) => {
  const dtype = DTYPES[name];
  const random = seeded(1);
  const lowest = dtype.kind === 'int' ? -(2 ** (dtype.bits - 1)) : 0;
  // Every code of a narrow type.
  const values =
    dtype.bits <= 16
      ? dtype.array.from({ length: name === 'bool' ? 2 : 2 ** dtype.bits }, (_, i) => lowest + i)
      : Uint8Array.from({ length: 2 ** 16 }, () => random() * 256);
  const expected = decode(dtype, values);
  const decoded = new Float64Array(expected.length);
  kernels.decode(dtype.code, values, decoded);
  expect(decoded.findIndex((value, i) => !Object.is(value, expected[i]))).toBe(-1);
  if (dtype.kind !== 'float') return;
  const stats = new Float64Array(STAT_FIELDS);
  kernels.statistics(dtype.code, values, stats);
  const fields = (all) => ['count', 'nan', 'posInf', 'negInf', 'zeros', 'min', 'max'].map((key) => all[STAT[key]]);
  expect(fields(stats)).toEqual(fields(statistics(dtype, values)));
});

test("a page's checksum, hash and Buffer give what Node's give", () => {
  const texts = [
    fc.string({ unit: 'grapheme', maxLength: 200, size: 'max' }),
    fc.string({ minLength: 1, maxLength: 2 }),
  ];
  const property = fc.property(...texts, fc.nat(2 ** 32 - 1), (text, word, seed) => {
    const parts = [Buffer.from(text), Buffer.from(word)];
    const joined = PageBuffer.concat(parts);
    expect(kernels.checksum(parts[0], seed)).toBe(checksum(parts[0], seed));
    expect(crypto.createHash('sha1').update(text).digest('hex')).toBe(createHash('sha1').update(text).digest('hex'));
    expect([joined.toString(), PageBuffer.byteLength(text)]).toEqual([text + word, parts[0].length]);
    expect([joined.includes(word), joined.subarray(0, parts[0].length).includes(word)]).toEqual([
      true,
      text.includes(word),
    ]);
    expect(PageBuffer.compare(...parts)).toBe(Buffer.compare(...parts));
  });
  fc.assert(property, { seed: 18, numRuns: 300 });
});
