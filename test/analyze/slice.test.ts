import { describe, expect, test } from 'vitest';
import { parseSlice, readSlice, shapeOfSlice } from '../../lib/analyze/slice.js';
import { readBack } from '../support/record.js';

const counting = (...shape: number[]) => {
  const data = new Int32Array(shape.reduce((a, b) => a * b, 1));
  for (let i = 0; i < data.length; i++) data[i] = i;
  return readBack({ data, shape });
};

function take(tensor, text: string) {
  const slice = parseSlice(text, tensor.shape);
  return { shape: shapeOfSlice(slice), values: [...new Int32Array(readSlice(tensor, slice).buffer)] };
}

describe('a slice of arange(24).reshape(2, 3, 4)', () => {
  test.each([
    ['0,:,2:5', [3, 2], [2, 3, 6, 7, 10, 11]],
    ['1,2,3', [], [23]],
    ['-1,-1', [4], [20, 21, 22, 23]],
    ['...,-1', [2, 3], [3, 7, 11, 15, 19, 23]],
    ['[1, ..., ::-2]', [3, 2], [15, 13, 19, 17, 23, 21]],
    ['::-1, ::-2, 1', [2, 2], [21, 13, 9, 1]],
    ['0, 0, -100:100,', [4], [0, 1, 2, 3]],
    ['0, 0, 100:-100:-3', [2], [3, 0]],
    ['0, 2:1', [0, 4], []],
  ])('%s', (text, shape, values) => {
    expect(take(counting(2, 3, 4), text)).toEqual({ shape, values });
  });
});

test.each([
  ['2', /axis 0.*from -2 to 1/],
  ['0,-4', /axis 1.*from -3 to 2/],
  ['0,0,0', /at most 2 indexes/],
  ['::0', /step other than 0/],
  ['1.5', /an index such as/],
  ['0,,', /an index such as/],
  ['...,...', /an index such as/],
])('the slice %s is refused with its cause', (text, message) => {
  expect(() => parseSlice(text, [2, 3])).toThrow(message);
});

test('a column of a tensor that was stored in pieces is exact, backwards too', () => {
  const column = Array.from({ length: 3000 }, (_, row) => row * 1000 + 7);
  const tensor = counting(3000, 1000);
  expect(take(tensor, ':,7').values).toEqual(column);
  expect(take(tensor, '::-1,7').values).toEqual(column.reverse());
});

test('only the neighbourhood of a slice is read', () => {
  const tensor = counting(3000, 1000);
  let bytes = 0;
  const watched = {
    shape: tensor.shape,
    dtype: tensor.dtype,
    byteLength: tensor.byteLength,
    readInto(target, offset) {
      bytes += target.length;
      tensor.readInto(target, offset);
    },
  };
  expect(take(watched, '::2999,:2').values).toEqual([0, 1, 2999000, 2999001]);
  expect(bytes).toBe(16);
});

test('a slice past the limit is refused before anything is read', () => {
  expect(() => readSlice({}, parseSlice('', [2 ** 20, 2 ** 20]))).toThrow(/at most 16,777,216/);
});

test.each([3, 700])('rows of %i neighbours are exact across reads, backwards too', (width) => {
  const data = new Float32Array(3000 * 1000).map((_, i) => i);
  const tensor = readBack({ data, shape: [3000, 1000] });
  const { buffer } = readSlice(tensor, parseSlice(`::-1,5:${5 + width}`, tensor.shape));
  const expected = new Float32Array(3000 * width).map(
    (_, i) => (2999 - Math.floor(i / width)) * 1000 + 5 + (i % width),
  );
  expect(Buffer.from(buffer).equals(Buffer.from(expected.buffer))).toBe(true);
});
