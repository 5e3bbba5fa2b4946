import { type ErrorKind, TensorDumpError, unexpected } from '../errors.js';
import { MAX_NDIM } from '../layout.js';
import { bytesOf, DTYPES, type DtypeInfo, isDtype, packedBytes, sizeOf, unpack } from './dtypes.js';
import { runtimeKindOf } from './runtime-tensors.js';
import type { TensorData } from './tensor.js';

/** A tensor whose every element is known to lie inside `data`. */
export interface View {
  readonly data: ArrayBufferView;
  readonly dtype: DtypeInfo;
  /** It may be the caller's own array, so whoever keeps it must copy it. */
  readonly shape: readonly number[];
  /** In elements, as is `offset`. Undefined if none were given. */
  readonly strides: readonly number[] | undefined;
  readonly offset: number;
  readonly size: number;
  /** The caller's own memory, where `data` had to be unpacked from it. */
  readonly packed?: ArrayBufferView;
  /** Only for a view of all of `data`, in order. */
  readonly identity?: object;
}

/** 1 TiB. Strides of zero can describe a tensor far larger than its buffer. */
const MAX_BYTES = 2 ** 40;

// By name, as an array from another realm fails `instanceof`.
const DTYPE_OF_ARRAY = new Map<string | undefined, DtypeInfo>([
  ['Float32Array', DTYPES.float32],
  ['Float64Array', DTYPES.float64],
  ['Float16Array', DTYPES.float16],
  ['Int8Array', DTYPES.int8],
  ['Int16Array', DTYPES.int16],
  ['Int32Array', DTYPES.int32],
  ['BigInt64Array', DTYPES.int64],
  ['Uint8Array', DTYPES.uint8],
  ['Uint8ClampedArray', DTYPES.uint8],
  ['Uint16Array', DTYPES.uint16],
  ['Uint32Array', DTYPES.uint32],
  ['BigUint64Array', DTYPES.uint64],
]);

const arrayName = (data: ArrayBufferView): string | undefined => (data as Uint8Array)[Symbol.toStringTag];

function wrong(kind: ErrorKind, name: string, part: string, expected: string, received: unknown): TensorDumpError {
  return unexpected(kind, `${part} ${JSON.stringify(name)}`, expected, received);
}

/** Checks a tensor, without reading its values. The name is for the errors. */
export function viewOf(tensor: unknown, name: string): View {
  if (ArrayBuffer.isView(tensor)) return checkedView({ data: tensor }, name);
  if (typeof tensor === 'object' && tensor !== null) {
    const kind = runtimeKindOf(tensor);
    if (kind) return checkedView(kind.read(tensor), name);
    if (ArrayBuffer.isView((tensor as TensorData).data)) return checkedView(tensor as TensorData, name);
  }
  const expected = "a typed array, { data: typed array, shape }, or a supported runtime's tensor";
  throw wrong('ARGUMENT', name, 'tensor', expected, tensor);
}

/** The error for a buffer that is no longer the program's. */
export function donated(name: string): TensorDumpError {
  return new TensorDumpError(
    'DISPOSED',
    `tensor ${JSON.stringify(name)}: its buffer is detached, so it has been donated, transferred or disposed. ` +
      'Record it before handing it over.',
  );
}

/** Whether its buffer has been detached, or shrunk from under it. It then looks empty. */
function hasLostItsBuffer(data: ArrayBufferView): boolean {
  try {
    // Each of these throws for such a view.
    if (arrayName(data) !== 'DataView') Uint8Array.prototype.at.call(data, 0);
    else void data.byteLength;
    return false;
  } catch {
    return true;
  }
}

/** A tensor with no strides or offset, whose shape covers its data, skips `laidOutView`: a seventh of a small `record`. */
function checkedView(tensor: TensorData, name: string): View {
  const { data } = tensor;
  const own = DTYPE_OF_ARRAY.get(arrayName(data)) ?? DTYPES.uint8;
  const dtype =
    tensor.dtype === undefined || tensor.dtype === own.name ? own : checkedDtype(data, own, tensor.dtype, name);
  // The optimizer inlines `length`, and not `byteLength`.
  const length = (dtype === own && (data as Uint8Array).length) || data.byteLength / dtype.bytes;
  if (length === 0 && hasLostItsBuffer(data)) throw donated(name);
  const { shape = [length], strides, offset, dims, stride, identity } = tensor as TensorData & OtherSpellings;
  if ((strides ?? offset ?? dims ?? stride) !== undefined || !isShapeOf(shape, length))
    return laidOutView(tensor, dtype, name);
  return { data, dtype, shape, strides: undefined, offset: 0, size: length, identity };
}

