import { comparePairs, OUTCOME } from '../../native/compare.js';
import { DTYPES, type Dtype, sizeOf } from '../../tensor/dtypes.js';
import type { TensorData } from '../../tensor/tensor.js';

/** Fused and unfused nodes round differently. Any other type has to be exact. */
const TOLERANCES: Partial<Record<Dtype, number>> = { float16: 1e-2, float32: 1e-3, float64: 1e-6 };

/** Whether a replayed output is the program's own but for rounding. NaNs and infinities must be in the same places. */
export function agrees(real: TensorData, replayed: TensorData): boolean {
  if (real.dtype !== replayed.dtype || String(real.shape) !== String(replayed.shape)) return false;
  const dtype = DTYPES[real.dtype as Dtype];
  const rtol = TOLERANCES[dtype.name] ?? 0;
  // An output that is near zero throughout, such as an empty heat map, still has the rounding of the values behind it.
  const rule = { atol: rtol / 100, atolPerScale: rtol, rtol };
  const [a, b] = [replayed, real].map(({ data }) => ({ dtype, values: data }));
  return comparePairs([{ count: sizeOf(real.shape ?? []), rule, a, b }])[OUTCOME.differing] === 0;
}
