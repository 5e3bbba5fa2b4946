// The default tolerance: each kind of wrong tensor, beside the rounding that must pass in a tensor of the same kind.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compareTensors } from '../../lib/native/comparison.js';
import { normals, stored } from '../support/floats.js';

const FLOATS = ['float32', 'float16', 'bfloat16'] as const;
/** The error that a few layers leave, over the size of the values. */
const NOISE = { float32: 1e-6, float16: 1e-3, bfloat16: 8e-3 };
const HIDDEN = [1, 16, 768];

const sizeOf = (shape) => shape.reduce((x, y) => x * y, 1);
const fill = (count, value) => Array.from({ length: count }, (_, i) => value(i));
const normal = (count, seed) => fill(count, normals(seed));
const compare = (dtype, a, b, shape?, tolerance?) =>
  compareTensors(stored(dtype, a, shape), stored(dtype, b, shape), tolerance);

/** Adds the noise of a sum whose terms have the given sizes, however small the result is. */
function rounded(dtype, values, sizeAt = (_: number) => 1, seed = 99) {
  const noise = normals(seed);
  return values.map((value, i) => value + NOISE[dtype] * sizeAt(i) * noise());
}

function softmax(logits) {
  const sum = logits.reduce((total, logit) => total + Math.exp(logit), 0);
  return logits.map((logit) => Math.exp(logit) / sum);
}

describe.each(FLOATS)('in %s', (dtype) => {
  const count = sizeOf(HIDDEN);

  describe.each([
    ['one outlier', (i) => i === 5000],
    ['a large column', (i) => i % 768 === 7],
    ['a large row', (i) => i < 768],
    ['a third of the values large', (i) => (i * 7919) % 1009 < 336],
    ['three quarters of the values large', (i) => (i * 7919) % 1009 < 757],
  ])('with %s', (_, isLarge) => {
    const planted = (values) => values.map((value, i) => (isLarge(i) ? 3000 : value));
    const b = planted(normal(count, 1));

    test('other values differ, and so do zeros on either side', () => {
      const zeros = planted(fill(count, () => 0));
      for (const [x, y] of [
        [planted(normal(count, 2)), b],
        [zeros, b],
        [b, zeros],
      ]) {
        const { equal, error } = compare(dtype, x, y, HIDDEN);
        expect(equal).toBe(false);
        expect(error).toBeGreaterThan(0.1);
      }
    });

    test('rounding passes, with a small error', () => {
      const a = rounded(dtype, b, (i) => (isLarge(i) ? 3000 : 1));
      const { equal, error } = compare(dtype, a, b, HIDDEN);
      expect(equal).toBe(true);
      expect(error).toBeLessThan(10 * NOISE[dtype]);
    });
  });

  test('an outlier does not hide one wrong value', () => {
    const b = normal(count, 1).fill(3000, 5000, 5001).fill(0.25, 77, 78);
    const result = compare(dtype, b.with(77, 1.25), b, HIDDEN);
    expect(result).toMatchObject({ equal: false, differing: 1, worst: { index: 77, a: 1.25, b: 0.25 } });
  });

  test('whichever slices are large, rounding passes and a wrong value in a small one does not', () => {
    const shapes = fc.array(fc.integer({ min: 4, max: 12 }), { minLength: 3, maxLength: 4 });
    const property = fc.property(shapes, fc.nat(), fc.nat(999), fc.boolean(), (shape, pick, seed, most) => {
      const axis = pick % shape.length;
      const stride = sizeOf(shape.slice(axis + 1));
      // Either the last slice alone is large, or all but the first are.
      const sizeAt = (i) => (Math.floor(i / stride) % shape[axis] >= (most ? 1 : shape[axis] - 1) ? 1000 : 1);
      const b = normal(sizeOf(shape), seed).map((value, i) => value * sizeAt(i));
      const a = rounded(dtype, b, sizeAt);
      expect(compare(dtype, a, b, shape).equal).toBe(true);
      expect(compare(dtype, a.with(0, a[0] + 8), b, shape)).toMatchObject({ differing: 1, worst: { index: 0 } });
    });
    fc.assert(property, { seed: 1, numRuns: 30 });
  });

  test('the small ones among probabilities count', () => {
    const logits = normal(1000, 3).map((value, i) => (i === 0 ? 11 : value));
    const b = softmax(logits);
    expect(compare(dtype, softmax(rounded(dtype, logits, () => 2)), b).equal).toBe(true);
    expect(compare(dtype, [b[0], ...b.slice(1).reverse()], b).equal).toBe(false);
  });

  test('a heavy tail does not hide the bulk', () => {
    const [above, below] = [normal(count, 4), normal(count, 5)];
    const b = above.map((value, i) => value / Math.max(Math.abs(below[i]), 1e-4));
    const a = rounded(dtype, b, (i) => Math.max(1, Math.abs(b[i])));
    expect(compare(dtype, a, b, HIDDEN).equal).toBe(true);
    expect(
      compare(
        dtype,
        b.map((value) => (Math.abs(value) < 1 ? -value : value)),
        b,
        HIDDEN,
      ).equal,
    ).toBe(false);
  });

  test('a sparse tensor is judged by the values that it has', () => {
    const sparse = (seed) => normal(200_000, seed).map((value, i) => (i === 9 ? 3000 : i % 5003 === 0 ? value : 0));
    const b = sparse(6);
    expect(
      compare(
        dtype,
        rounded(dtype, b, (i) => Math.sign(b[i])),
        b,
      ).equal,
    ).toBe(true);
    expect(compare(dtype, sparse(7), b).equal).toBe(false);
  });

  test('a tiny tensor is not judged by its one large value', () => {
    expect(compare(dtype, [0.01, 0.02, -1000], [0.09, -0.06, -1000]).equal).toBe(false);
    expect(
      compare(
        dtype,
        rounded(dtype, [0.09, -0.06, -1000], () => 0.1),
        [0.09, -0.06, -1000],
      ).equal,
    ).toBe(true);
  });
});

