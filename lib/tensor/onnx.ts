import { TensorDumpError, unexpected } from '../errors.js';
import { DTYPES, isDtype, sizeOf, unpack } from './dtypes.js';
import type { TensorData, TensorKind } from './tensor.js';

/** What ONNX Runtime's tensor, and the wrapper that transformers.js puts around it, both have. */
export interface OnnxTensor {
  readonly type: string;
  readonly dims: readonly number[];
  readonly data: ArrayBufferView | readonly string[];
  readonly location?: string;
}

export function isInMemory({ location = 'cpu' }: OnnxTensor): boolean {
  return location.startsWith('cpu');
}

export function readOnnxTensor(tensor: OnnxTensor): TensorData {
  const { type: dtype, dims: shape, location } = tensor;
  if (location === 'none') {
    throw new TensorDumpError('DISPOSED', 'the ONNX Runtime tensor is disposed: read it before calling dispose()');
  }
  if (!isDtype(dtype)) throw unexpected('DTYPE', 'the type of an ONNX Runtime tensor', 'a numeric one', dtype);
  if (!isInMemory(tensor)) {
    throw new TensorDumpError('ARGUMENT', `the ONNX Runtime tensor is in a ${location}: await its getData() first`);
  }
  const data = tensor.data as ArrayBufferView;
  if (DTYPES[dtype].bits >= 8 || data.byteLength === 0) return { data, shape, dtype };
  // The runtime always packs these, which the length of a one-element tensor would not show.
  const values = unpack(DTYPES[dtype], data as Uint8Array, sizeOf(shape));
  return { data: new DTYPES[dtype].array(values.buffer), shape, dtype };
}

export const onnxTensors: TensorKind = {
  is: (value) => typeof (value as OnnxTensor).type === 'string' && Array.isArray((value as OnnxTensor).dims),
  read: (value) => readOnnxTensor(value as OnnxTensor),
};
