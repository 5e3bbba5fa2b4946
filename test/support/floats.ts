// Seeded values, and tensors of them in the floats that JavaScript has no array for.

/** Gives standard normal values. */
export function normals(seed: number): () => number {
  let state = seed * 7919 + 1;
  const uniform = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  return () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
}

/** The bits of the nearest 16-bit float with so many bits of fraction. */
function narrowBits(value: number, fraction: number): number {
  const bias = 2 ** (14 - fraction) - 1;
  const infinity = (2 * bias + 1) << fraction;
  if (Number.isNaN(value)) return infinity + 1;
  const size = Math.min(Math.abs(value), 1e39);
  const power = Math.max(1 - bias, Math.floor(Math.log2(size)));
  const bits = (power + bias - 1) * 2 ** fraction + Math.round(size * 2 ** (fraction - power));
  return Math.min(bits, infinity) + (value < 0 ? 0x8000 : 0);
}

const STORES = {
  float64: (values) => Float64Array.from(values),
  float32: (values) => Float32Array.from(values),
  float16: (values) => Uint16Array.from(values, (value: number) => narrowBits(value, 10)),
  bfloat16: (values) => Uint16Array.from(values, (value: number) => narrowBits(value, 7)),
  int32: (values) => Int32Array.from(values),
};

export function stored(dtype: keyof typeof STORES, values: ArrayLike<number>, shape = [values.length]) {
  return { dtype, shape, data: STORES[dtype](values) };
}
