import fc from 'fast-check';
import { expect, test } from 'vitest';
import { histogram } from '../../lib/analyze/histogram.js';
import { f32, readBack } from '../support/record.js';

test('finite values are counted, and the largest falls in the last bin', () => {
  const tensor = readBack(f32(0, 1, 1, Number.NaN, 2.5, Infinity, 4, -Infinity));
  expect(histogram(tensor, { bins: 4 })).toEqual({ edges: [0, 1, 2, 3, 4], counts: [1, 2, 1, 1], whole: false });
});

test('integers get bins with whole edges', () => {
  const tensor = readBack(Int8Array.of(-1, 0, 0, 2));
  expect(histogram(tensor)).toEqual({ edges: [-1, 0, 1, 2, 3], counts: [1, 2, 0, 1], whole: true });
});

test('equal values make one bin, and no finite value makes none', () => {
  expect(histogram(readBack(f32(3, 3, Number.NaN)))).toMatchObject({ edges: [3, 3], counts: [2] });
  expect(histogram(readBack(f32(Number.NaN)))).toMatchObject({ edges: [], counts: [] });
});

test('a complex tensor counts by magnitude', () => {
  const tensor = readBack({ data: f32(3, 4, 0, 1, 0, -1), dtype: 'complex64', shape: [3] });
  expect(histogram(tensor, { bins: 2 })).toMatchObject({ edges: [1, 3, 5], counts: [2, 1] });
});

test('a tensor of many reads is counted whole', () => {
  const data = new Float32Array(5_000_001).fill(1, 2_000_000);
  expect(histogram(readBack(data), { bins: 2 }).counts).toEqual([2_000_000, 3_000_001]);
});

test('each bin holds the values between its edges, over the whole range of float64', () => {
  const property = fc.property(fc.float64Array({ minLength: 1, maxLength: 30 }), (values) => {
    const { edges, counts } = histogram(readBack(values), { bins: 7 });
    const within = (bin: number) => (value: number) =>
      value >= edges[bin] && (value < edges[bin + 1] || (bin === counts.length - 1 && value === edges[bin + 1]));
    expect(counts).toEqual(counts.map((_, bin) => values.filter(within(bin)).length));
    expect(counts.reduce((a, b) => a + b, 0)).toBe(values.filter(Number.isFinite).length);
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test('a float32 beside an edge that no float32 can hold is counted on its own side', () => {
  // 0.7 rounds down and 0.1 up. Eleven copies fill whole vectors and leave a tail.
  const values = Array.from({ length: 11 }, () => [0, 0.1, 0.7, 1, Number.NaN, Infinity, -Infinity]).flat();
  expect(histogram(readBack(f32(...values)), { bins: 10 }).counts).toEqual([11, 11, 0, 0, 0, 0, 11, 0, 0, 11]);
});
