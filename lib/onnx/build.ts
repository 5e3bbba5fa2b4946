// New parts of a graph, each as the field of the graph that it is.
import { elementNumber } from './tensor-proto.js';
import {
  ATTRIBUTE,
  type Chunks,
  floatField,
  GRAPH,
  intField,
  MODEL,
  messageField,
  NODE,
  OPSET,
  stringField,
  TENSOR,
  TYPE,
  VALUE,
} from './wire.js';

const ATTRIBUTE_TYPES = { float: [1, floatField], int: [2, intField] } as const;

export function numberAttribute(name: string, type: 'float' | 'int', value: number): Chunks {
  const [code, field] = ATTRIBUTE_TYPES[type];
  const typed = [field(ATTRIBUTE[type], value), intField(ATTRIBUTE.type, code)];
  return messageField(NODE.attributes, stringField(ATTRIBUTE.name, name), ...typed);
}

export function unaryNode(op: string, from: string, to: string, ints: Record<string, number> = {}): Chunks {
  return newNode(op, [from], to, ints);
}

function newNode(op: string, from: readonly string[], to: string, ints: Record<string, number> = {}): Chunks {
  const attributes = Object.entries(ints).map(([name, value]) => numberAttribute(name, 'int', value));
  const ends = [...from.map((name) => stringField(NODE.inputs, name)), stringField(NODE.outputs, to)];
  return messageField(GRAPH.nodes, ...ends, stringField(NODE.op, op), ...attributes);
}

export function castNode(from: string, to: string, type: string): Chunks {
  // Saturation would turn an infinity into the largest finite value.
  return unaryNode('Cast', from, to, {
    to: elementNumber(type),
    ...(type.startsWith('float8_e5m2') && { saturate: 0 }),
  });
}

/** Declares a tensor as one of a graph's inputs or outputs. `dims` is its shape, or only its count of axes. */
export function declaration(field: number, name: string, type?: string, dims?: number | readonly number[]): Chunks {
  const extents = typeof dims === 'number' ? Array<Chunks>(dims).fill([]) : dims?.map((n) => intField(TYPE.extent, n));
  const shape = extents ? messageField(TYPE.shape, ...extents.map((extent) => messageField(TYPE.dims, extent))) : [];
  const tensor = type && messageField(TYPE.tensor, intField(TYPE.element, elementNumber(type)), shape);
  return messageField(field, stringField(VALUE.name, name), tensor ? messageField(VALUE.type, tensor) : []);
}

/** The fields of a TensorProto, with its values last. */
export function tensorFields(name: string, type: string, shape: readonly number[], values?: Uint8Array): Chunks {
  return [
    ...shape.flatMap((extent) => intField(TENSOR.dims, extent)),
    ...intField(TENSOR.element, elementNumber(type)),
    ...stringField(TENSOR.name, name),
    ...(values ? messageField(TENSOR.raw, [values]) : []),
  ];
}

/** y = x, for any shape. */
export const identityModel = (type: string): Uint8Array =>
  modelOf([
    unaryNode('Identity', 'x', 'y'),
    declaration(GRAPH.inputs, 'x', type),
    declaration(GRAPH.outputs, 'y', type),
  ]);

/** The sum of the means of the inputs x0, x1 and so on, as y. It is not finite if any of their values is not. */
export function sumOfMeansModel(types: readonly string[]): Uint8Array {
  const sumTo = (i: number) => (i === types.length - 1 ? 'y' : `sum${i}`);
  const parts = types.flatMap((type, i) => [
    declaration(GRAPH.inputs, `x${i}`, type),
    unaryNode('ReduceMean', `x${i}`, `mean${i}`, { keepdims: 0 }),
    castNode(`mean${i}`, i === 0 ? sumTo(0) : `wide${i}`, 'float32'),
    i === 0 ? [] : newNode('Add', [sumTo(i - 1), `wide${i}`], sumTo(i)),
  ]);
  return modelOf([...parts, declaration(GRAPH.outputs, 'y', 'float32')]);
}

/** In a form that every version reads. */
function modelOf(parts: readonly Chunks[]): Uint8Array {
  const graph = messageField(MODEL.graph, stringField(GRAPH.name, 'tensordump'), ...parts);
  return Buffer.concat([
    ...intField(MODEL.irVersion, 8),
    ...messageField(MODEL.opsets, intField(OPSET.version, 17)),
    ...graph,
  ]);
}
