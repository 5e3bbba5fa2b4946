// Where the written graph dequantizes values and then only moves them about, the optimized one moves the integers.
import type { DenseTensor } from '../../../native/comparison.js';
import { decode } from '../../../native/kernels.js';
import type { Node, Nodes } from '../../../onnx/graph.js';
import { DTYPES } from '../../../tensor/dtypes.js';

const MOVING_OPS = /^(MaxPool|Pad|Reshape|Transpose|Slice|Squeeze|Unsqueeze|Flatten|Gather|Expand|Tile)$/;

/** The values of a weight, such as a quantizer's scales. Undefined if it is computed. */
export function constantValues(graph: Nodes, name: string): Float64Array | undefined {
  const weight = graph.weight(name)?.read();
  return weight && decode(DTYPES[weight.dtype], weight.data);
}

/** Gives the floats that integers stand for in the place of this value. Undefined if it is not such a moved value. */
export function dequantizerOf(
  name: string,
  graph: Nodes,
  producers: ReadonlyMap<string, Node>,
): ((integers: DenseTensor) => DenseTensor) | undefined {
  let node = producers.get(name);
  while (node && MOVING_OPS.test(node.op)) node = producers.get(node.inputs[0]);
  if (node?.op !== 'DequantizeLinear') return undefined;
  const [, scaleName, zeroName] = node.inputs;
  const [scale, zero] = [constantValues(graph, scaleName), zeroName ? constantValues(graph, zeroName) : [0]];
  if (scale?.length !== 1 || !zero) return undefined;
  return ({ dtype, data, shape }) => ({
    dtype: 'float32',
    data: Float32Array.from(decode(DTYPES[dtype], data), (integer) => (integer - zero[0]) * scale[0]),
    shape,
  });
}
