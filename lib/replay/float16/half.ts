// What float16 does to float32 values. The results stay in float32 arrays, which hold each float16 exactly.

const LARGEST = 65504;
/** From here up a value rounds to Inf. */
const OVERFLOW = 65520;
/** Below this, float16 has fewer digits, down to one at `SMALLEST`. */
export const SMALLEST_NORMAL = 2 ** -14;
const SMALLEST = 2 ** -24;

/** To the nearest float16, and to the even one of two. */
export function roundToHalf(values: Float32Array): Float32Array {
  const rounded = values.slice();
  const bits = new Uint32Array(rounded.buffer);
  for (let i = 0; i < rounded.length; i++) {
    const magnitude = Math.abs(rounded[i]);
    // Just above 0.5, float32's steps are those of float16's subnormals.
    if (magnitude < SMALLEST_NORMAL) rounded[i] = Math.sign(rounded[i]) * (Math.fround(magnitude + 0.5) - 0.5);
    else if (magnitude >= OVERFLOW) rounded[i] *= Infinity;
    else if (magnitude > 0) bits[i] = (bits[i] + 0xfff + ((bits[i] >>> 13) & 1)) & ~0x1fff;
  }
  return rounded;
}

/** As a converter stores weights: none becomes 0 or Inf. */
export function convertWeights(values: Float32Array): Float32Array {
  const rounded = roundToHalf(values);
  for (let i = 0; i < rounded.length; i++) {
    if (rounded[i] === 0) rounded[i] = Math.sign(values[i]) * SMALLEST;
    else if (Math.abs(rounded[i]) === Infinity && Number.isFinite(values[i]))
      rounded[i] = Math.sign(values[i]) * LARGEST;
  }
  return rounded;
}

/** Such as -1e9, or float32's lowest or highest. A mask that shrinks to float16's range is still a mask. */
const hasMaskScale = (value: number): boolean => value <= -1e8 || value >= 1e30;

/** The values, with only the masks among them brought down to `magnitude`. */
export const shrinkMasks = (values: Float32Array, magnitude = LARGEST): Float32Array =>
  values.map((value) => (hasMaskScale(value) && Number.isFinite(value) ? Math.sign(value) * magnitude : value));

/** How computed values differ from those of float32. Masks are left out. */
export interface Gap {
  /** The largest finite magnitude in float32. */
  readonly largest: number;
  /** The largest difference as a share of `largest`. Infinity if a value is finite only in float32. */
  readonly error: number;
  readonly overflows: boolean;
  readonly hasMask: boolean;
}

export function gapOf(computed: Float32Array, reference: Float32Array): Gap {
  let [largest, worst, overflows, hasMask] = [0, 0, false, false];
  for (let i = 0; i < reference.length; i++) {
    const magnitude = Math.abs(reference[i]);
    const own = Math.abs(computed[i]);
    // What is as large as in float32 is no mask that a converter has shrunk, and so a true overflow.
    if (reference[i] === -Infinity || (hasMaskScale(reference[i]) && (own < magnitude / 2 || own === Infinity))) {
      hasMask = true;
    } else if (magnitude < Infinity) {
      const difference = own < Infinity ? Math.abs(computed[i] - reference[i]) : Infinity;
      if (magnitude > largest) largest = magnitude;
      if (difference > worst) worst = difference;
      if ((own < Infinity ? own : magnitude) >= OVERFLOW) overflows = true;
    }
  }
  return { largest, error: worst === 0 ? 0 : worst / (largest || 1), overflows, hasMask };
}