describe('boxes in pixels beside a score', () => {
  const boxes = (rows, score) =>
    fill(5 * rows, (i) => (i % 5 === 4 ? score(Math.floor(i / 5)) : 100 + ((i * 389) % 1801)));

  test.each(['float32', 'float16'])('one wrong score differs in %s', (dtype) => {
    const [a, b] = [0.41, 0.59].map((wrong) => boxes(100, (row) => (row === 31 ? wrong : 0.3 + row / 200)));
    const result = compare(dtype, a, b, [100, 5]);
    expect(result).toMatchObject({ equal: false, differing: 1, worst: { index: 159 } });
    expect(result.error).toBeGreaterThan(0.005);
  });

  test.each([[[100, 5]], [[500]], [[1, 5]]])('wrong scores differ in the shape %j', (shape) => {
    const [a, b] = [0.41, 0.59].map((score) => boxes(sizeOf(shape) / 5, () => score));
    expect(compare('float32', a, b, shape).equal).toBe(false);
  });

  test.each([
    ['float16', 5],
    ['float16', 40],
    ['bfloat16', 5],
    ['bfloat16', 40],
  ])('a whole column of wrong scores differs in %s, among %i columns', (dtype, columns) => {
    const table = (score) => fill(100 * columns, (i) => (i % columns === 4 ? score : 100 + ((i * 389) % 1801)));
    expect(compare(dtype, table(0.41), table(0.59), [100, columns]).differing).toBe(100);
    expect(compare(dtype, table(0.587), table(0.59), [100, columns]).equal).toBe(true);
  });

  test('a wrong score differs among scores of every size', () => {
    const [a, b] = [0.41, 0.59].map((wrong) => boxes(100, (row) => (row === 31 ? wrong : Math.exp(-row / 7))));
    expect(compare('float32', a, b, [100, 5]).differing).toBe(1);
  });

  test('one wrong column differs among many large ones', () => {
    const [a, b] = [1, 2].map((seed) => normal(4000, seed).map((value, i) => (i % 40 ? 1000 + i : value / 20)));
    expect(compare('float32', a, b, [100, 40]).differing).toBeGreaterThan(50);
  });

  test('rows of zeros that pad the list change nothing', () => {
    const [a, b] = [0.41, 0.59].map((wrong) => boxes(100, (row) => (row === 3 ? wrong : 0.5)).fill(0, 100));
    expect(compare('float32', a, b, [100, 5]).differing).toBe(1);
  });
});

