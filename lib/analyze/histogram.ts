import { countInBins } from '../native/kernels.js';
import type { DumpTensor } from '../read/dump.js';
import { DTYPES } from '../tensor/dtypes.js';
import { numbersOf } from './values.js';

/** The finite values of a tensor, counted in bins of one width. A complex counts by its magnitude. */
export interface Histogram {
  /** One more than there are bins. A bin holds its lower edge, and the last holds its upper edge too. */
  readonly edges: number[];
  readonly counts: number[];
  /** True for integers, whose edges are whole numbers and whose last edge lies past the largest value. */
  readonly whole: boolean;
}

export interface HistogramOptions {
  /** At most this many; 16 by default. */
  bins?: number;
  onProgress?(bytes: number, total: number): void;
}

const READ_BYTES = 8 * 2 ** 20;
/** Decoded in pieces that stay in the cache. */
const DECODE_ELEMENTS = 16 * 1024;

/** Reads the values once, in constant memory. There are no bins if no value is finite. */
export function histogram(tensor: DumpTensor, { bins = 16, onProgress }: HistogramOptions = {}): Histogram {
  const counting = countInParts(tensor, bins);
  for (;;) {
    const { done, value } = counting.next();
    if (done) return value;
    onProgress?.(value, tensor.byteLength);
  }
}

/** The same, for a caller with other work to do. After each read it yields the bytes counted so far. */
export function* countInParts(tensor: DumpTensor, bins: number): Generator<number, Histogram> {
  const { min, max, nan, posInf, negInf } = tensor.stats;
  const dtype = DTYPES[tensor.dtype];
  if (min === null || max === null) return { edges: [], counts: [], whole: false };
  const whole = dtype.kind !== 'float' && dtype.kind !== 'complex' && Math.max(-min, max) < 2 ** 52;
  const edges = whole ? wholeEdges(min, max, bins) : evenEdges(min, max, bins);
  if (edges.length === 2) return { edges, counts: [tensor.size - nan - posInf - negInf], whole };

  const counts = new Float64Array(edges.length - 1);
  const bounds = Float64Array.from(edges);
  const buffer = new Uint8Array(Math.min(READ_BYTES, tensor.byteLength));
  for (let offset = 0; offset < tensor.byteLength; offset += buffer.length) {
    const read = buffer.subarray(0, Math.min(buffer.length, tensor.byteLength - offset));
    tensor.readInto(read, offset);
    for (let at = 0, piece = DECODE_ELEMENTS * dtype.bytes; at < read.length; at += piece) {
      countInBins(numbersOf(dtype, read.subarray(at, at + piece)), bounds, counts);
    }
    yield offset + read.length;
  }
  return { edges, counts: [...counts], whole };
}

function wholeEdges(min: number, max: number, bins: number): number[] {
  const width = Math.ceil((max - min + 1) / bins);
  return Array.from({ length: Math.ceil((max - min + 1) / width) + 1 }, (_, i) => min + i * width);
}

function evenEdges(min: number, max: number, bins: number): number[] {
  // Halves, since the whole range of a float64 tensor may overflow.
  const half = (max / 2 - min / 2) / bins;
  const edges = Array.from({ length: bins }, (_, i) => 2 * (min / 2 + i * half)).concat(max);
  const distinct = Number.isFinite(1 / half) && edges.every((edge, i) => i === 0 || edge > edges[i - 1]);
  return distinct ? edges : [min, max];
}
