import { decode } from '../../native/kernels.js';
import { DTYPES, type Dtype } from '../../tensor/dtypes.js';
import type { TensorData } from '../../tensor/tensor.js';

/** Fused and unfused nodes round differently. These allow for that, as fractions of the largest magnitude. */
const TOLERANCES: Partial<Record<Dtype, number>> = { float16: 1e-2, float32: 1e-3, float64: 1e-6 };
const PIECE_BYTES = 2 ** 18;

const bytesOf = ({ data }: TensorData): Buffer => Buffer.from(data.buffer, data.byteOffset, data.byteLength);

/** Whether a replayed output is the program's own but for rounding. NaNs and infinities must be in the same places. */
export function agrees(real: TensorData, replayed: TensorData): boolean {
  if (real.dtype !== replayed.dtype || String(real.shape) !== String(replayed.shape)) return false;
  const [ours, theirs] = [bytesOf(replayed), bytesOf(real)];
  if (ours.equals(theirs)) return true;
  const dtype = DTYPES[real.dtype as Dtype];
  const tolerance = TOLERANCES[dtype.name];
  if (!tolerance) return false;
  let largest = 0;
  let worst = 0;
  for (let at = 0; at < ours.length; at += PIECE_BYTES) {
    const [a, b] = [theirs, ours].map((bytes) => decode(dtype, bytes.subarray(at, at + PIECE_BYTES)));
    for (let i = 0; i < a.length; i++) {
      const difference = Math.abs(a[i] - b[i]);
      if (difference < Infinity) {
        largest = Math.max(largest, Math.abs(a[i]));
        worst = Math.max(worst, difference);
      } else if (!Object.is(a[i], b[i])) return false;
    }
  }
  // An output that is near zero throughout, such as an empty heat map, still has the rounding of the values behind it.
  return worst <= tolerance * Math.max(largest, 1e-2);
}
