// Stands in for native/addon.ts, with the few kernels that a page needs for itself. The listener computes all statistics.
import { STAT } from '../../layout.js';
import { bytesOf, DTYPES_BY_CODE, type Dtype } from '../../tensor/dtypes.js';

/** For each float: the bits of its magnitude that mean an infinity, and those from which it is a NaN. */
const CODES: Partial<Record<Dtype, readonly [inf: number, leastNaN: number]>> = {
  float16: [0x7c00, 0x7c01],
  bfloat16: [0x7f80, 0x7f81],
  float8_e5m2: [0x7c, 0x7d],
  float8_e4m3fn: [-1, 0x7f],
};
/** These have one code for NaN, and no infinity. */
const NAN_CODES: Partial<Record<Dtype, number>> = {
  float8_e4m3fnuz: 0x80,
  float8_e5m2fnuz: 0x80,
  float8_e8m0fnu: 0xff,
};

/** Fills in only the counts of NaNs and infinities, and for float32 and float64 the zeros and the range, which tell a mask. */
function statistics(code: number, values: ArrayBufferView, out: Float64Array): void {
  const { name, array, bits } = DTYPES_BY_CODE[code];
  const { buffer, byteOffset, byteLength } = values.byteOffset % 8 === 0 ? values : bytesOf(values).slice();
  const elements = new array(
    buffer,
    byteOffset,
    byteLength / (array as Float32ArrayConstructor).BYTES_PER_ELEMENT,
  ) as Float32Array;
  if (array === Float32Array || array === Float64Array) {
    out[STAT.count] = elements.length;
    out[STAT.min] = Infinity;
    out[STAT.max] = -Infinity;
    for (let i = 0; i < elements.length; i++) {
      const value = elements[i];
      if (!Number.isFinite(value)) out[value > 0 ? STAT.posInf : value < 0 ? STAT.negInf : STAT.nan]++;
      else {
        if (value === 0) out[STAT.zeros]++;
        out[STAT.min] = Math.min(out[STAT.min], value);
        out[STAT.max] = Math.max(out[STAT.max], value);
      }
    }
    return;
  }
  const [inf, leastNaN] = CODES[name] ?? [-1, Infinity];
  const sign = 2 ** (bits - 1);
  for (const element of name in CODES || name in NAN_CODES ? elements : []) {
    const magnitude = element % sign;
    if (magnitude >= leastNaN || element === NAN_CODES[name]) out[STAT.nan]++;
    else if (magnitude === inf) out[element < sign ? STAT.posInf : STAT.negInf]++;
  }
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

const KERNELS = { statistics, allFinite, gather };

export const addon = <Part>(): Part => KERNELS as Part;
