// Values as plain numbers. Nothing here comes from tensordump, whose answers these numbers judge.

export interface Values {
  /** As ONNX Runtime names it. */
  type: string;
  dims: readonly number[];
  data: Float32Array;
}

const HALF_INFINITY = 0x7c00;
const HALVES = Float32Array.from({ length: 0x10000 }, (_, bits) => {
  const [exponent, fraction] = [(bits >> 10) & 31, (bits & 1023) / 1024];
  const finite = exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15);
  return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction === 0 ? Infinity : NaN);
});

/** Rounds towards zero, so a finite number stays finite. */
function toHalf(value: number): number {
  if (Number.isNaN(value)) return HALF_INFINITY + 0x200;
  let bits = 0;
  for (let bit = 0x4000; bit > 0; bit >>= 1) if (HALVES[bits + bit] <= Math.abs(value)) bits += bit;
  return value < 0 ? bits + 0x8000 : bits;
}

/** `code` is the type's number in onnx.proto. */
export const TYPES = {
  float32: { code: 1, array: Float32Array },
  uint8: { code: 2, array: Uint8Array },
  int8: { code: 3, array: Int8Array },
  int32: { code: 6, array: Int32Array },
  float16: { code: 10, array: Uint16Array },
} as const;
export type TypeName = keyof typeof TYPES;

export const isFloat = ({ type }: Pick<Values, 'type'>): boolean => type.startsWith('float');

export function decode(type: TypeName, bytes: Uint8Array): Float32Array {
  const stored = new TYPES[type].array(new Uint8Array(bytes).buffer);
  if (stored instanceof Float32Array) return stored;
  const data = new Float32Array(stored);
  if (type === 'float16') for (let i = 0; i < data.length; i++) data[i] = HALVES[data[i]];
  return data;
}

export function encode(type: TypeName, data: Float32Array): Uint8Array<ArrayBuffer> {
  return new Uint8Array(new TYPES[type].array(type === 'float16' ? data.map(toHalf) : data).buffer);
}

export interface Summary {
  nan: boolean;
  inf: boolean;
  /** These three are over the finite values. */
  min: number;
  maxAbs: number;
  rms: number;
}

export function summarize({ data }: Pick<Values, 'data'>): Summary {
  let [nan, inf, min, maxAbs, squares] = [false, false, Infinity, 0, 0];
  for (let i = 0; i < data.length; i++) {
    const value = data[i];
    if (Number.isFinite(value)) {
      min = Math.min(min, value);
      maxAbs = Math.max(maxAbs, Math.abs(value));
      squares += value * value;
    } else if (Number.isNaN(value)) nan = true;
    else inf = true;
  }
  return { nan, inf, min, maxAbs, rms: Math.sqrt(squares / data.length) };
}

/** The norm of the difference over the norm of the reference. Infinite if shapes or non-finite values differ. */
export function relativeError(values: Values, reference: Values): number {
  if (values.dims.join() !== reference.dims.join()) return Infinity;
  let [error, norm] = [0, 0];
  for (let i = 0; i < values.data.length; i++) {
    const [a, b] = [values.data[i], reference.data[i]];
    if (Number.isFinite(a) && Number.isFinite(b)) {
      error += (a - b) ** 2;
      norm += b * b;
    } else if (!Object.is(a, b)) return Infinity;
  }
  return error === 0 ? 0 : Math.sqrt(error / norm);
}

/** The share of values that are off by more than `fraction` of their own size, which no outlier can lower. */
export function shareOff(values: Values, reference: Values, fraction: number): number {
  const off = values.data.filter((value, i) => Math.abs(value - reference.data[i]) > fraction * Math.abs(value));
  return off.length / values.data.length;
}