describe('what cancellation leaves beside large values passes', () => {
  /** The product of a rotation and its transpose, added up in float32 from either end. */
  function gram(size, backwards) {
    const basis = (row, k) => Math.fround(Math.sqrt(2 / size) * Math.cos((Math.PI / size) * (row + 0.5) * (k + 0.5)));
    const order = fill(size, (k) => (backwards ? size - 1 - k : k));
    const dot = (x, y) => order.reduce((sum, k) => Math.fround(sum + basis(x, k) * basis(y, k)), 0);
    return fill(size * size, (i) => dot(Math.floor(i / size), i % size));
  }

  test.each([3, 64])('a product that is the identity of size %d', (size) => {
    const [a, b] = [gram(size, false), gram(size, true)];
    const identity = fill(size * size, (i) => Number(i % (size + 1) === 0));
    expect(a).not.toEqual(b);
    for (const other of [b, identity]) expect(compare('float32', a, other, [size, size]).equal).toBe(true);
  });

  test.each(FLOATS)('a nearly dead channel after a Relu in %s', (dtype) => {
    const before = normal(64 * 400, 8).map((value, i) => value - Math.floor(i / 400) / 16);
    const [a, b] = [rounded(dtype, before), before].map((values) => values.map((value) => Math.max(value, 0)));
    expect(compare(dtype, a, b, [1, 64, 20, 20]).equal).toBe(true);
  });

  test.each(FLOATS)('an activation that squeezes most of its input towards 0, in %s', (dtype) => {
    const before = normal(150 * 400, 8).map((value, i) => 4 * value - 6 - (i % 400) / 40);
    const swish = (values) => values.map((value) => value / (1 + Math.exp(-1.7 * value)));
    expect(compare(dtype, swish(rounded(dtype, before, () => 4)), swish(before), [150, 400]).equal).toBe(true);
  });

  test('probabilities that underflow in float16', () => {
    const b = softmax(normal(50_000, 9).map((value) => 4 * value));
    expect(compareTensors(stored('float16', b), stored('float32', b)).equal).toBe(true);
  });
});

describe('a steady error that is within the bound of each value', () => {
  const b = normal(sizeOf(HIDDEN), 1);

  test.each([
    ['bfloat16', 'scale', 0.1, (value) => 1.1 * value],
    ['bfloat16', 'scale', -0.05, (value) => 0.95 * value],
    ['float16', 'scale', 0.02, (value) => 1.02 * value],
    ['float32', 'scale', 1e-4, (value) => 1.0001 * value],
    ['bfloat16', 'offset', 0.1, (value) => value + 0.1],
    ['float16', 'offset', -0.03, (value) => value - 0.03],
    ['float32', 'offset', 2e-4, (value) => value + 2e-4],
    ['bfloat16', 'noise', 0.1, (value, i) => value * (i % 2 ? 1.1 : 0.9)],
  ])('in %s is a drift of the kind %s, by %d', (dtype, kind, amount, change) => {
    const result = compare(dtype, rounded(dtype, b.map(change)), b, HIDDEN);
    expect(result).toMatchObject({ equal: false, differing: 0, drift: { kind } });
    expect(result.drift.amount / amount).toBeCloseTo(1, 0.6);
  });

  test.each([
    ['bfloat16', 0.1],
    ['float16', -0.04],
    ['float32', 2e-4],
  ])('in %s is found in a scattered quarter of the values, unless it goes both ways', (dtype, amount) => {
    const changed = (signOf) => b.map((value, i) => value * ((i * 7919) % 1009 < 252 ? 1 + amount * signOf(i) : 1));
    const [steady, mixed] = [() => 1, (i) => (i % 3) - 1].map((signOf) => rounded(dtype, changed(signOf)));
    const result = compare(dtype, steady, b, HIDDEN);
    expect(result).toMatchObject({ equal: false, differing: 0, drift: { kind: 'part' } });
    expect(result.drift.amount / amount).toBeCloseTo(1, 0.3);
    expect(compare(dtype, mixed, b, HIDDEN).equal).toBe(true);
  });

  test('shows in a few values too', () => {
    expect(compare('bfloat16', [1.1, 2.2, -3.3], [1, 2, -3]).drift).toMatchObject({ kind: 'scale' });
  });

  test('passes under a tolerance that is given', () => {
    const a = b.map((value) => 1.1 * value);
    expect(compare('bfloat16', a, b, HIDDEN, { rtol: 0.12 })).toMatchObject({ equal: true, drift: null });
  });
});

