// Stands in for native/addon.ts, with the few kernels that a page needs for itself. The listener computes all statistics.
import { STAT } from '../../layout.js';
import { bytesOf, DTYPES_BY_CODE, type Dtype, type TypedArray } from '../../tensor/dtypes.js';

/** `inf` is the magnitude that means an infinity, above which all are NaN. */
interface SmallFloat {
  readonly mantissaBits: number;
  readonly bias: number;
  readonly inf?: number;
  readonly nans?: readonly number[];
}

const SMALL_FLOATS: Partial<Record<Dtype, SmallFloat>> = {
  float16: { mantissaBits: 10, bias: 15, inf: 0x7c00 },
  bfloat16: { mantissaBits: 7, bias: 127, inf: 0x7f80 },
  float8_e5m2: { mantissaBits: 2, bias: 15, inf: 0x7c },
  float8_e4m3fn: { mantissaBits: 3, bias: 7, nans: [0x7f, 0xff] },
  float8_e4m3fnuz: { mantissaBits: 3, bias: 8, nans: [0x80] },
  float8_e5m2fnuz: { mantissaBits: 2, bias: 16, nans: [0x80] },
  float8_e8m0fnu: { mantissaBits: 0, bias: 127, nans: [0xff] },
  float4_e2m1fn: { mantissaBits: 1, bias: 1 },
};

function valueOfCode(code: number, bits: number, { mantissaBits, bias, inf = Infinity, nans }: SmallFloat): number {
  if (nans?.includes(code)) return Number.NaN;
  // The one with no mantissa has no sign either.
  if (mantissaBits === 0) return 2 ** (code - bias);
  const [magnitude, sign] = [code % 2 ** (bits - 1), (code >> (bits - 1)) & 1 ? -1 : 1];
  if (magnitude >= inf) return magnitude === inf ? sign * Infinity : Number.NaN;
  const [exponent, fraction] = [magnitude >> mantissaBits, (magnitude / 2 ** mantissaBits) % 1];
  return sign * (exponent === 0 ? 2 * fraction : 1 + fraction) * 2 ** (exponent - bias);
}

const valuesByCode = new Map<Dtype, Float32Array>();

/** The elements in an array that holds them as numbers. */
function elementsOf(code: number, values: ArrayBufferView): TypedArray {
  const { name, array, bits } = DTYPES_BY_CODE[code];
  const width = (array as Float32ArrayConstructor).BYTES_PER_ELEMENT;
  const { buffer, byteOffset, byteLength } = values.byteOffset % width === 0 ? values : new Uint8Array(bytesOf(values));
  const elements = new array(buffer, byteOffset, byteLength / width);
  const format = SMALL_FLOATS[name];
  if (!format) return elements;
  const table =
    valuesByCode.get(name) ?? Float32Array.from({ length: 2 ** (8 * width) }, (_, i) => valueOfCode(i, bits, format));
  valuesByCode.set(name, table);
  const floats = new Float32Array(elements.length);
  for (let i = 0; i < floats.length; i++) floats[i] = table[elements[i] as number];
  return floats;
}

function decode(code: number, values: ArrayBufferView, out: Float64Array): void {
  const elements = elementsOf(code, values);
  for (let i = 0; i < out.length; i++) out[i] = Number(elements[i]);
}

/** Of floats alone, and only the counts of NaNs and infinities, and the zeros and the range, which tell a mask. */
function statistics(code: number, values: ArrayBufferView, out: Float64Array): void {
  const elements = elementsOf(code, values);
  if (!(elements instanceof Float32Array || elements instanceof Float64Array)) return;
  let [min, max, zeros] = [Infinity, -Infinity, 0];
  for (let i = 0; i < elements.length; i++) {
    const value = elements[i];
    if (!Number.isFinite(value)) out[value > 0 ? STAT.posInf : value < 0 ? STAT.negInf : STAT.nan]++;
    else {
      if (value === 0) zeros++;
      if (value < min) min = value;
      if (value > max) max = value;
    }
  }
  [out[STAT.count], out[STAT.min], out[STAT.max], out[STAT.zeros]] = [elements.length, min, max, zeros];
}

const CRC_32C = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

function checksum(values: ArrayBufferView, seed: number): number {
  const bytes = bytesOf(values);
  let crc = ~seed;
  for (let i = 0; i < bytes.length; i++) crc = CRC_32C[(crc ^ bytes[i]) & 0xff] ^ (crc >>> 8);
  return ~crc >>> 0;
}

/** `layout` is the offset, the shape and the strides. */
function gather(source: ArrayBufferView, width: number, layout: Float64Array, first: number, out: Uint8Array): void {
  const ndim = (layout.length - 1) / 2;
  const bytes = bytesOf(source);
  for (let at = 0; at < out.length; at += width) {
    let [index, from] = [first + at / width, layout[0]];
    for (let axis = ndim; axis > 0; axis--) {
      from += (index % layout[axis]) * layout[ndim + axis];
      index = Math.floor(index / layout[axis]);
    }
    for (let byte = 0; byte < width; byte++) out[at + byte] = bytes[from * width + byte];
  }
}

const allFinite = ({ buffer, byteOffset, byteLength }: ArrayBufferView): boolean =>
  new Float32Array(buffer, byteOffset, byteLength / 4).every(Number.isFinite);

const KERNELS = { statistics, allFinite, checksum, decode, gather };

export const addon = <Part>(): Part => KERNELS as Part;
