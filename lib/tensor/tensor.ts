import type { Dtype, TypedArray } from './dtypes.js';

/** Values with their layout. Without a shape the tensor is flat, and without a dtype it has its array's. */
export interface TensorData {
  data: TypedArray | ArrayBufferView;
  shape?: readonly number[];
  dtype?: Dtype;
  /** In elements, as is `offset`. They may be negative or zero. */
  strides?: readonly number[];
  offset?: number;
  /** @internal Stands for values that can never change, whose statistics are then computed only once. */
  identity?: object;
  /** @internal The runtime's own tensor, and the storage that it shares with its aliases. Edges are found by them. */
  handle?: object;
  /** @internal */
  storage?: object;
  /** @internal In a copy, what the original is known by. */
  key?: object;
}

/** A tensor whose values are on a device. It takes its place in the dump at once, and its values when they arrive. */
export interface DeviceTensor {
  /** Called once, during the call that records it, unless it is filtered out. Gives the values in row-major order. */
  readBack(): PromiseLike<ArrayBufferView>;
  shape: readonly number[];
  dtype: Dtype;
  /** @internal For a read-back that waits for the program to submit its work: submits that in the program's place. */
  hurry?(): void;
  /** @internal As in `TensorData`. With it, the values that `readBack` gives are not copied. */
  identity?: object;
  /** @internal As in `TensorData`. */
  handle?: object;
  /** @internal */
  storage?: object;
}

/** For values that never change. They are read back once, however many operations take them. */
export function readOnce({ readBack, shape, dtype }: DeviceTensor): DeviceTensor {
  let values: PromiseLike<ArrayBufferView> | undefined;
  return { readBack: () => (values ??= readBack()), shape, dtype, identity: {} };
}

/** A tensor of ONNX Runtime, transformers.js, TensorFlow.js or jax-js. */
export type RuntimeTensor = { readonly dims: readonly number[] } | { readonly shape: readonly number[] };

/** Whatever `record` and the matchers take as a tensor. */
export type TensorLike = ArrayBufferView | TensorData | DeviceTensor | RuntimeTensor;

/** Reads one runtime's own tensors, without importing the runtime. */
export interface TensorKind {
  is(value: object): boolean;
  /**
   * The values, not copied where the runtime allows, and valid until the runtime is next called. The tensor is left as
   * it was. Throws a DISPOSED error for one that is disposed or consumed, and a DTYPE error for one that is not numeric.
   */
  read(value: object): TensorData;
  /** Defined if the values are on a GPU, where `read` would stall or fail. The tensor is left as it was, and where. */
  onDevice?(value: object): DeviceTensor | undefined;
}