describe('a slice whose errors are each within their bounds', () => {
  const SHAPE = [1, 40, 24, 32, 1];
  const noise = normal(sizeOf(SHAPE), 1);
  const isIn = (axis, index) => (i) => Math.floor(i / sizeOf(SHAPE.slice(axis + 1))) % SHAPE[axis] === index;

  describe.each([1, 2, 3])('on axis %i', (axis) => {
    const inSlice = isIn(axis, 5);
    const wrongSlice = { equal: false, differing: 0, drift: { kind: 'slice', slice: { axis, index: 5 } } };

    test('differs if it is steadily off', () => {
      const a = noise.map((value, i) => (inSlice(i) ? 1.035 * value : value));
      const result = compare('float16', a, noise, SHAPE);
      expect(result).toMatchObject(wrongSlice);
      expect(result.drift.amount).toBeCloseTo(0.035, 2);
    });

    test('differs if it is small and wrong throughout, but not if it has only the errors of the rest', () => {
      const small = (share) => noise.map((value, i) => (inSlice(i) ? share * value : value));
      const b = small(0.03);
      const a = b.map((value, i) => (inSlice(i) ? 0.015 * Math.sin(i) ** 2 + 0.02 + value : value));
      expect(compare('float16', rounded('float16', a), b, SHAPE)).toMatchObject(wrongSlice);
      for (const values of [b, small(0.01)])
        expect(compare('float16', rounded('float16', values), values, SHAPE).equal).toBe(true);
    });

    test('passes if its errors are large only because its values are', () => {
      const sizeAt = (i) => (inSlice(i) ? 500 : 1);
      const b = noise.map((value, i) => value * sizeAt(i));
      expect(compare('bfloat16', rounded('bfloat16', b, sizeAt), b, SHAPE).equal).toBe(true);
    });
  });
});

test('a tensor that differs only in what may be cancellation noise says so', () => {
  const identity = (seed) => normal(64 * 64, seed).map((value, i) => (i % 65 === 0 ? 1 : 1e-4 * value));
  const against = (a) => compare('float16', a, identity(1), [64, 64]);
  expect(against(identity(2))).toMatchObject({ equal: false, mayBeCancellation: true });
  for (const a of [identity(2).with(1, 0.1), identity(1).map((value) => 1.1 * value)]) {
    expect(against(a).equal).toBe(false);
    expect(against(a)).not.toHaveProperty('mayBeCancellation');
  }
});

test('integers are compared exactly with floats', () => {
  const ids = stored('int32', [50257, 101]);
  expect(compareTensors(ids, stored('float32', [50260, 104])).differing).toBe(2);
  expect(compareTensors(stored('float16', [50257, 101]), ids).differing).toBe(1);
  expect(compareTensors(ids, stored('float32', [50257, 101])).equal).toBe(true);
});

describe('masks', () => {
  const LOWEST = -3.4028234663852886e38;
  const pair = (x, y, tolerance?) => compareTensors(stored('float16', [1, x]), stored('float32', [1, y]), tolerance);

  test.each([
    [-65504, LOWEST],
    [-65472, LOWEST],
    [-65504, -3.4e38],
    [-Infinity, -3.4028e38],
    [-Infinity, -1e9],
    [-Infinity, LOWEST],
    [-10008, LOWEST],
    [-65504, -1e4],
    [-1e4, -1e9],
  ])('%d stands for %d, with no error', (x, y) => {
    expect(pair(x, y)).toMatchObject({ equal: true, differing: 0, maxAbs: 0, error: 0, cosine: 1 });
  });

  test.each([
    ['two real values', -20000, -30000],
    ['two round real values', -1e4, -1e5],
    ['a mask and a real value', -65504, -225619],
    ['an overflow and its value', -Infinity, -70000.5],
    ['an overflow and a mask', Infinity, LOWEST],
    ['a missing mask', 2, LOWEST],
    ['a mask too many', -65504, 2],
    ['a NaN and a mask', NaN, LOWEST],
  ])('%s differ', (_, x, y) => expect(pair(x, y)).toMatchObject({ equal: false, differing: 1, worst: { index: 1 } }));

  test('two scores under the same mask are compared', () => {
    expect(compare('float32', [1, -10050], [1, -9950]).equal).toBe(false);
  });

  test('are numbers like any other under a tolerance that is given', () => {
    expect(pair(-65504, LOWEST, { atol: 1, rtol: 0.1 }).equal).toBe(false);
  });

  test('do not hide the scores between them', () => {
    const scores = normal(300 * 300, 1);
    const masked = (values, mask) => values.map((value, i) => (i % 300 > i / 300 ? mask + value : value));
    const b = stored('float32', masked(scores, LOWEST), [300, 300]);
    const against = (values) => compareTensors(stored('float16', masked(values, -65504), [300, 300]), b);
    expect(against(scores)).toMatchObject({ equal: true, maxAbs: expect.closeTo(0, 2) });
    expect(against(scores.with(60_000, 9))).toMatchObject({ differing: 1, worst: { index: 60_000 } });
  });
});
