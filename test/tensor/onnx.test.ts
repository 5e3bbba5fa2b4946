import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { onnxTensors } from '../../lib/tensor/onnx.js';
import { coded } from '../support/errors.js';

const require = createRequire(import.meta.url);
const { Tensor } = require('onnxruntime-node');
const transformers = require('@huggingface/transformers');

test.each([
  ['ONNX Runtime', Tensor],
  ['transformers.js', transformers.Tensor],
])('a tensor of %s is read in place until it is disposed', (_, Class) => {
  const data = BigInt64Array.of(1n, 2n);
  const tensor = new Class('int64', data, [2, 1]);
  expect(onnxTensors.is(tensor)).toBe(true);
  expect(onnxTensors.read(tensor)).toEqual({ data, shape: [2, 1], dtype: 'int64' });
  expect(onnxTensors.read(tensor).data).toBe(data);
  tensor.dispose();
  expect(onnxTensors.is(tensor)).toBe(true);
  expect(() => onnxTensors.read(tensor)).toThrow(coded('DISPOSED'));
});

test('int4 is unpacked, even a single element', () => {
  expect(onnxTensors.read(new Tensor('int4', Uint8Array.of(0xe1, 0x07), [3])).data).toEqual(Int8Array.of(1, -2, 7));
  expect(onnxTensors.read(new Tensor('int4', Uint8Array.of(0x0f), [1])).data).toEqual(Int8Array.of(-1));
});

test('strings and values on a GPU are refused', () => {
  expect(() => onnxTensors.read(new Tensor(['a']))).toThrow(coded('DTYPE'));
  expect(() => onnxTensors.read(Tensor.fromGpuBuffer({}, { dataType: 'float32', dims: [1] }))).toThrow('getData()');
});

test('plain data is not mistaken for one', () => {
  expect(onnxTensors.is({ data: new Float32Array(1), shape: [1], dtype: 'float32' })).toBe(false);
});
