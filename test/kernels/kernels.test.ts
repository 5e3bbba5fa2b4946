import { runInNewContext } from 'node:vm';
import { describe, expect, test } from 'vitest';
import { checksum, decode, gather, mergeStatistics, statistics } from '../../lib/native/kernels.js';
import { DTYPES } from '../../lib/tensor/dtypes.js';
import { decodeStats } from '../../lib/tensor/stats.js';

const statsOf = (values, dtype = DTYPES.float32) => decodeStats(statistics(dtype, values));

describe('statistics', () => {
  test('are over the finite values', () => {
    expect(statsOf(Float32Array.of(1, NaN, 3, -Infinity))).toEqual({
      ...{ nan: 1, posInf: 0, negInf: 1, zeros: 0, firstNaN: 1, firstInf: 3 },
      ...{ min: 1, max: 3, mean: 2, std: 1 },
    });
  });

  test('merge with the indexes of the whole', () => {
    const total = statistics(DTYPES.float32, Float32Array.of(0, 0));
    mergeStatistics(total, statistics(DTYPES.float32, Float32Array.of(4, NaN, 4)));
    expect(decodeStats(total)).toMatchObject({ zeros: 2, firstNaN: 3, mean: 2, std: 2 });
  });

  test('of nothing have no range', () => {
    expect(statsOf(new Float32Array(0))).toMatchObject({ nan: 0, min: null, mean: null });
  });
});

describe('any view is read exactly', () => {
  const bytes = new Uint8Array(Float32Array.of(1, 2, 6).buffer);
  const filled = (view) => {
    new Uint8Array(view.buffer, view.byteOffset).set(bytes);
    return view;
  };
  test.each([
    ['of another realm', () => runInNewContext('Float32Array.of(1, 2, 6)')],
    ['on shared memory', () => filled(new Float32Array(new SharedArrayBuffer(20), 4, 3))],
    ['on wasm memory', () => filled(new Float32Array(new WebAssembly.Memory({ initial: 1 }).buffer, 8, 3))],
    ['unaligned', () => filled(new Uint8Array(new ArrayBuffer(20), 3, 12))],
    ['a DataView', () => filled(new DataView(new ArrayBuffer(20), 1, 12))],
    ['a Buffer from the pool', () => Buffer.from(bytes)],
  ])('%s', (_, make) => {
    expect(statsOf(make())).toMatchObject({ min: 1, max: 6, mean: 3 });
    expect([...decode(DTYPES.float32, make())]).toEqual([1, 2, 6]);
    expect(checksum(make())).toBe(checksum(bytes));
  });

  test.skipIf(!globalThis.Float16Array)('a Float16Array', () => {
    expect(statsOf(globalThis.Float16Array.of(1, 2, 6), DTYPES.float16)).toMatchObject({ max: 6, mean: 3 });
  });
});

test('decode gives both parts of a complex, and the values of small floats', () => {
  expect([...decode(DTYPES.complex64, Float32Array.of(3, -4))]).toEqual([3, -4]);
  expect([...decode(DTYPES.float16, Uint16Array.of(0x3c00, 0x7bff, 0xfc00, 1))]).toEqual([
    1,
    65504,
    -Infinity,
    2 ** -24,
  ]);
  expect([...decode(DTYPES.float8_e4m3fn, Uint8Array.of(0x7e, 0x7f))]).toEqual([448, NaN]);
  expect(decode(DTYPES.int64, new BigInt64Array(0))).toHaveLength(0);
});

test('the checksum is CRC-32C, and continues from a seed', () => {
  expect(checksum(Buffer.from('6789'), checksum(Buffer.from('12345')))).toBe(0xe3069283);
  expect(checksum(new Uint8Array(0))).toBe(0);
});

test.each([
  [{ shape: [5], strides: [2], offset: 0 }, 0, [0, 2, 4, 6, 8]],
  [{ shape: [3], strides: [-3], offset: 9 }, 0, [9, 6, 3]],
  [{ shape: [2, 2], strides: [0, 1], offset: 4 }, 0, [4, 5, 4, 5]],
  [{ shape: [3, 2], strides: [1, 3], offset: 0 }, 1, [3, 1, 4, 2]],
  [{ shape: [], strides: [], offset: 7 }, 0, [7]],
  [{ shape: [0, 3], strides: [1, 1], offset: 0 }, 0, []],
])('gather reads %j from index %i', (layout, first, expected) => {
  const out = new Int16Array(expected.length);
  gather(DTYPES.int16, Int16Array.of(0, 1, 2, 3, 4, 5, 6, 7, 8, 9), layout, new Uint8Array(out.buffer), first);
  expect([...out]).toEqual(expected);
});
