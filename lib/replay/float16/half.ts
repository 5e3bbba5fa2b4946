// What float16 does to float32 values. The results stay in float32 arrays, which hold each float16 exactly.
import { FLOAT16_INF, FLOAT16_LARGEST } from '../../tensor/dtypes.js';
import { isMaskValue } from '../../tensor/mask.js';

/** Below this, float16 has fewer digits, down to one at `SMALLEST`. */
export const SMALLEST_NORMAL = 2 ** -14;
const SMALLEST = 2 ** -24;

function round(values: Float32Array, least: number, most: number): Float32Array {
  const rounded = new Float32Array(values.length);
  const [from, to] = [values, rounded].map((array) => new Int32Array(array.buffer, array.byteOffset, array.length));
  for (let i = 0; i < values.length; i++) {
    const magnitude = Math.abs(values[i]);
    if (magnitude >= SMALLEST_NORMAL && magnitude < FLOAT16_INF) {
      to[i] = (from[i] + 0xfff + ((from[i] >> 13) & 1)) & ~0x1fff;
    } else if (magnitude < SMALLEST_NORMAL) {
      // Just above 0.5, float32's steps are those of float16's subnormals.
      rounded[i] = Math.sign(values[i]) * Math.max(least, Math.fround(magnitude + 0.5) - 0.5);
    } else {
      rounded[i] = magnitude < Infinity ? Math.sign(values[i]) * most : values[i];
    }
  }
  return rounded;
}

/** To the nearest float16, and to the even one of two. */
export const roundToHalf = (values: Float32Array): Float32Array => round(values, 0, Infinity);

/** As a converter stores weights: none becomes 0 or Inf. */
export const convertWeights = (values: Float32Array): Float32Array => round(values, SMALLEST, FLOAT16_LARGEST);

/** A smaller round number, such as -1e6, may as well be a factor. To keep its nodes in float32 is safe either way. */
const hasMaskScale = (value: number): boolean => value <= -1e8 || value >= 1e30;

/** A mask that shrinks to float16's range is still a mask. A positive one is subtracted, or is an upper bound. */
const isMask = (value: number): boolean => hasMaskScale(value) && isMaskValue(-Math.abs(value));

/** The values, with only the masks among them brought down to `magnitude`. */
export const shrinkMasks = (values: Float32Array, magnitude = FLOAT16_LARGEST): Float32Array =>
  values.map((value) => (isMask(value) && Number.isFinite(value) ? Math.sign(value) * magnitude : value));

/** How computed values differ from those of float32. Masks are left out. */
export interface Float16Gap {
  /** The largest finite magnitude in float32. */
  readonly largest: number;
  /** The largest difference as a share of `largest`. Infinity if a value is finite only in float32. */
  readonly error: number;
  readonly overflows: boolean;
  readonly hasMask: boolean;
}

/** Values that were computed `fromMask` may be a mask that is scaled, or added to another. */
export function gapOf(computed: Float32Array, reference: Float32Array, fromMask = false): Float16Gap {
  let [largest, worst, overflows, hasMask] = [0, 0, false, false];
  const mayBeMask = fromMask ? hasMaskScale : isMask;
  for (let i = 0; i < reference.length; i++) {
    const magnitude = Math.abs(reference[i]);
    const own = Math.abs(computed[i]);
    // What is as large as in float32 is no mask that a converter has shrunk, and so a true overflow.
    if (reference[i] === -Infinity || ((own < magnitude / 2 || own === Infinity) && mayBeMask(reference[i]))) {
      hasMask = true;
    } else if (magnitude < Infinity) {
      const difference = own < Infinity ? Math.abs(computed[i] - reference[i]) : Infinity;
      if (magnitude > largest) largest = magnitude;
      if (difference > worst) worst = difference;
      if ((own < Infinity ? own : magnitude) >= FLOAT16_INF) overflows = true;
    }
  }
  return { largest, error: worst === 0 ? 0 : worst / (largest || 1), overflows, hasMask };
}
