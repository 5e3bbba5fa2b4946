import { describe, expect, test } from 'vitest';
import { relationOf } from '../../lib/analyze/diff/relation/relation.js';
import { diffDumps } from '../../lib/index.js';
import { isCloseToTensor } from '../../lib/testing/matchers/values.js';
import { cli } from '../support/process.js';
import { recordRun } from '../support/record.js';
import { snapshot } from '../viewer/viewing.js';

function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b9);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    const mixed = Math.imul(state ^ (state >>> 15), 1 | state);
    const more = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((more ^ (more >>> 14)) >>> 0) / 2 ** 32;
  };
}

const ARRAYS = { float32: Float32Array, uint8: Uint8Array, int32: Int32Array };

/** `at` is given an index for each axis. */
function tensor(shape, at, dtype = 'float32') {
  const indexes = shape.reduce((all, n) => all.flatMap((i) => Array.from({ length: n }, (_, k) => [...i, k])), [[]]);
  return { shape, dtype, data: ARRAYS[dtype].from(indexes, (index) => at(...index)) };
}

const [H, W] = [12, 10];
const random = seeded(0);
const PIXELS = Array.from({ length: 3 * H * W }, () => Math.floor(random() * 256));
const byte = (c, y, x) => PIXELS[(c * H + y) * W + x];
const pixel = (c, y, x) => byte(c, y, x) / 255;
const chw = (at, dtype?) => tensor([1, 3, H, W], (_, c, y, x) => at(c, y, x), dtype);
const hwc = (at, dtype?) => tensor([1, H, W, 3], (_, y, x, c) => at(c, y, x), dtype);
const asChw = (given) => ({ ...given, shape: [1, 3, H, W] });
const IMAGE = chw(pixel);
const [MEAN, STD] = [
  [0.5, 0.4, 0.25],
  [0.25, 0.2, 0.5],
];

const runOf = (image) => recordRun((dump) => dump.record('image', image));

describe('an image that is fed wrongly', () => {
  const HWC = 'the axes are swapped, as in HWC for CHW: A holds the axes of B in the order [0, 2, 3, 1]';
  const BGR = 'are reversed, as in BGR for RGB';
  test.each([
    ['HWC', hwc(pixel), 'axes', HWC],
    ['HWC in the shape of CHW', asChw(hwc(pixel)), 'axes', `${HWC}, under the same shape`],
    ['0 to 255', chw(byte), 'scale', 'A is 255 times B'],
    ['bytes', chw(byte, 'uint8'), 'scale', 'A is 255 times B'],
    ['divided twice', chw((...at) => pixel(...at) / 255), 'scale', 'A is B divided by 255'],
    ['-1 to 1', chw((...at) => 2 * pixel(...at) - 1), 'scale', 'A is 2 times B minus 1'],
    ['BGR', chw((c, y, x) => pixel(2 - c, y, x)), 'reversed', `the channels on axis 1 ${BGR}`],
    ['upside down', chw((c, y, x) => pixel(c, H - 1 - y, x)), 'reversed', 'axis 2 is reversed'],
    [
      'normalized',
      chw((c, y, x) => (pixel(c, y, x) - MEAN[c]) / STD[c]),
      'scale',
      'A is [4, 5, 2] times B plus [-2, -2, -0.5], by channel on axis 1',
    ],
    [
      'as OpenCV reads it',
      hwc((c, y, x) => byte(2 - c, y, x), 'uint8'),
      'axes',
      `${HWC}; the channels on axis 1 of B ${BGR}; A is 255 times B`,
    ],
    [
      'one column on',
      chw((c, y, x) => (x === 0 ? 0 : pixel(c, y, x - 1))),
      'shift',
      'the values are shifted by one along axis 3: A has at i what B has at i - 1',
    ],
  ])('%s', (_, image, kind, message) => {
    expect(diffDumps(runOf(image), runOf(IMAGE)).firstDivergence.relation).toEqual({ kind, message });
  });

  test('is told from the other side too', () => {
    expect(relationOf({ a: IMAGE, b: asChw(hwc(pixel)) }).message).toContain('B holds the axes of A');
    expect(relationOf({ a: IMAGE, b: hwc(pixel) }).message).toContain('as in CHW for HWC');
  });

  test('is worded alike by the command, the viewer and the matchers', async () => {
    const paths = [runOf(chw(byte)), runOf(IMAGE)];
    expect((await cli(['diff', ...paths])).stdout).toContain('\n  A is 255 times B\n');
    expect(snapshot(...paths).overview.statements[0].caveats).toContain('A is 255 times B');
    expect(isCloseToTensor(chw(byte), IMAGE, undefined).message()).toContain('received is 255 times expected');
  });
});

