// The element types of ONNX, and the way round those that ONNX Runtime cannot hand to JavaScript.
import type { DenseTensor } from '../native/comparison.js';
import { decode } from '../native/kernels.js';
import { DTYPES, type Dtype, isDtype, type TypedArray } from '../tensor/dtypes.js';
import { type OnnxTensor, readOnnxTensor } from '../tensor/onnx.js';
import { elementNumber } from './tensor-proto.js';

/** Fetching any other type fails. */
export function isFetchable(type: string): boolean {
  const number = elementNumber(type);
  return number > 0 && number < elementNumber('complex64');
}

/** Whether values of this type travel in and out of a session as float32, which holds each of them exactly. */
export function isCarried(type: string | undefined): type is Dtype {
  return isDtype(type) && !isFetchable(type) && DTYPES[type].kind !== 'complex';
}

/** A tensor as a session takes and gives it. */
export interface Value extends OnnxTensor {
  /** Its type in the graph, if the float32 data only carries it. */
  readonly carries?: Dtype;
}

export const isNumeric = (value: Value | undefined): value is Value => isDtype(value?.type);

/** As float32 that carries its type. */
export function carried(dtype: Dtype, dims: readonly number[], data: ArrayBufferView): Value {
  const floats = new Float32Array(decode(DTYPES[dtype], data));
  return { type: 'float32', dims, data: floats, location: 'cpu', carries: dtype };
}

export function toValue(dtype: Dtype, dims: readonly number[], data: ArrayBufferView): Value {
  return isCarried(dtype) ? carried(dtype, dims, data) : { type: dtype, dims, data, location: 'cpu' };
}

const codeTables = new Map<Dtype, Int32Array>();
const NO_CODE = 2 ** 16;
/** The low bits of a float32 that no carried type uses. */
const UNUSED = 13;
const [INFINITY, SIGN] = [0x7f800000 >>> UNUSED, 2 ** (31 - UNUSED)];

/** A carried type's codes by the other bits of their float32. */
function codeTable(dtype: Dtype): Int32Array {
  let table = codeTables.get(dtype);
  if (table) return table;
  const info = DTYPES[dtype];
  const count = 2 ** info.bits;
  const codes = new info.array(new ArrayBuffer(count * info.bytes)) as Int8Array | Uint8Array | Uint16Array;
  for (let i = 0; i < count; i++) codes[i] = info.kind === 'int' ? i - count / 2 : i;
  const values = new Float32Array(decode(info, codes));
  const bits = new Uint32Array(values.buffer);
  table = new Int32Array(2 * SIGN).fill(NO_CODE);
  const nan = values.findIndex(Number.isNaN);
  if (nan >= 0) table.fill(codes[nan], INFINITY + 1, SIGN).fill(codes[nan], SIGN + INFINITY + 1);
  for (let i = 0; i < count; i++) table[bits[i] >>> UNUSED] = codes[i];
  codeTables.set(dtype, table);
  return table;
}

/** Undefined if a value is not of that type after all. */
function narrow(floats: Float32Array, dtype: Dtype): TypedArray | undefined {
  const table = codeTable(dtype);
  const bits = new Uint32Array(floats.buffer, floats.byteOffset, floats.length);
  const codes = new DTYPES[dtype].array(new ArrayBuffer(bits.length * DTYPES[dtype].bytes));
  for (let i = 0; i < bits.length; i++) {
    const code = table[bits[i] >>> UNUSED];
    if (code === NO_CODE || (bits[i] % 2 ** UNUSED !== 0 && !Number.isNaN(floats[i]))) return undefined;
    codes[i] = code;
  }
  return codes;
}

/** A numeric value in the type that it has in the graph. */
export function toTensor(value: Value): DenseTensor {
  const data = value.carries && narrow(value.data as Float32Array, value.carries);
  return data ? { data, shape: value.dims, dtype: value.carries as Dtype } : (readOnnxTensor(value) as DenseTensor);
}
