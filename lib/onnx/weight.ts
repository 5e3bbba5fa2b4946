import { STAT } from '../layout.js';
import { decode, statistics } from '../native/kernels.js';
import {
  DTYPES,
  type Dtype,
  type DtypeInfo,
  isDtype,
  packedBytes,
  sizeOf,
  type TypedArray,
  unpack,
} from '../tensor/dtypes.js';
import { decodeValues, ELEMENTS, externalValues, plainValues } from './tensor-proto.js';
import { ATTRIBUTE, type Chunks, type Message, SPARSE, TENSOR } from './wire.js';

/** Reads part of a file of weights. */
export type ExternalData = (location: string, offset: number, length: number) => Uint8Array;

export interface Contents {
  readonly type: string | undefined;
  readonly shape: readonly number[];
  /** Little-endian, perhaps unaligned, and packed where an element is narrower than a byte. */
  bytes(dtype: DtypeInfo): Uint8Array;
  /** The same in pieces, for values that are read from a file. */
  pieces?(dtype: DtypeInfo): Iterable<Uint8Array>;
  /** Of a sparse tensor, the elements that it lists. The others are zero. */
  readonly listed?: Contents;
}

const PIECE_BYTES = 2 ** 20;

export function tensorContents(tensor: Message, external: ExternalData): Contents {
  const shape = tensor.ints(TENSOR.dims);
  const file = externalValues(tensor);
  const bytes = (dtype: DtypeInfo): Uint8Array => {
    if (file) return external(file.location, file.offset, packedBytes(dtype, sizeOf(shape)));
    const plain = plainValues(tensor);
    return plain ? tensor.joined(plain.field) : Buffer.concat([...decodeValues(tensor, dtype)]);
  };
  function* pieces(dtype: DtypeInfo): Iterable<Uint8Array> {
    if (!file) return yield bytes(dtype);
    const length = packedBytes(dtype, sizeOf(shape));
    for (let at = 0; at < length; at += PIECE_BYTES) {
      yield external(file.location, file.offset + at, Math.min(PIECE_BYTES, length - at));
    }
  }
  return { type: ELEMENTS[tensor.int(TENSOR.element)], shape, bytes, pieces };
}

/** Its indices are either one flat index for each listed element, or one row of coordinates. */
export function sparseContents(sparse: Message, external: ExternalData): Contents {
  const shape = sparse.ints(SPARSE.dims);
  const [listed, indices] = [SPARSE.values, SPARSE.indices].map((f) => tensorContents(sparse.message(f), external));
  const bytes = (dtype: DtypeInfo): Uint8Array => {
    const dense = new Uint8Array(sizeOf(shape) * dtype.bytes);
    const count = sizeOf(listed.shape);
    if (count === 0) return dense;
    const values = listed.bytes(dtype);
    const indexType = DTYPES[indices.type as Dtype];
    const numbers = decode(indexType, new Uint8Array(indices.bytes(indexType)));
    const extents = indices.shape.length === 2 ? shape : [sizeOf(shape)];
    for (let i = 0; i < count; i++) {
      const flat = extents.reduce((sum, extent, axis) => sum * extent + numbers[i * extents.length + axis], 0);
      dense.set(values.subarray(i * dtype.bytes, (i + 1) * dtype.bytes), flat * dtype.bytes);
    }
    return dense;
  };
  return { type: listed.type, shape, bytes, listed };
}

/** The value of a Constant node, from its one attribute. */
export function constantContents(attribute: Message, external: ExternalData): Contents {
  if (attribute.has(ATTRIBUTE.tensor)) return tensorContents(attribute.message(ATTRIBUTE.tensor), external);
  if (attribute.has(ATTRIBUTE.sparse)) return sparseContents(attribute.message(ATTRIBUTE.sparse), external);
  const [, kind, plural] = /^value_(float|int)(s?)$/.exec(attribute.string(ATTRIBUTE.name)) ?? [];
  const isFloat = kind === 'float';
  const values = isFloat
    ? attribute.joined(plural ? ATTRIBUTE.floats : ATTRIBUTE.float)
    : Buffer.concat([...decodeValues(attribute, DTYPES.int64, plural ? ATTRIBUTE.ints : ATTRIBUTE.int)]);
  // A writer may leave out a single value that is zero.
  const bytes = (dtype: DtypeInfo) => (plural || values.length > 0 ? values : new Uint8Array(dtype.bytes));
  const shape = plural ? [values.length / (isFloat ? 4 : 8)] : [];
  return { type: { float: 'float32', int: 'int64' }[kind] ?? 'string', shape, bytes };
}

/** An initializer, or the output of a Constant node. Its values are read only when they are asked for. */
export class Weight {
  #finite?: boolean;

  constructor(
    /** The field of a graph that defines it. */
    readonly definition: Chunks,
    readonly contents: Contents,
    /** The name of its Constant node, which may be empty. An initializer has none. */
    readonly constantNode?: string,
  ) {}

  /** Undefined for strings. */
  read(): { data: TypedArray; shape: readonly number[]; dtype: Dtype } | undefined {
    const { type, shape } = this.contents;
    if (!isDtype(type)) return undefined;
    const dtype = DTYPES[type];
    const bytes = this.contents.bytes(dtype);
    const aligned = dtype.bits < 8 ? unpack(dtype, bytes, sizeOf(shape)) : new Uint8Array(bytes);
    return { data: new dtype.array(aligned.buffer), shape, dtype: type };
  }

  get finite(): boolean {
    this.#finite ??= this.#scan();
    return this.#finite;
  }

  #scan(): boolean {
    const { type } = this.contents;
    // The one float that is narrower than a byte has no NaN and no infinity.
    if (!isDtype(type) || DTYPES[type].bits < 8 || !['float', 'complex'].includes(DTYPES[type].kind)) return true;
    const contents = this.contents.listed ?? this.contents;
    for (const piece of contents.pieces?.(DTYPES[type]) ?? [contents.bytes(DTYPES[type])]) {
      const stats = statistics(DTYPES[type], piece);
      if (stats[STAT.nan] + stats[STAT.posInf] + stats[STAT.negInf] > 0) return false;
    }
    return true;
  }
}
