import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compareTensors } from '../../lib/native/comparison.js';

const tensor = (dtype, data, shape = [data.length]) => ({ dtype, data, shape });
const f32 = (values, shape?) => tensor('float32', Float32Array.from(values), shape);
const wave = (count, size = 1) => Float32Array.from({ length: count }, (_, i) => size * Math.sin(i));

test('the figures are those of the definitions', () => {
  expect(compareTensors(f32([3, 0, 1]), f32([3, 4, 0]), { atol: 1 })).toEqual({
    equal: false,
    sameShape: true,
    differing: 1,
    drift: null,
    maxAbs: 4,
    maxRel: 1,
    cosine: expect.closeTo(9 / Math.sqrt(10) / 5, 12),
    snr: expect.closeTo(10 * Math.log10(25 / 17), 12),
    error: 1,
    worst: { index: 1, a: 0, b: 4 },
    tolerance: { atol: 1, rtol: 0 },
  });
});

test.each([[[0, 0, -0]], [[]]])('%j equals itself, with no NaN in the result', (values) => {
  const result = compareTensors(f32(values), f32(values));
  expect(result).toMatchObject({ equal: true, maxAbs: 0, maxRel: 0, cosine: 1, snr: Infinity, error: 0, worst: null });
});

test.each([
  [NaN, NaN, true],
  [Infinity, Infinity, true],
  [NaN, 0, false],
  [0, NaN, false],
  [Infinity, -Infinity, false],
  [3e38, Infinity, false],
])('%d against %d is equal: %s, at any tolerance', (a, b, equal) => {
  const result = compareTensors(f32([1, a]), f32([1, b]), { atol: 1e300, rtol: 1e10 });
  expect(result).toMatchObject({ equal, maxAbs: equal ? 0 : Infinity, cosine: 1, worst: equal ? null : { index: 1 } });
});

test('a tensor that is all NaN has no likeness to a sound one', () => {
  expect(compareTensors(f32([NaN, NaN]), f32([1, 2]))).toMatchObject({ differing: 2, cosine: 0, snr: -Infinity });
});

test('no figure overflows near the float32 maximum', () => {
  expect(compareTensors(f32([2 ** 127, -(2 ** 127)]), f32([-(2 ** 127), 2 ** 127]))).toMatchObject({
    maxAbs: 2 ** 128,
    maxRel: 2,
    cosine: expect.closeTo(-1, 12),
    snr: expect.closeTo(-6.0206, 3),
  });
});

test('64-bit integers are compared and shown exactly', () => {
  const a = tensor('int64', BigInt64Array.of(5n, 2n ** 60n + 1n));
  const b = tensor('uint64', BigUint64Array.of(5n, 2n ** 60n));
  expect(compareTensors(a, b)).toMatchObject({
    equal: false,
    maxAbs: 1,
    worst: { index: 1, a: '1152921504606846977', b: '1152921504606846976' },
  });
});

test('a complex differs by the modulus of the difference', () => {
  expect(compareTensors(tensor('complex64', Float32Array.of(1, 0, 5, 4), [2]), f32([1, 2]))).toMatchObject({
    differing: 1,
    maxAbs: 5,
    worst: { index: 1, a: [5, 4], b: 2 },
  });
});

test('shapes must be the same', () => {
  const values = [1, 2, 3, 4, 5, 6];
  expect(compareTensors(f32(values, [2, 3]), f32(values, [3, 2]))).toMatchObject({ equal: false, differing: 0 });
  expect(compareTensors(f32(values), f32([1]))).toMatchObject({ equal: false, sameShape: false, maxAbs: null });
});

describe('the default tolerance', () => {
  test.each([1e-30, 1, 1e30])('at size %d passes rounding noise and fails one wrong value in a million', (size) => {
    const b = wave(1_000_000, size);
    const a = b.map((value, i) => value + 1e-6 * size * Math.cos(i));
    expect(compareTensors(f32(a), f32(b)).equal).toBe(true);
    a[654_321] += 0.01 * size;
    expect(compareTensors(f32(a), f32(b))).toMatchObject({ equal: false, differing: 1, worst: { index: 654_321 } });
  });

  test.each([-1e4, -1e9, -3.4e38, -Infinity, 1e30])('is not widened by a fill value of %d', (fill) => {
    expect(compareTensors(f32([1, fill, fill, 2]), f32([1, fill, fill, 2.01])).equal).toBe(false);
  });

  test('is widened only so far by one outlier', () => {
    const b = wave(1_000_000).fill(4000, 0, 1);
    expect(compareTensors(f32(b.slice().fill(b[9] + 0.01, 9, 10)), f32(b)).equal).toBe(false);
  });

  test('follows the coarser dtype, or the precision given', () => {
    const third = f32([1 / 3]);
    expect(compareTensors(tensor('float16', Uint16Array.of(0x3556)), third).equal).toBe(true);
    expect(compareTensors(f32([0.335]), third).equal).toBe(false);
    expect(compareTensors(f32([0.335]), third, { precision: 'float16' }).equal).toBe(true);
  });

  test('is none for integers', () => {
    const [a, b] = [1_000_000, 1_000_001].map((value) => tensor('int32', Int32Array.of(value)));
    expect(compareTensors(a, b, { precision: 'float16' }).equal).toBe(false);
  });

  test('reports a tolerance that the worst value is past, however uneven the tensor', () => {
    const sizes = fc.array(fc.constantFrom(0, 0.01, 1, 30), { minLength: 1, maxLength: 5 });
    const property = fc.property(sizes, (parts) => {
      const b = wave(parts.length * 30_000).map((value, i) => value * parts[Math.floor(i / 30_000)]);
      const a = b.map((value, i) => value + 10 ** -(i % 8));
      const { differing, tolerance, worst } = compareTensors(f32(a), f32(b));
      expect(worst).toMatchObject({ a: a[worst.index], b: b[worst.index] });
      expect(Math.abs(worst.a - worst.b)).toBeGreaterThan(tolerance.atol + tolerance.rtol * Math.abs(worst.b));
      // No bound is over that of the largest value, which the errors of 1, 0.1 and 0.01 are past.
      expect(differing).toBeGreaterThanOrEqual((3 / 8) * b.length);
    });
    fc.assert(property, { seed: 1, numRuns: 20 });
  });
});

test.each([
  [{ atol: -1 }, 'atol: expected a finite number, 0 or more, received -1'],
  [{ rtol: '1e-3' }, "rtol: expected a finite number, 0 or more, received '1e-3'"],
  [{ precision: 'int8' }, 'precision: expected one of float64'],
  [{ precision: 'float16', atol: 1 }, 'together with atol or rtol'],
  [1e-3, 'tolerance: expected an object'],
])('the tolerance %j is refused', (tolerance, message) => {
  expect(() => compareTensors(f32([1]), f32([1]), tolerance)).toThrow(message);
});

test('a shape that is larger than its data is refused', () => {
  expect(() => compareTensors(f32([1], [9]), f32([1], [9]))).toThrow('expected 36 bytes, received 4');
});
