// Where a replay finds a model's large weights. They stay in files, and only the sessions of a replay hold them in
// memory. The replay's models are not beside those files, and the runtime is little help: it follows no link out of the
// folder that it is told, and versions before 1.21 cannot be told one.
import { closeSync, openSync, realpathSync } from 'node:fs';
import { dirname, normalize, relative, resolve, sep } from 'node:path';
import { entry, withExternalTensors, withTensors } from '../../onnx/external-data.js';
import { type Model, parseModel } from '../../onnx/graph.js';
import { plainValues } from '../../onnx/tensor-proto.js';
import { type ExternalData, tensorContents } from '../../onnx/weight.js';
import { type Chunks, ENTRY, type Message, messageField, TENSOR } from '../../onnx/wire.js';
import { readFully } from '../../read/descriptors.js';
import { DTYPES, type Dtype, isDtype, packedBytes, sizeOf } from '../../tensor/dtypes.js';
import type { OrtBackend } from './backend.js';
import { free } from './memory.js';
import type { ModelFile } from './model-file.js';
import type { ModelSource } from './source.js';

const LARGE_WEIGHT_BYTES = 2 ** 16;
/** A weight that comes with its model is in our bytes, in a child process's, in the parsed model and in a tensor. */
const INLINE_COPIES = 4;
/** One that the runtime reads from its file is mapped, and may be packed for its kernel. */
const MAPPED_COPIES = 2;
/** A version before 1.21 puts a folder of its own before every location, even an absolute one. */
const UP_TO_ROOT = Array(64).fill('..').join(sep);

function movedTo(tensor: Message, location: string): Chunks {
  const others = tensor.messages(TENSOR.external).filter((each) => each.string(ENTRY.key) !== 'location');
  return [
    ...tensor.without(TENSOR.external),
    ...entry('location', location),
    ...others.flatMap((each) => each.asField()),
  ];
}

function folderAround([first, ...others]: readonly string[]): string {
  let folder = dirname(first);
  while (others.some((path) => relative(folder, path).startsWith(`..${sep}`))) folder = dirname(folder);
  return folder;
}

export class WeightFiles {
  /** Where the locations of the files that the runtime reads itself start. */
  folder: string;
  /** By location, the files that the runtime cannot read: the model's own, and those that the program gave it. */
  readonly #held: Map<string, ModelFile>;

  constructor(private readonly source: ModelSource) {
    this.folder = source.folder;
    this.#held = new Map(source.externalFiles);
  }

  /** The source's model, as a back end of this kind can load its parts. */
  parse(kind: OrtBackend['kind']): Model {
    return parseModel(this.#followLinks(this.withoutLargeWeights(this.source.file), kind), this.read);
  }

  /** The most memory that a session of this model takes while it loads. */
  bytesToLoad(model: Uint8Array): number {
    let bytes = INLINE_COPIES * model.length;
    withExternalTensors(model, (tensor, location) => {
      const { type, shape } = tensorContents(tensor, this.read);
      const copies = this.#held.has(normalize(location)) ? INLINE_COPIES : MAPPED_COPIES;
      if (isDtype(type)) bytes += copies * packedBytes(DTYPES[type], sizeOf(shape));
      return [];
    });
    return bytes;
  }

  /** A model whose large weights are references to its file. */
  withoutLargeWeights(file: ModelFile): Uint8Array {
    const location = `tensordump.model.${this.#held.size}`;
    const isLarge = ({ size }: Message) => size >= LARGE_WEIGHT_BYTES;
    return Buffer.concat(
      withTensors(file.message(), isLarge, (tensor) => {
        const values = isDtype(tensorContents(tensor, this.read).type) && plainValues(tensor);
        if (!values) return tensor.without();
        this.#held.set(location, file);
        const reference = [...entry('location', location), ...entry('offset', String(values.start))];
        return [...tensor.without(values.field, TENSOR.external), ...reference];
      }),
    );
  }

  /** Sets `folder`, and gives the model with the locations of the real files behind any links. */
  #followLinks(model: Uint8Array, kind: OrtBackend['kind']): Uint8Array {
    const realPaths = new Map(
      Array.from(this.source.weightPaths(), ([location, path]) => [location, realpathSync(path)]),
    );
    if (realPaths.size > 0) this.folder = folderAround([...realPaths.values()]);
    const moves = new Map<string, string>();
    for (const [location, path] of realPaths) {
      const moved = kind === 'legacy' ? UP_TO_ROOT + path : relative(this.folder, path);
      if (moved !== location) moves.set(location, moved);
    }
    if (moves.size === 0) return model;
    return Buffer.concat(
      withExternalTensors(model, (tensor, location) => movedTo(tensor, moves.get(location) ?? location)),
    );
  }

  /** Gives `load` the model with the weights in it that the runtime cannot read, and frees that copy afterwards. */
  async withWeights<Result>(model: Uint8Array, load: (model: Uint8Array) => Promise<Result>): Promise<Result> {
    if (this.#held.size === 0) return load(model);
    const copies: Uint8Array[] = [];
    const whole = Buffer.concat(
      withExternalTensors(model, (tensor, location) => {
        if (!this.#held.has(normalize(location))) return undefined;
        const contents = tensorContents(tensor, this.read);
        const values = contents.bytes(DTYPES[contents.type as Dtype]);
        copies.push(values);
        return [...tensor.without(TENSOR.external, TENSOR.dataLocation), ...messageField(TENSOR.raw, [values])];
      }),
    );
    free(copies);
    return load(whole).finally(() => free([whole]));
  }

  readonly read: ExternalData = (location, offset, length) => {
    const bytes =
      this.#held.get(normalize(location))?.read(offset, offset + length) ?? this.#readFile(location, offset, length);
    if (bytes.length < length) throw new Error(`${location} ends before the weights that it should hold`);
    return bytes;
  };

  #readFile(location: string, offset: number, length: number): Uint8Array {
    const bytes = Buffer.allocUnsafe(length);
    const fd = openSync(resolve(this.folder, location), 'r');
    try {
      return bytes.subarray(0, readFully(fd, bytes, offset));
    } finally {
      closeSync(fd);
    }
  }
}
