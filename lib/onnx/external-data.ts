// Finds and rewrites the tensors of a model, wherever they lie in it, to move their values into or out of files.
import { externalValues } from './tensor-proto.js';
import {
  ATTRIBUTE,
  type Chunks,
  ENTRY,
  FUNCTION,
  GRAPH,
  type Message,
  MODEL,
  messageField,
  NODE,
  parseMessage,
  SPARSE,
  stringField,
  TENSOR,
} from './wire.js';

/** For each kind of message, the fields that lead to tensors. */
const FIELDS_TO_TENSORS: Readonly<Record<string, Readonly<Record<number, string>>>> = {
  model: { [MODEL.graph]: 'graph', [MODEL.functions]: 'function' },
  function: { [FUNCTION.nodes]: 'node' },
  graph: { [GRAPH.nodes]: 'node', [GRAPH.weights]: 'tensor', [GRAPH.sparseWeights]: 'sparse' },
  node: { [NODE.attributes]: 'attribute' },
  attribute: { [ATTRIBUTE.tensor]: 'tensor', [ATTRIBUTE.graph]: 'graph', [ATTRIBUTE.sparse]: 'sparse' },
  sparse: { [SPARSE.values]: 'tensor', [SPARSE.indices]: 'tensor' },
};

/** A model's fields, with its tensors rewritten. A part for which `mayChange` is false is left as it is. */
export function withTensors(
  message: Message,
  mayChange: (part: Message) => boolean,
  rewrite: (tensor: Message) => Chunks,
  kind = 'model',
): Chunks {
  if (kind === 'tensor') return rewrite(message);
  const fields = Object.keys(FIELDS_TO_TENSORS[kind]).map(Number);
  const inner = fields.flatMap((field) =>
    message.messages(field).flatMap((part) => {
      if (!mayChange(part)) return part.asField();
      return messageField(field, withTensors(part, mayChange, rewrite, FIELDS_TO_TENSORS[kind][field]));
    }),
  );
  return message.without(...fields).concat(inner);
}

/** The same for the tensors whose values are in a file. `rewrite` gives undefined for one that stays as it is. */
export function withExternalTensors(
  model: Uint8Array,
  rewrite: (tensor: Message, location: string) => Chunks | undefined,
): Chunks {
  return withTensors(
    parseMessage(model),
    (part) => part.asField().some((bytes) => (bytes as Buffer).includes('location')),
    (tensor) => {
      const file = externalValues(tensor);
      return (file && rewrite(tensor, file.location)) ?? tensor.without();
    },
  );
}

/** The file of each tensor that has one. */
export function locationsIn(message: Message, kind = 'model'): string[] {
  if (kind === 'tensor') return [externalValues(message)?.location ?? []].flat();
  return Object.entries(FIELDS_TO_TENSORS[kind]).flatMap(([field, inner]) =>
    message.messages(Number(field)).flatMap((part) => locationsIn(part, inner)),
  );
}

/** One field of those that say where a tensor's values are. */
export const entry = (key: string, value: string): Chunks =>
  messageField(TENSOR.external, stringField(ENTRY.key, key), stringField(ENTRY.value, value));
