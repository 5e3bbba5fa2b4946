// The optimized graph may keep a quantized value in another type than the written one does.
import type { DenseTensor } from '../../../native/comparison.js';
import { decode } from '../../../native/kernels.js';
import type { Node, Nodes } from '../../../onnx/graph.js';
import { DTYPES, type Dtype } from '../../../tensor/dtypes.js';

type Conversion = (stored: DenseTensor) => DenseTensor;

const MOVING_OPS = /^(Cast|Identity|MaxPool|Pad|Reshape|Transpose|Slice|Squeeze|Unsqueeze|Flatten|Gather|Expand|Tile)$/;

/** The values of a weight, such as a quantizer's scales. Undefined if it is computed. */
export function constantValues(graph: Nodes, name: string): Float64Array | undefined {
  const weight = graph.weight(name)?.read();
  return weight && decode(DTYPES[weight.dtype], weight.data);
}

/** On x86 the optimizer turns int8 into uint8, and adds 128 to the zero point. */
export function conversionBetween(stored: Dtype, written: string | undefined): Conversion | undefined {
  if (stored === written) return (tensor) => tensor;
  if (stored !== 'uint8' || written !== 'int8') return undefined;
  return ({ data, shape }) => ({
    dtype: written,
    data: new Int8Array((data as Uint8Array).map((integer) => integer - 128).buffer),
    shape,
  });
}

/**
 * Where the written graph dequantizes values and then only moves them about, the optimized one moves the integers. This
 * gives the floats that those stand for. Undefined if `name` is no such value.
 */
export function dequantizerOf(
  name: string,
  stored: Dtype,
  graph: Nodes,
  producers: ReadonlyMap<string, Node>,
): Conversion | undefined {
  let node = producers.get(name);
  while (node && MOVING_OPS.test(node.op)) node = producers.get(node.inputs[0]);
  if (node?.op !== 'DequantizeLinear') return undefined;
  const [scale, zero] = node.inputs.slice(1).map((input) => constantValues(graph, input));
  const toWritten = zero && conversionBetween(stored, graph.weight(node.inputs[2])?.contents.type);
  if (scale?.length !== 1 || !toWritten) return undefined;
  return (tensor) => {
    const { dtype, data, shape } = toWritten(tensor);
    const floats = Float32Array.from(decode(DTYPES[dtype], data), (integer) => (integer - zero[0]) * scale[0]);
    return { dtype: 'float32', data: floats, shape };
  };
}
