// Writes a cut as an ONNX model that needs no file of the original's.
import { appendFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { declaration, tensorFields } from '../../onnx/build.js';
import { entry, withExternalTensors } from '../../onnx/external-data.js';
import type { Model, Node } from '../../onnx/graph.js';
import { type Contents, tensorContents, type Weight } from '../../onnx/weight.js';
import {
  ATTRIBUTE,
  type Chunks,
  FUNCTION,
  GRAPH,
  intField,
  type Message,
  MODEL,
  messageField,
  NODE,
  parseMessage,
  stringField,
  TENSOR,
} from '../../onnx/wire.js';
import { bytesOf, DTYPES, type Dtype, isDtype } from '../../tensor/dtypes.js';
import type { SourceModel } from '../model-file.js';
import type { Cut } from './cut.js';

export const MODEL_FILE = 'model.onnx';
export const WEIGHTS_FILE = 'model.onnx_data';

/** The type of an output, and its shape or only its count of axes. */
export interface Declared {
  readonly type: string;
  readonly dims: readonly number[] | number;
}

/** Protobuf cannot hold more than 2 GiB. Small tensors always stay, as shape inference reads no external data. */
const MOST_INLINE_BYTES = 2 ** 30;
const SMALL_BYTES = 1024;
const EXTERNAL = 1;

/** Keeps weights in the model as long as they fit, and puts the others in a file beside it. */
class WeightWriter {
  #inlineBytes = 0;
  #fileBytes = 0;

  constructor(
    private readonly path: string,
    private readonly mostInlineBytes: number,
  ) {
    rmSync(path, { force: true });
  }

  /** The fields of a TensorProto. */
  fields(name: string, { type, shape, bytes: read }: Contents): Chunks {
    const bytes = read(DTYPES[type as Dtype]);
    if (bytes.length <= SMALL_BYTES || this.#inlineBytes + bytes.length <= this.mostInlineBytes) {
      this.#inlineBytes += bytes.length;
      return tensorFields(name, type as Dtype, shape, bytes);
    }
    const entries = Object.entries({ location: WEIGHTS_FILE, offset: this.#fileBytes, length: bytes.length });
    appendFileSync(this.path, bytes);
    this.#fileBytes += bytes.length;
    return [
      ...tensorFields(name, type as Dtype, shape),
      ...entries.flatMap(([key, value]) => entry(key, String(value))),
      ...intField(TENSOR.dataLocation, EXTERNAL),
    ];
  }
}

/** The operators of these NodeProtos, and of those in their subgraphs. */
function operatorsIn(nodes: readonly Message[]): string[] {
  return nodes.flatMap((node) => [
    `${node.string(NODE.domain)} ${node.string(NODE.op)}`,
    ...node
      .messages(NODE.attributes)
      .flatMap((each) => operatorsIn(each.message(ATTRIBUTE.graph).messages(GRAPH.nodes))),
  ]);
}

/** The model's header without the functions that the nodes do not call, which may hold weights. */
function headerFor(nodes: readonly Node[], model: Model): Chunks {
  const header = parseMessage(Buffer.concat(model.header));
  const functions = new Map(
    header.messages(MODEL.functions).map((fn) => [`${fn.string(FUNCTION.domain)} ${fn.string(FUNCTION.name)}`, fn]),
  );
  const called = new Set(operatorsIn(nodes.map(({ message }) => message)));
  for (const name of called) {
    for (const inner of operatorsIn(functions.get(name)?.messages(FUNCTION.nodes) ?? [])) called.add(inner);
  }
  const kept = [...functions].flatMap(([name, fn]) => (called.has(name) ? fn.asField() : []));
  return [...header.without(MODEL.functions), ...kept];
}

/** Gives the model's path. With no `declared`, the runtime is left to find the outputs' types. */
export function writeModel(
  folder: string,
  cut: Cut,
  source: SourceModel,
  declared?: ReadonlyMap<string, Declared>,
  mostInlineBytes = MOST_INLINE_BYTES,
): string {
  const writer = new WeightWriter(join(folder, WEIGHTS_FILE), mostInlineBytes);
  const initializer = (name: string, contents: Contents) => messageField(GRAPH.weights, writer.fields(name, contents));

  // Subgraphs, attributes and functions may refer to the original's files too.
  const bare = [
    ...headerFor(cut.nodes, source),
    ...messageField(
      MODEL.graph,
      cut.nodes.flatMap((node) => node.definition),
    ),
  ];
  const ownCopy = (tensor: Message) =>
    writer.fields(tensor.string(TENSOR.name), tensorContents(tensor, source.external));
  const model = parseMessage(Buffer.concat(withExternalTensors(Buffer.concat(bare), ownCopy)));
  // A Constant node or a sparse tensor becomes a plain initializer.
  const weights = cut.weights.flatMap((name) => {
    const { contents, definition } = cut.run.graph.weight(name) as Weight;
    return isDtype(contents.type) ? initializer(name, contents) : definition;
  });
  const constants = [...cut.constants].flatMap(([name, tensor]) =>
    initializer(name, { type: tensor.dtype, shape: tensor.shape, bytes: () => bytesOf(tensor.read()) }),
  );
  const graph = messageField(
    MODEL.graph,
    stringField(GRAPH.name, 'reduced'),
    [...cut.inputs].flatMap(([name, { dtype, shape }]) =>
      declaration(GRAPH.inputs, name, dtype, cut.shapes === 'fixed' ? shape : shape.length),
    ),
    weights,
    constants,
    model.message(MODEL.graph).without(),
    cut.outputs.flatMap((name) =>
      declaration(GRAPH.outputs, name, declared?.get(name)?.type, declared?.get(name)?.dims),
    ),
  );
  const path = join(folder, MODEL_FILE);
  writeFileSync(path, Buffer.concat([...model.without(MODEL.graph), ...graph]));
  return path;
}
