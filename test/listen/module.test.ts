// The browser module's size, and its stand-ins beside what they stand in for.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as protobuf from '@bufbuild/protobuf/wire';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { addon } from '../../lib/browser/host/addon.js';
import { Buffer as PageBuffer } from '../../lib/browser/host/buffer.js';
import * as crypto from '../../lib/browser/host/crypto.js';
import * as wire from '../../lib/browser/host/wire.js';
import { STAT, STAT_FIELDS } from '../../lib/layout.js';
import { checksum, decode, statistics } from '../../lib/native/kernels.js';
import { DTYPES } from '../../lib/tensor/dtypes.js';
import { seeded } from '../support/dump.js';
import { ROOT } from '../support/process.js';

const kernels = addon();

test('the module is under 60 kB gzipped', () => {
  expect(gzipSync(readFileSync(join(ROOT, 'dist/browser/index.mjs'))).length).toBeLessThan(60_000);
});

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

test('a page writes and reads protobuf as the library does', () => {
  const given = [
    fc.integer({ min: 1, max: 2 ** 29 - 1 }),
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    fc.string({ unit: 'grapheme' }),
  ];
  const property = fc.property(...given, fc.nat(2 ** 32 - 1), (field, large, text, small) => {
    const [ours, theirs] = [wire, protobuf].map(({ BinaryWriter, BinaryReader }) => {
      const writer = new BinaryWriter();
      writer.tag(1, 0).finish();
      const bytes = writer
        .tag(field, 0)
        .int64(large)
        .int64(large)
        .int64(large)
        .int64(large)
        .uint32(small)
        .string(text)
        .finish();
      const reader = new BinaryReader(Uint8Array.of(...bytes, ...Array(12).fill(7)));
      const numbers = [
        reader.tag(),
        reader.int64(),
        reader.uint64(),
        reader.uint32(),
        reader.skip(0).length,
        reader.uint32(),
      ];
      return [[...bytes], numbers, reader.skip(1).length, reader.skip(5).length, reader.pos];
    });
    expect(ours).toEqual(theirs);
  });
  fc.assert(property, { seed: 18, numRuns: 300 });
  expect(() => new wire.BinaryReader(Uint8Array.of(0x80)).uint32()).toThrow(RangeError);
});
