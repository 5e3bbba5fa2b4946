import { STAT_FIELDS } from '../layout.js';
import { DTYPES, type Dtype, type DtypeInfo } from '../tensor/dtypes.js';
import { decodeStats, type Stats } from '../tensor/stats.js';
import type { View } from '../tensor/view.js';
import { addon } from './addon.js';

interface Kernels {
  statistics(dtype: number, values: ArrayBufferView, out: Float64Array): void;
  allFinite(values: ArrayBufferView): boolean;
  mergeStatistics(total: Float64Array, next: Float64Array): void;
  checksum(bytes: ArrayBufferView, seed: number): number;
  decode(dtype: number, values: ArrayBufferView, out: Float64Array): void;
  swapBytes(wordBytes: number, words: Uint8Array): void;
  gather(source: ArrayBufferView, elementBytes: number, layout: Float64Array, first: number, out: Uint8Array): void;
  countInBins(values: Float32Array | Float64Array, edges: Float64Array, counts: Float64Array): void;
}

/** Statistics of row-major values, as the doubles that `decodeStats` reads. */
export function statistics(dtype: DtypeInfo, values: ArrayBufferView): Float64Array {
  const out = new Float64Array(STAT_FIELDS);
  addon<Kernels>().statistics(dtype.code, values, out);
  return out;
}

export const denseStats = ({ dtype, data }: { dtype: Dtype; data: ArrayBufferView }): Stats =>
  decodeStats(statistics(DTYPES[dtype], data));

/** Whether float32 values hold no NaN and no infinity. It is several times as quick as `statistics`. */
export const allFinite = (values: ArrayBufferView): boolean => addon<Kernels>().allFinite(values);

/** Extends `total` by the statistics of the values that follow it. */
export function mergeStatistics(total: Float64Array, next: Float64Array): void {
  addon<Kernels>().mergeStatistics(total, next);
}

/** CRC-32C. Pass an earlier result as `seed` to continue it. */
export function checksum(bytes: ArrayBufferView, seed = 0): number {
  return addon<Kernels>().checksum(bytes, seed);
}

/** Values as doubles, two for each complex element. 64-bit integers past 2^53 are rounded. */
export function decode(dtype: DtypeInfo, values: ArrayBufferView): Float64Array {
  const out = new Float64Array((values.byteLength / dtype.bytes) * (dtype.kind === 'complex' ? 2 : 1));
  addon<Kernels>().decode(dtype.code, values, out);
  return out;
}

/** Turns big-endian values into little-endian ones. `Buffer`'s own swaps take several times as long. */
export function swapBytes({ kind, bytes }: DtypeInfo, values: Uint8Array): void {
  addon<Kernels>().swapBytes(kind === 'complex' ? bytes / 2 : bytes, values);
}

export interface Layout {
  shape: readonly number[];
  /** In elements, as is `offset`. */
  strides: readonly number[];
  offset: number;
}

/** Fills `out` with a strided tensor's elements in row-major order, from flat index `first` on. */
export function gather(dtype: DtypeInfo, source: ArrayBufferView, layout: Layout, out: Uint8Array, first = 0): void {
  const packed = Float64Array.of(layout.offset, ...layout.shape, ...layout.strides);
  addon<Kernels>().gather(source, dtype.bytes, packed, first, out);
}

/** A tensor's values in row-major order. They are copied only if it has strides. */
export function denseValues({ data, dtype, shape, strides, offset, size }: View): ArrayBufferView {
  if (size === 0) return new Uint8Array(0);
  if (!strides) return new Uint8Array(data.buffer, data.byteOffset + offset * dtype.bytes, size * dtype.bytes);
  const values = new Uint8Array(size * dtype.bytes);
  gather(dtype, data, { shape, strides, offset }, values);
  return values;
}

/** Adds the finite values, which must lie within the rising `edges`, to the counts of their bins. */
export function countInBins(values: Float32Array | Float64Array, edges: Float64Array, counts: Float64Array): void {
  addon<Kernels>().countInBins(values, edges, counts);
}
