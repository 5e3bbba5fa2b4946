export { TensorDumpError } from './errors.js';
export type { AdapterContext, RuntimeAdapter } from './runtimes/adapter.js';
export type { Dtype, TypedArray } from './tensor/dtypes.js';
export type { Stats } from './tensor/stats.js';
export type { TensorData, TensorLike } from './tensor/tensor.js';
