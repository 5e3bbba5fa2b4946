import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isCloseToTensor, isFiniteTensor } from '../../lib/testing/matchers/values.js';

const nested = (values: number[], [extent, ...rest]: number[]) => {
  if (extent === undefined) return values[0];
  const size = values.length / extent;
  return Array.from({ length: extent }, (_, i) => nested(values.slice(i * size, (i + 1) * size), rest));
};

test.each([
  ['bigints on both sides', [2n ** 60n + 1n], [2n ** 60n]],
  ['bigints against a tensor', [2n ** 60n + 1n], BigInt64Array.of(2n ** 60n)],
  ['numbers against a tensor', [2e9 + 1], Int32Array.of(2e9)],
  ['numbers against bigints', [2e9 + 1], [2_000_000_000n]],
])('integers that are off by one differ, whichever is received: %s', (_, a, b) => {
  const passes = (received, expected) => isCloseToTensor(received, expected, undefined).pass;
  expect([passes(a, b), passes(b, a), passes(a, a)]).toEqual([false, false, true]);
});

const places = fc.array(
  fc.integer({ min: 1, max: 6 }).chain((extent) => fc.tuple(fc.constant(extent), fc.nat(extent - 1))),
  { maxLength: 4 },
);

test('a failure marks the one value that is wrong, in any shape and wherever it lies', () => {
  const property = fc.property(places, fc.constantFrom(Float32Array, Float64Array), (axes, Type) => {
    const shape = axes.map(([extent]) => extent);
    const index = axes.reduce((flat, [extent, at]) => flat * extent + at, 0);
    const values = Array.from({ length: shape.reduce((a, b) => a * b, 1) }, (_, i) => i + 0.5);
    const tensor = { data: Type.from(values), shape };
    expect(isCloseToTensor(tensor, nested(values, shape), undefined).pass).toBe(true);

    tensor.data[index] = Number.NaN;
    const marked = (verdict) =>
      verdict
        .message()
        .split('\n')
        .filter((line) => line.includes('>'))
        .map((line) => line.trim().replace(/ +/g, ' '));
    const row = `> [${axes.map(([, at]) => at).join(', ')}] NaN`;
    expect(marked(isFiniteTensor(tensor))).toEqual([row]);
    expect(marked(isCloseToTensor(tensor, nested(values, shape), undefined))).toEqual([`${row} ${values[index]}`]);
  });
  fc.assert(property, { seed: 6, numRuns: 200 });
});
