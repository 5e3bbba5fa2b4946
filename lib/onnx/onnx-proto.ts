import type { Dtype } from '../tensor/dtypes.js';

/** The element types, by their numbers in onnx.proto. */
// biome-ignore format: a row for each would hide the numbering
export const ELEMENTS: readonly (Dtype | 'string' | undefined)[] = [
  undefined, 'float32', 'uint8', 'int8', 'uint16', 'int16', 'int32', 'int64', 'string', 'bool',
  'float16', 'float64', 'uint32', 'uint64', 'complex64', 'complex128', 'bfloat16', 'float8_e4m3fn', 'float8_e4m3fnuz', 'float8_e5m2',
  'float8_e5m2fnuz', 'uint4', 'int4', 'float4_e2m1fn', 'float8_e8m0fnu', 'uint2', 'int2',
];

/** The numbers of TensorProto's fields. */
export const TENSOR = {
  dims: 1,
  element: 2,
  segment: 3,
  floats: 4,
  int32s: 5,
  int64s: 7,
  name: 8,
  raw: 9,
  doubles: 10,
  uint64s: 11,
  external: 13,
} as const;