test('tokens that are one place off, and an inverted mask, have a rule', () => {
  const ids = [464, 3797, 262, 11, 290, 50256, 13, 1012];
  const [a, b] = [1, 0].map((by) => tensor([1, 7], (_, i) => ids[i + by], 'int32'));
  expect(relationOf({ a, b }).kind).toBe('shift');
  const [mask, inverted] = [1, 0].map((seen) => tensor([8, 8], (q, k) => (k <= q ? seen : 1 - seen)));
  expect(relationOf({ a: inverted, b: mask }).message).toBe('A is -1 times B plus 1');
});

test('a scale is found beside masks and NaNs that stay as they are', () => {
  const scores = (scale) => tensor([H, W], (y, x) => (x > y ? -3.4e38 : x + y === 3 ? NaN : scale * pixel(0, y, x)));
  expect(relationOf({ a: scores(8), b: scores(1) }).message).toBe('A is 8 times B');
});

test('a few channels of many are named', () => {
  const [a, b] = [3, 1].map((scale) => tensor([H, W], (y, x) => (x === 7 ? scale : 1) * pixel(0, y, x)));
  expect(relationOf({ a, b }).message).toBe('A is 3 times B, only at 7 on axis 1');
});

test('a rule must hold for every value, and account for the difference', () => {
  const large = tensor([64, 64], random);
  const mapped = (change) => ({ ...large, data: large.data.map(change) });
  for (const change of [
    (x, i) => (i === 4001 ? 0 : 2 * x),
    (x, i) => (i === 4001 ? x + 1 : x),
    (x) => x + 2e-4 * (random() - 0.5),
    (x) => 2 * x + 0.05 * random(),
    (x) => x * x,
    () => 0,
    () => NaN,
  ]) {
    expect(relationOf({ a: mapped(change), b: large }), String(change)).toBeNull();
    expect(relationOf({ a: large, b: mapped(change) }), String(change)).toBeNull();
  }
});

describe('for any seed', () => {
  const KINDS = {
    uniform: (next) => next() - 0.5,
    sparse: (next) => (next() < 0.9 ? 0 : next()),
    binary: (next) => Number(next() < 0.5),
    rare: (next) => Number(next() < 0.05),
    digits: (next) => Math.floor(next() * 10),
    skewed: (next) => Math.exp(20 * next()),
    outlier: (next, first) => (first ? 1e9 : next()),
    masked: (next, _, last) => (last % 2 ? -3.4e38 : next()),
  };

  test('unrelated tensors have no rule', () => {
    for (let seed = 0; seed < 600; seed++) {
      const next = seeded(seed);
      const shape = Array.from({ length: 1 + (seed % 3) }, () => 1 + Math.floor(next() * 7));
      const [kind, draw] = Object.entries(KINDS)[seed % 8];
      const [a, b] = [0, 1].map(() => tensor(shape, (...at) => draw(next, !at.some(Boolean), at.at(-1))));
      expect(relationOf({ a, b }), `seed ${seed}, ${kind} [${shape}]`).toBeNull();
    }
  });

  test('each combination of layout, channel order and normalization is named in full', () => {
    for (let seed = 1; seed < 48; seed++) {
      const next = seeded(seed);
      const [isSwapped, isReversed, scaling] = [seed & 1, seed & 2, (seed >> 2) % 3];
      const lines = [0, 1, 2].map(() => [0.1 + 300 * next(), 100 * next()]);
      const at = (c, y, x) => {
        const [scale, offset] = scaling ? lines[scaling === 2 ? c : 0] : [1, 0];
        return scale * pixel(isReversed ? 2 - c : c, y, x) + offset;
      };
      const a = !isSwapped ? chw(at) : seed < 24 ? hwc(at) : asChw(hwc(at));
      const message = relationOf({ a, b: IMAGE })?.message ?? '';
      const said = ['HWC', 'BGR', 'A is', 'by channel'].map((words) => message.includes(words));
      expect(said, `seed ${seed}: ${message}`).toEqual([isSwapped, isReversed, scaling, scaling === 2].map(Boolean));
    }
  });
});
