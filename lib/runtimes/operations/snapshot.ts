// On a GPU the values of an operation arrive after the program has gone on. So the operation is handled then, in its
// turn and by the same code as on the CPU, with a snapshot in the place of each of the runtime's tensors.
import type { TensorData } from '../../tensor/tensor.js';
import type { EagerTensor } from './operation.js';

/** Why a snapshot has no values. If they were wanted, the queue has counted them as skipped, with the cause. */
export const NOT_ARRIVED = 'they did not arrive from the device';

/** A tensor as it was when an operation met it. By now it may be disposed of, or be a variable with other values. */
export class TensorSnapshot {
  /** Or the reason why there are none. */
  values: TensorData | string = NOT_ARRIVED;
  readonly shape: readonly number[];
  readonly dtype: string;

  constructor(
    readonly handle: EagerTensor,
    readonly storage: object | undefined,
  ) {
    this.shape = handle.shape;
    this.dtype = handle.dtype;
  }
}
