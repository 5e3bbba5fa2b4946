import { TensorDumpError, unexpected } from '../errors.js';
import type { TypedArray } from './dtypes.js';
import type { DeviceTensor, TensorData, TensorKind } from './tensor.js';
import { isGpuBackend, type TfjsFlags, tensorOnGpu, valuesOnCpu } from './tfjs-gpu.js';

/** What a TensorFlow.js tensor, and a kernel's input, are made of. */
export interface TfjsTensor {
  readonly dataId: object;
  readonly shape: readonly number[];
  readonly dtype: string;
  readonly isDisposed?: boolean;
}

interface Backend {
  readSync(dataId: object): TypedArray | number[];
  /** The wasm back end's view of its heap, of which its `readSync` makes a copy. */
  typedArrayFromHeap?(tensor: TfjsTensor): TypedArray;
  readonly dataIdMap?: { get(dataId: object): object };
}

interface GlobalEngine {
  readonly ENV: TfjsFlags;
  readonly backendName: string;
  readonly state: { tensorInfo: WeakMap<object, { backend: Backend }> };
}

/** All copies of TensorFlow.js in a realm share it. */
export const tfjsEngine = (): GlobalEngine | undefined => (globalThis as { _tfengine?: GlobalEngine })._tfengine;

const ARRAYS = { float32: Float32Array, complex64: Float32Array, int32: Int32Array, bool: Uint8Array };

const isNumeric = (dtype: string): dtype is keyof typeof ARRAYS => Object.hasOwn(ARRAYS, dtype);

function backendOf(tensor: TfjsTensor): Backend {
  const backend = tfjsEngine()?.state.tensorInfo.get(tensor.dataId)?.backend;
  // `disposeVariables` frees the values without flagging the tensor, so the engine is asked too.
  if (tensor.isDisposed || !backend) {
    throw new TensorDumpError(
      'DISPOSED',
      'the TensorFlow.js tensor was disposed: record it before `dispose`, or before its `tidy` ends',
    );
  }
  return backend;
}

/** A back end may keep a narrower or a wider array than the dtype's. Names, as the array may be from another realm. */
function asDtype(values: ArrayLike<unknown>, dtype: keyof typeof ARRAYS): TypedArray {
  const type = ARRAYS[dtype];
  return values.constructor.name === type.name ? (values as TypedArray) : new type(values as number[]);
}

export const tfjsTensors: TensorKind = {
  is: (value) => 'dataId' in value && 'shape' in value && 'dtype' in value,
  read(value): TensorData {
    const tensor = value as TfjsTensor;
    const { shape, dtype } = tensor;
    if (!isNumeric(dtype)) throw unexpected('DTYPE', 'TensorFlow.js tensor', 'a numeric dtype', dtype);
    const backend = backendOf(tensor);
    if (backend.typedArrayFromHeap && dtype !== 'complex64') {
      // Only in the heap are values out of the program's reach. On cpu, `dataSync` hands out the array itself.
      return {
        data: backend.typedArrayFromHeap(tensor),
        shape,
        dtype,
        identity: backend.dataIdMap?.get(tensor.dataId),
      };
    }
    const values = (isGpuBackend(backend) && valuesOnCpu(backend, tensor.dataId)) || backend.readSync(tensor.dataId);
    return { data: asDtype(values, dtype), shape, dtype };
  },
  onDevice(value): DeviceTensor | undefined {
    const { dataId, shape, dtype, isDisposed } = value as TfjsTensor;
    const engine = tfjsEngine();
    const backend = engine?.state.tensorInfo.get(dataId)?.backend;
    if (!engine || !backend || !isGpuBackend(backend) || isDisposed || !isNumeric(dtype)) return undefined;
    if (valuesOnCpu(backend, dataId)) return undefined;
    return tensorOnGpu(backend, { dataId, shape, dtype }, engine.ENV, (values) => asDtype(values, dtype));
  },
};
