import { DTYPE_NAMES } from '../layout.js';

export type TypedArray =
  | Int8Array
  | Uint8Array
  | Uint8ClampedArray
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

type ArrayType = { new (buffer: ArrayBufferLike, byteOffset?: number, length?: number): TypedArray };

export interface DtypeInfo {
  readonly name: Dtype;
  /** Its number in a dump and in the addon. */
  readonly code: number;
  readonly kind: 'bool' | 'int' | 'uint' | 'float' | 'complex';
  readonly bits: number;
  /** Bytes that an element takes in a dump: one for a dtype narrower than a byte. */
  readonly bytes: number;
  /** What holds its values: the raw bits for a float that JavaScript lacks, and pairs for a complex. */
  readonly array: ArrayType;
}

const ROWS = {
  bool: ['bool', 8, Uint8Array],
  int2: ['int', 2, Int8Array],
  int4: ['int', 4, Int8Array],
  int8: ['int', 8, Int8Array],
  int16: ['int', 16, Int16Array],
  int32: ['int', 32, Int32Array],
  int64: ['int', 64, BigInt64Array],
  uint2: ['uint', 2, Uint8Array],
  uint4: ['uint', 4, Uint8Array],
  uint8: ['uint', 8, Uint8Array],
  uint16: ['uint', 16, Uint16Array],
  uint32: ['uint', 32, Uint32Array],
  uint64: ['uint', 64, BigUint64Array],
  float16: ['float', 16, Uint16Array],
  bfloat16: ['float', 16, Uint16Array],
  float32: ['float', 32, Float32Array],
  float64: ['float', 64, Float64Array],
  complex64: ['complex', 64, Float32Array],
  complex128: ['complex', 128, Float64Array],
  float8_e4m3fn: ['float', 8, Uint8Array],
  float8_e4m3fnuz: ['float', 8, Uint8Array],
  float8_e5m2: ['float', 8, Uint8Array],
  float8_e5m2fnuz: ['float', 8, Uint8Array],
  float8_e8m0fnu: ['float', 8, Uint8Array],
  float4_e2m1fn: ['float', 4, Uint8Array],
} as const;

/** A dtype, under its NumPy or ml_dtypes name. */
export type Dtype = keyof typeof ROWS;

export const DTYPES_BY_CODE: readonly DtypeInfo[] = DTYPE_NAMES.map((name, code) => {
  const [kind, bits, array] = ROWS[name];
  return { name, code, kind, bits, bytes: Math.ceil(bits / 8), array };
});

export const DTYPES = Object.fromEntries(DTYPES_BY_CODE.map((info) => [info.name, info])) as Record<Dtype, DtypeInfo>;

export const FLOAT16_LARGEST = 65504;
/** From here up a value rounds to Inf in float16. */
export const FLOAT16_INF = 65520;

export function isDtype(name: unknown): name is Dtype {
  return typeof name === 'string' && Object.hasOwn(ROWS, name);
}

/** The number of elements in a shape. */
export function sizeOf(shape: readonly number[]): number {
  let size = 1;
  // An extent of 0 wins even over a product that has overflowed.
  for (let axis = 0; axis < shape.length; axis++) size = shape[axis] === 0 ? 0 : size * shape[axis];
  return size;
}

/** The bytes of a tensor's row-major values, one element a byte if they are narrower. */
export const byteLengthOf = (dtype: Dtype, shape: readonly number[]): number => sizeOf(shape) * DTYPES[dtype].bytes;

/** The bytes that `size` elements take where those narrower than a byte share one. */
export const packedBytes = (dtype: DtypeInfo, size: number): number => Math.ceil((size * dtype.bits) / 8);

/** The same memory, as bytes. */
export function bytesOf(data: ArrayBufferView): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

/** Spreads elements that are packed several to a byte, lowest bits first, to one a byte. Signs are extended. */
export function unpack(dtype: DtypeInfo, packed: Uint8Array, count: number): Uint8Array {
  const { bits } = dtype;
  const values = new Uint8Array(count);
  const perByte = 8 / bits;
  for (let i = 0; i < count; i++) {
    const atTop = packed[Math.floor(i / perByte)] << (32 - bits - (i % perByte) * bits);
    values[i] = dtype.kind === 'int' ? atTop >> (32 - bits) : atTop >>> (32 - bits);
  }
  return values;
}

/** Fills the spare bits of elements that are narrower than their byte, with their sign if they have one. */
export function extend({ bits, kind }: DtypeInfo, bytes: Uint8Array): void {
  const spare = 32 - bits;
  if (bits >= 8) return;
  for (let i = 0; i < bytes.length; i++)
    bytes[i] = kind === 'int' ? (bytes[i] << spare) >> spare : (bytes[i] << spare) >>> spare;
}
