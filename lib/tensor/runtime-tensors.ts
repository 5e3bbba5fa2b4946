import { jaxTensors } from './jax.js';
import { onnxTensors } from './onnx.js';
import type { TensorKind } from './tensor.js';
import { tfjsTensors } from './tfjs.js';

/** The runtimes whose own tensors are understood. */
export const RUNTIME_TENSORS: readonly TensorKind[] = [onnxTensors, tfjsTensors, jaxTensors];
