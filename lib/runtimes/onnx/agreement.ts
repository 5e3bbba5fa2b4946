import { compareTensors, type DenseTensor } from '../../native/comparison.js';
import type { TensorData } from '../../tensor/tensor.js';

/** Whether a replayed output is the program's own but for rounding. NaNs and infinities must be in the same places. */
export function agrees(real: TensorData, replayed: TensorData): boolean {
  return real.dtype === replayed.dtype && compareTensors(replayed as DenseTensor, real as DenseTensor).equal;
}
