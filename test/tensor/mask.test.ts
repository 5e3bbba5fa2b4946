import { expect, test } from 'vitest';
import { isMaskValue } from '../../lib/tensor/mask.js';

test.each([
  ['-Inf', -Infinity],
  ["float16's lowest", -65504],
  ["float16's lowest with a score, in float16", -65472],
  ["float32's lowest", -3.4028234663852886e38],
  ["bfloat16's lowest", -3.3895313892515355e38],
  ["float64's lowest", -Number.MAX_VALUE],
  ['-1e4', -1e4],
  ['-1e4 with a score', -10012.75],
  ['-1e4 in bfloat16', -9984],
  ['-1e9 with a score, in float32', Math.fround(-1e9 + 70)],
  ['-1e9 in bfloat16', -998244352],
  ['-1e30 in float32', Math.fround(-1e30)],
])('%s is a mask', (_, value) => expect(isMaskValue(value)).toBe(true));

test.each([-225619, -70000.5, -12000, -1000, -1.01e9, -2.5e35, 0, 1e4, 65504, Infinity, NaN])(
  '%d is no mask',
  (value) => expect(isMaskValue(value)).toBe(false),
);
