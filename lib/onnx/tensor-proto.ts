// The one decoder of TensorProto, for a model's weights and for `.pb` files.
import { bytesOf, type Dtype, type DtypeInfo } from '../tensor/dtypes.js';
import { ENTRY, type FieldSpan, type Message, TENSOR } from './wire.js';

/** The element types, by their numbers in onnx.proto. */
// biome-ignore format: a row for each would hide the numbering
export const ELEMENTS: readonly (Dtype | 'string' | undefined)[] = [
  undefined, 'float32', 'uint8', 'int8', 'uint16', 'int16', 'int32', 'int64', 'string', 'bool',
  'float16', 'float64', 'uint32', 'uint64', 'complex64', 'complex128', 'bfloat16', 'float8_e4m3fn', 'float8_e4m3fnuz', 'float8_e5m2',
  'float8_e5m2fnuz', 'uint4', 'int4', 'float4_e2m1fn', 'float8_e8m0fnu', 'uint2', 'int2',
];

export const elementNumber = (type: string): number => ELEMENTS.indexOf(type as Dtype);

const BYTE_FIELDS: readonly number[] = [TENSOR.raw, TENSOR.floats, TENSOR.doubles];

function valuesField(tensor: Message): number {
  return [...BYTE_FIELDS, TENSOR.int64s, TENSOR.uint64s].find((field) => tensor.has(field)) ?? TENSOR.int32s;
}

/** The file that has the tensor's values, if the message does not. */
export function externalValues(tensor: Message): { location: string; offset: number } | undefined {
  const entries = new Map(tensor.messages(TENSOR.external).map((e) => [e.string(ENTRY.key), e.string(ENTRY.value)]));
  const location = entries.get('location');
  return location && !tensor.has(TENSOR.raw) ? { location, offset: Number(entries.get('offset') ?? 0) } : undefined;
}

/** Where the values lie in the message, if they do so in one piece and need no decoding. */
export function plainValues(tensor: Message): FieldSpan | undefined {
  const field = valuesField(tensor);
  const [first, second] = tensor.spans(field);
  return BYTE_FIELDS.includes(field) && !second ? first : undefined;
}

/** The values in the message, in pieces: little-endian, and packed where an element is narrower than a byte. */
export function* decodeValues(
  tensor: Message,
  { bytes }: DtypeInfo,
  field = valuesField(tensor),
): Generator<Uint8Array> {
  if (BYTE_FIELDS.includes(field)) return yield* tensor.pieces(field);
  // The low bytes of each varint are an element's bits.
  if (bytes === 8) {
    for (const batch of tensor.varints(field, (reader) => BigInt(reader.uint64())))
      yield bytesOf(new BigUint64Array(batch));
    return;
  }
  const array = bytes === 4 ? Uint32Array : bytes === 2 ? Uint16Array : Uint8Array;
  for (const batch of tensor.varints(field, (reader) => reader.uint32())) yield bytesOf(new array(batch));
}
