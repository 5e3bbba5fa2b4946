// Builds small ONNX models, with a protobuf schema that the adapter does not use.
import { create, toBinary } from '@bufbuild/protobuf';
import { ModelProtoSchema } from 'onnx-buf';

// biome-ignore format: as they are numbered in onnx.proto
export const T = {
  float32: 1, uint8: 2, int8: 3, int32: 6, int64: 7, string: 8, bool: 9, float16: 10, float64: 11, bfloat16: 16,
  float8_e4m3fn: 17, float8_e4m3fnuz: 18, float8_e5m2: 19, float8_e5m2fnuz: 20, uint4: 21, int4: 22,
};

const words = (text) => (Array.isArray(text) ? text : text.split(' ').filter(Boolean));

/** Without a shape it has any. */
export function value(name, type = 'float32', shape = undefined) {
  const dim = shape?.map((extent) => ({
    value:
      typeof extent === 'string' ? { case: 'dimParam', value: extent } : { case: 'dimValue', value: BigInt(extent) },
  }));
  return { name, type: { value: { case: 'tensorType', value: { elemType: T[type], shape: dim && { dim } } } } };
}

export function weight(name, data, shape = [data.length], type = 'float32') {
  const array = Array.isArray(data) ? Float32Array.from(data) : data;
  return { name, dataType: T[type], dims: shape.map(BigInt), rawData: new Uint8Array(array.buffer) };
}

export const int64s = (name, numbers, shape = [numbers.length]) =>
  weight(name, BigInt64Array.from(numbers, BigInt), shape, 'int64');

export const float = (f) => ({ f, type: 1 });

function attribute([name, given]) {
  if (typeof given === 'number') return { name, type: 2, i: BigInt(given) };
  if (Array.isArray(given)) return { name, type: 7, ints: given.map(BigInt) };
  if (given.node) return { name, type: 5, g: given };
  return given.dataType ? { name, type: 4, t: given } : { name, ...given };
}

/** A node is named after its first output, in capitals. */
export function op(opType, inputs, outputs, attributes = {}) {
  const output = words(outputs);
  const name = output[0].toUpperCase();
  return { opType, name, input: words(inputs), output, attribute: Object.entries(attributes).map(attribute) };
}

export function graph(inputs, node, outputs, initializer = []) {
  const [input, output] = [inputs, outputs].map((list) =>
    words(list).map((v) => (typeof v === 'string' ? value(v) : v)),
  );
  return { name: 'graph', input, node, output, initializer };
}

export function model(main, { opset = 21, ...rest } = {}) {
  const opsetImport = [{ version: BigInt(opset) }];
  return toBinary(ModelProtoSchema, create(ModelProtoSchema, { irVersion: 10n, opsetImport, graph: main, ...rest }));
}

/** y = -(2x + 1) */
export const chain = (factor = 2) =>
  model(
    graph('x', [op('Mul', 'x two', 'a'), op('Add', 'a one', 'b'), op('Neg', 'b', 'y')], 'y', [
      weight('two', [factor], []),
      weight('one', [1], []),
    ]),
  );
