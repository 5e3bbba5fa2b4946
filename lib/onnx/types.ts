// Finds the values that cannot be fetched as they are. ONNX Runtime refuses a whole session for one such output, and
// does not say which, so they have to be known beforehand. Other element types may be left unknown.
import { ELEMENTS } from './tensor-proto.js';
import { ATTRIBUTE, type Message, TENSOR, TYPE } from './wire.js';

export interface ValueType {
  readonly element?: string;
  /** False for a sequence, a map or an optional. */
  readonly tensor: boolean;
}

/** A graph, as far as its types go. */
interface Typed {
  readonly outputs: readonly string[];
  type(name: string): ValueType;
}

/** What decides the types of a node's outputs. */
export interface Operator {
  readonly op: string;
  /** An optional one that is left out is '', here and in a node's `outputs`. */
  readonly inputs: readonly string[];
  readonly attributes: ReadonlyMap<string, Message>;
  readonly subgraphs: ReadonlyMap<string, Typed>;
}

export function declaredType(type: Message): ValueType | undefined {
  if (type.has(TYPE.tensor)) {
    const element = ELEMENTS[type.message(TYPE.tensor).int(TYPE.element)];
    return element && { element, tensor: true };
  }
  if (type.size === 0) return undefined;
  const container = type.message(type.has(TYPE.sequence) ? TYPE.sequence : TYPE.optional);
  return { element: declaredType(container.message(TYPE.element))?.element, tensor: false };
}

export function declaredNdim(type: Message): number {
  return type.message(TYPE.tensor).message(TYPE.shape).messages(TYPE.dims).length;
}

const ops = (names: string): ReadonlySet<string> => new Set(names.split(' '));

/** The input whose element type the outputs have, where that is not the first. */
const TYPED_BY_INPUT: Readonly<Record<string, number>> = {
  CastLike: 1,
  DequantizeLinear: 1,
  EmbedLayerNormalization: 2,
  GatherBlockQuantized: 2,
  MatMulIntegerToFloat: 2,
  OneHot: 2,
  QLinearMatMul: 7,
  QuantizeLinear: 2,
  RMSNormalization: 1,
  Where: 1,
};
const TYPE_ATTRIBUTES = ['to', 'dtype', 'output_dtype', 'output_datatype'];
const PLAIN_OUTPUTS = ops(
  'ArgMax ArgMin Equal GemmFloat8 Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual NonZero OptionalHasElement SequenceLength Shape Size',
);
const PLAIN_AFTER_FIRST = ops(
  'Dropout EmbedLayerNormalization LayerNormalization MaxPool SimplifiedLayerNormalization TopK Unique',
);
const MAKE_CONTAINERS = ops(
  'Optional SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceMap SplitToSequence ZipMap',
);

function outputElement(graph: Typed, { op, inputs, attributes }: Operator, index: number): string | undefined {
  for (const name of TYPE_ATTRIBUTES) {
    const stated = ELEMENTS[attributes.get(name)?.int(ATTRIBUTE.int) ?? 0];
    if (stated) return stated;
  }
  if (op === 'ConstantOfShape')
    return ELEMENTS[attributes.get('value')?.message(ATTRIBUTE.tensor).int(TENSOR.element) ?? 0];
  if (PLAIN_OUTPUTS.has(op) || (index > 0 && PLAIN_AFTER_FIRST.has(op))) return undefined;
  return graph.type(inputs[Object.hasOwn(TYPED_BY_INPUT, op) ? TYPED_BY_INPUT[op] : 0] ?? '').element;
}

export function outputType(graph: Typed, node: Operator, index: number): ValueType {
  const { op, inputs, subgraphs } = node;
  const [inner] = subgraphs.values();
  if (op === 'If' || op === 'Scan') return inner.type(inner.outputs[index]);
  if (op === 'Loop') return inner.type(inner.outputs[index + 1]);
  if (op === 'Identity') return graph.type(inputs[0]);
  return { element: outputElement(graph, node, index), tensor: !MAKE_CONTAINERS.has(op) };
}
