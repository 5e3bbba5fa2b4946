// Reads and edits ONNX graphs, with a protobuf schema that the adapter does not use.
import { closeSync, openSync, readFileSync, readSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import {
  type GraphProto,
  type ModelProto,
  ModelProtoSchema,
  type NodeProto,
  NodeProtoSchema,
  type TensorProto,
  TensorProtoSchema,
} from 'onnx-buf';
import { decode, encode, TYPES, type TypeName, type Values } from './numbers.js';

/** One `session.run` of a program, as fixtures/spy.mjs saves it. */
export interface Call {
  file: string;
  feeds: { name: string; type: string; dims: number[]; base64: string }[];
}

export const readModel = (path: string): ModelProto => fromBinary(ModelProtoSchema, readFileSync(path));
export const writeModel = (path: string, model: ModelProto): void =>
  writeFileSync(path, toBinary(ModelProtoSchema, model));

export const mainGraph = (model: ModelProto): GraphProto => model.graph as GraphProto;

/** The graph whose nodes a call executes. In a merged decoder that is a branch of its one If. */
export function executedGraph(model: ModelProto, call: Call): GraphProto {
  const [choice] = mainGraph(model).node;
  const condition = choice.opType === 'If' && call.feeds.find(({ name }) => name === choice.input[0]);
  if (!condition) return mainGraph(model);
  const branch = Buffer.from(condition.base64, 'base64')[0] ? 'then_branch' : 'else_branch';
  return choice.attribute.find(({ name }) => name === branch)?.g as GraphProto;
}

export function makeNode(opType: string, input: string[], output: string, attributes: Attributes = {}): NodeProto {
  const attribute = Object.entries(attributes).map(([name, value]) =>
    Array.isArray(value) ? { name, type: 7, ints: value.map(BigInt) } : { name, type: 2, i: BigInt(value) },
  );
  return create(NodeProtoSchema, { opType, name: output, input, output: [output], attribute });
}
export type Attributes = Record<string, number | number[]>;

export function makeTensor(name: string, { type, dims, data }: Values): TensorProto {
  const int64 = type === 'int64';
  return create(TensorProtoSchema, {
    name,
    dims: dims.map(BigInt),
    dataType: int64 ? 7 : TYPES[type as TypeName].code,
    rawData: int64 ? new Uint8Array(BigInt64Array.from([...data], BigInt).buffer) : encode(type as TypeName, data),
  });
}

/** Undefined for a type that is not in TYPES. */
export const typeOf = ({ dataType }: TensorProto): TypeName | undefined =>
  (Object.keys(TYPES) as TypeName[]).find((name) => TYPES[name].code === dataType);

export function storedBytes(tensor: TensorProto, folder: string): Uint8Array {
  if (tensor.externalData.length === 0) return tensor.rawData;
  const { location, offset, length } = Object.fromEntries(tensor.externalData.map(({ key, value }) => [key, value]));
  const bytes = new Uint8Array(Number(length));
  const file = openSync(join(folder, location), 'r');
  readSync(file, bytes, 0, bytes.length, Number(offset));
  closeSync(file);
  return bytes;
}

export function readTensor(tensor: TensorProto, folder: string): Values {
  const type = typeOf(tensor) as TypeName;
  const listed = tensor.int32Data.length > 0 ? tensor.int32Data : tensor.floatData;
  const bytes = listed.length > 0 ? new Uint8Array(new TYPES[type].array(listed).buffer) : storedBytes(tensor, folder);
  return { type, dims: tensor.dims.map(Number), data: decode(type, bytes) };
}

/** Whether a NaN in this value has a way to an output that passes no Where(IsNaN). */
export function escapesGuards(graph: GraphProto, value: string): boolean {
  const tainted = new Set([value]);
  const tests = new Set<string>();
  for (const { opType, input, output } of graph.node) {
    if (opType === 'Shape' || !input.some((name) => tainted.has(name))) continue;
    if (opType === 'IsNaN') tests.add(output[0]);
    else if (opType !== 'Where' || !tests.has(input[0])) for (const name of output) tainted.add(name);
  }
  return graph.output.some(({ name }) => tainted.has(name));
}
