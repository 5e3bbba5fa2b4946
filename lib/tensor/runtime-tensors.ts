import type { TensorKind } from './tensor.js';

/** The runtimes whose own tensors are understood. */
export const RUNTIME_TENSORS: readonly TensorKind[] = [];