function isShapeOf(shape: unknown, length: number): boolean {
  if (!Array.isArray(shape) || shape.length > MAX_NDIM) return false;
  let size = 1;
  for (let axis = 0; axis < shape.length; axis++)
    size *= Number.isInteger(shape[axis]) && shape[axis] > 0 ? shape[axis] : Number.NaN;
  return size === length;
}

/** Other libraries' keys. Passing over one would store the wrong shape or order. */
interface OtherSpellings {
  dims?: unknown;
  stride?: unknown;
}

function laidOutView(tensor: TensorData & OtherSpellings, dtype: DtypeInfo, name: string): View {
  const givenShape = tensor.shape === undefined ? undefined : wholeNumbers(tensor.shape, 0, 'SHAPE', name);
  const { data, offset, dims, stride } = tensor;
  if (!givenShape && dims !== undefined) throw wrong('SHAPE', name, 'tensor', 'the key shape', { dims });
  if (!tensor.strides && stride !== undefined) throw wrong('STRIDES', name, 'tensor', 'the key strides', { stride });
  const length = data.byteLength / dtype.bytes;
  if (offset !== undefined && !(Number.isInteger(offset) && offset >= 0 && offset <= length)) {
    throw wrong('STRIDES', name, 'offset of', `a whole number from 0 to ${length}`, offset);
  }
  const start = offset ?? 0;
  const shape = givenShape ?? [length - start];
  const size = sizeOf(shape);
  if (size * dtype.bytes > MAX_BYTES) throw wrong('SHAPE', name, 'shape of', 'at most 1 TiB of values', shape);

  const strides = tensor.strides === undefined ? undefined : wholeNumbers(tensor.strides, -MAX_BYTES, 'STRIDES', name);
  const view = { data, dtype, shape, strides, offset: start, size, identity: undefined };
  if (strides) checkReach(view, strides, length, name);
  if (strides || (offset === undefined ? size === length : start + size <= length)) return view;
  if (dtype.bits < 8 && offset === undefined && length === packedBytes(dtype, size)) {
    return { ...view, data: unpack(dtype, bytesOf(data), size), packed: data };
  }
  throw wrong('SHAPE', name, 'shape of', `one of ${length - start} elements, as its data has`, shape);
}

function checkedDtype(data: ArrayBufferView, own: DtypeInfo, given: unknown, name: string): DtypeInfo {
  if (!isDtype(given)) throw wrong('DTYPE', name, 'dtype of', `one of ${Object.keys(DTYPES).join(', ')}`, given);
  const dtype = DTYPES[given];
  const hasNoArray = DTYPE_OF_ARRAY.get(dtype.array.name) !== dtype;
  const holdsItsBits = hasNoArray && own.bytes === dtype.bytes && own.kind !== 'float' && dtype.kind !== 'complex';
  if (own !== DTYPES.uint8 && !holdsItsBits && arrayName(data) !== dtype.array.name) {
    throw wrong('DTYPE', name, 'data of', `a ${dtype.array.name} or raw bytes for ${given}`, arrayName(data));
  }
  if (data.byteLength % dtype.bytes === 0) return dtype;
  throw wrong('DTYPE', name, 'data of', `a multiple of ${dtype.bytes} bytes for ${given}`, data.byteLength);
}

/** A copy, so that what was checked is what is used. */
function wholeNumbers(given: unknown, least: number, kind: 'SHAPE' | 'STRIDES', name: string): number[] {
  const list = given as ArrayLike<unknown>;
  if ((Array.isArray(list) || ArrayBuffer.isView(list)) && list.length <= MAX_NDIM) {
    const numbers = new Array<number>(list.length);
    let axis = 0;
    for (; axis < numbers.length; axis++) {
      const value = list[axis] as number;
      if (!Number.isInteger(value) || value < least || value > MAX_BYTES) break;
      numbers[axis] = value;
    }
    if (axis === numbers.length) return numbers;
  }
  const expected = `an array of up to ${MAX_NDIM} whole numbers${least === 0 ? ', none negative' : ''}`;
  throw wrong(kind, name, `${kind.toLowerCase()} of`, expected, given);
}

function checkReach({ shape, offset, size }: View, strides: readonly number[], length: number, name: string): void {
  if (strides.length !== shape.length) {
    throw wrong('STRIDES', name, 'strides of', `${shape.length}, one for each axis of its shape`, strides);
  }
  let [first, last] = [offset, offset];
  for (let axis = 0; axis < shape.length; axis++) {
    const reach = (shape[axis] - 1) * strides[axis];
    if (reach < 0) first += reach;
    else last += reach;
  }
  if (size === 0 || (first >= 0 && last < length)) return;
  const expected = `ones that stay within its ${length} elements, not reaching from ${first} to ${last}`;
  throw wrong('STRIDES', name, 'strides of', expected, strides);
}
