// The files of weights that a model refers to. The replay's models are not beside them, and the runtime is little
// help: it follows no link out of the folder that it is told, and versions before 1.21 cannot be told one.
import { closeSync, existsSync, openSync, realpathSync } from 'node:fs';
import { dirname, normalize, relative, resolve, sep } from 'node:path';
import type { ExternalData } from '../../onnx/weight.js';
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
} from '../../onnx/wire.js';
import { readFully } from '../../read/descriptors.js';
import type { Backend } from './backend.js';
import type { ModelSource } from './source.js';

/** A model whose locations are those of real files, from `folder`. */
export interface Located {
  readonly bytes: Uint8Array;
  readonly folder: string;
  readonly external: ExternalData;
}

/** For each kind of message, the fields that lead to a tensor's location. */
const FIELDS_TO_LOCATIONS: Readonly<Record<string, Readonly<Record<number, string>>>> = {
  model: { [MODEL.graph]: 'graph', [MODEL.functions]: 'function' },
  function: { [FUNCTION.nodes]: 'node' },
  graph: { [GRAPH.nodes]: 'node', [GRAPH.weights]: 'tensor', [GRAPH.sparseWeights]: 'sparse' },
  node: { [NODE.attributes]: 'attribute' },
  attribute: { [ATTRIBUTE.tensor]: 'tensor', [ATTRIBUTE.graph]: 'graph', [ATTRIBUTE.sparse]: 'sparse' },
  sparse: { [SPARSE.values]: 'tensor', [SPARSE.indices]: 'tensor' },
  tensor: { [TENSOR.external]: 'entry' },
};

/** A version before 1.21 puts a folder of its own before every location, even an absolute one. */
const UP_TO_ROOT = Array(64).fill('..').join(sep);

/** The message's fields, with each location in them replaced. */
function moved(message: Message, kind: string, move: (location: string) => string): Chunks {
  if (kind === 'entry') {
    if (message.string(ENTRY.key) !== 'location') return message.without();
    return [...message.without(ENTRY.value), ...stringField(ENTRY.value, move(message.string(ENTRY.value)))];
  }
  const fields = Object.keys(FIELDS_TO_LOCATIONS[kind]).map(Number);
  const inner = fields.flatMap((field) =>
    message.messages(field).flatMap((each) => messageField(field, moved(each, FIELDS_TO_LOCATIONS[kind][field], move))),
  );
  return message.without(...fields).concat(inner);
}

function folderAround([first, ...others]: readonly string[]): string {
  let folder = dirname(first);
  while (others.some((path) => relative(folder, path).startsWith(`..${sep}`))) folder = dirname(folder);
  return folder;
}

function readRange(path: string, offset: number, length: number): Uint8Array {
  const bytes = Buffer.allocUnsafe(length);
  const fd = openSync(path, 'r');
  try {
    if (readFully(fd, bytes, offset) < length) throw new Error(`${path} ends before the weights that it should hold`);
    return bytes;
  } finally {
    closeSync(fd);
  }
}

export function locate(written: Uint8Array, source: ModelSource, { kind }: Backend): Located {
  const given = (location: string) => source.externalFiles.find(({ path }) => normalize(path) === normalize(location));
  const realPaths = new Map<string, string>();
  const mayHaveAny = Buffer.from(written.buffer, written.byteOffset, written.length).includes('location');
  if (kind !== 'wasm' && mayHaveAny) {
    moved(parseMessage(written), 'model', (location) => {
      const path = resolve(source.folder, location);
      if (!realPaths.has(location) && !given(location) && existsSync(path)) realPaths.set(location, realpathSync(path));
      return location;
    });
  }
  const folder = realPaths.size > 0 ? folderAround([...realPaths.values()]) : source.folder;
  const move = (location: string): string => {
    const path = realPaths.get(location);
    if (path === undefined) return location;
    return kind === 'legacy' ? UP_TO_ROOT + path : relative(folder, path);
  };
  const staysPut = [...realPaths.keys()].every((location) => move(location) === location);
  return {
    bytes: staysPut ? written : Buffer.concat(moved(parseMessage(written), 'model', move)),
    folder,
    external(location, offset, length) {
      const data = given(location)?.data;
      if (data instanceof Uint8Array) return data.subarray(offset, offset + length);
      return readRange(typeof data === 'string' ? data : resolve(folder, location), offset, length);
    },
  };
}
