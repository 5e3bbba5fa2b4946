import { TensorDumpError } from '../errors.js';
import { type JsonNumber, jsonNumber } from '../json.js';
import { decode } from '../native/kernels.js';
import type { DumpTensor } from '../read/dump.js';
import { DTYPES, type DtypeInfo } from '../tensor/dtypes.js';

/** One element, exactly: a 64-bit integer is a bigint, and a complex is its two parts. */
export type Element = number | bigint | readonly [real: number, imaginary: number];

/** An element in JSON: an integer past 2^53 is a string of its digits. */
export type JsonElement = JsonNumber | string | [JsonNumber, JsonNumber];

/** The elements in `bytes`, which must start at a multiple of 8 in its buffer. */
export function elementsOf(dtype: DtypeInfo, bytes: Uint8Array): Element[] {
  const count = bytes.length / dtype.bytes;
  if (dtype.name === 'int64' || dtype.name === 'uint64')
    return [...new dtype.array(bytes.buffer, bytes.byteOffset, count)];
  const values = decode(dtype, bytes);
  if (dtype.kind !== 'complex') return [...values];
  return Array.from({ length: count }, (_, i) => [values[2 * i], values[2 * i + 1]] as const);
}

function readBytes(tensor: DumpTensor, first: number, count: number): Uint8Array {
  const width = DTYPES[tensor.dtype].bytes;
  const bytes = new Uint8Array(Math.min(count, tensor.size - first) * width);
  if (bytes.length > 0) tensor.readInto(bytes, first * width);
  return bytes;
}

/** Up to `count` elements from a flat index on. */
export function readElements(tensor: DumpTensor, first: number, count: number): Element[] {
  return elementsOf(DTYPES[tensor.dtype], readBytes(tensor, first, count));
}

/** What `read` makes of a tensor's values. Undefined if they were not kept, are damaged, or have been overwritten by now. */
export function ifKept<Result>(tensor: DumpTensor, read: () => Result): Result | undefined {
  try {
    return tensor.stored ? read() : undefined;
  } catch (error) {
    if (error instanceof TensorDumpError) return undefined;
    throw error;
  }
}

export const elementsIfKept = (tensor: DumpTensor, first: number, count: number): Element[] | undefined =>
  ifKept(tensor, () => readElements(tensor, first, count));

/** As `readElements`, but as `numbersOf` gives them. */
export function readNumbers(tensor: DumpTensor, first: number, count: number): Float32Array | Float64Array {
  return numbersOf(DTYPES[tensor.dtype], readBytes(tensor, first, count));
}

export function jsonElement(element: Element): JsonElement {
  if (typeof element === 'number') return jsonNumber(element);
  if (typeof element === 'bigint') return Number.isSafeInteger(Number(element)) ? Number(element) : String(element);
  return [jsonNumber(element[0]), jsonNumber(element[1])];
}

/** Values as one number an element, as the statistics see them: a complex is its magnitude. May share `bytes`. */
export function numbersOf(dtype: DtypeInfo, bytes: Uint8Array): Float32Array | Float64Array {
  if (dtype.name === 'float32') return new Float32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
  const values = decode(dtype, bytes);
  if (dtype.kind !== 'complex') return values;
  const magnitudes = new Float64Array(values.length / 2);
  for (let i = 0; i < magnitudes.length; i++) {
    const real = values[2 * i];
    const imaginary = values[2 * i + 1];
    magnitudes[i] = Number.isNaN(real) || Number.isNaN(imaginary) ? Number.NaN : Math.hypot(real, imaginary);
  }
  return magnitudes;
}
