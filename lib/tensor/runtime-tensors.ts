import { jaxTensors } from './jax.js';
import { onnxTensors } from './onnx.js';
import type { DeviceTensor, TensorKind } from './tensor.js';
import { tfjsTensors } from './tfjs.js';

/** The runtimes whose own tensors are understood. */
const RUNTIME_TENSORS: readonly TensorKind[] = [onnxTensors, tfjsTensors, jaxTensors];

/** Undefined if it is no runtime's. */
export function runtimeKindOf(tensor: object): TensorKind | undefined {
  // The usual `{ data, shape }` need not be asked about.
  if (tensor.constructor === Object && 'shape' in tensor) return undefined;
  return RUNTIME_TENSORS.find((kind) => kind.is(tensor));
}

/** Defined for a tensor whose values have to be read back: a `{ readBack }`, or a runtime's own on a GPU. */
export function deviceTensorOf(tensor: unknown): DeviceTensor | undefined {
  if (typeof tensor !== 'object' || tensor === null || ArrayBuffer.isView(tensor)) return undefined;
  if (typeof (tensor as DeviceTensor).readBack === 'function') return tensor as DeviceTensor;
  return runtimeKindOf(tensor)?.onDevice?.(tensor);
}
