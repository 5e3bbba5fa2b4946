import { TensorDumpError, unexpected } from '../errors.js';
import type { TypedArray } from './dtypes.js';
import type { TensorData, TensorKind } from './tensor.js';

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

interface Globals {
  _tfengine?: { state: { tensorInfo: WeakMap<object, { backend: Backend }> } };
}

const ARRAYS = { float32: Float32Array, complex64: Float32Array, int32: Int32Array, bool: Uint8Array };

const isNumeric = (dtype: string): dtype is keyof typeof ARRAYS => Object.hasOwn(ARRAYS, dtype);

function backendOf(tensor: TfjsTensor): Backend {
  const backend = (globalThis as Globals)._tfengine?.state.tensorInfo.get(tensor.dataId)?.backend;
  // `disposeVariables` frees the values without flagging the tensor, so the engine is asked too.
  if (tensor.isDisposed || !backend) {
    throw new TensorDumpError(
      'DISPOSED',
      'the TensorFlow.js tensor was disposed: record it before `dispose`, or before its `tidy` ends',
    );
  }
  return backend;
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
    const values = backend.readSync(tensor.dataId);
    // On cpu a widening cast keeps the array of the narrower dtype. Names, as the array may be from another realm.
    const type = ARRAYS[dtype];
    const data = values.constructor.name === type.name ? (values as TypedArray) : new type(values as number[]);
    return { data, shape, dtype };
  },
};
