// What a session was made from, kept until a recorded step needs it.
import { existsSync, statSync } from 'node:fs';
import { dirname, normalize, parse, resolve } from 'node:path';
import { types } from 'node:util';
import { ModelFile, versionOf } from './model-file.js';

export interface SessionOptions {
  readonly executionProviders?: readonly (string | { readonly name: string })[];
  readonly externalData?: readonly (string | { readonly path: string; readonly data: unknown })[];
  readonly extra?: Readonly<Record<string, unknown>>;
  readonly intraOpNumThreads?: number;
  readonly [option: string]: unknown;
}

/** The setting under `extra.session` that says where the locations of external data start. */
export const FOLDER_OPTION = 'model_external_initializers_file_folder_path';

/** The runtime takes a path, a typed array, or a buffer with an offset and a length. */
function fileOf(data: unknown, offset?: unknown, length?: unknown): ModelFile {
  if (typeof data === 'string') return ModelFile.open(resolve(data));
  if (ArrayBuffer.isView(data)) return ModelFile.copyOf(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  if (!types.isAnyArrayBuffer(data)) throw new Error('it is neither a path nor bytes');
  const [start, count] = [offset, length].map((value) => (typeof value === 'number' ? value : undefined));
  return ModelFile.copyOf(new Uint8Array(data, start, count));
}

export class ModelSource {
  /** The file's name less its extension. */
  readonly label: string;
  /** Null for a model that came as bytes. */
  readonly path: string | null;
  options: SessionOptions;
  readonly file: ModelFile;
  /** The external data that the program gave, by location. */
  readonly externalFiles = new Map<string, ModelFile>();
  /** Where other external data is looked for. */
  readonly folder: string;
  /** By path, the versions of the files there that the model names. */
  readonly #weightFiles = new Map<string, string>();

  /** Takes the arguments of `InferenceSession.create`. `label` names a model that comes as bytes. */
  constructor([model, ...rest]: readonly unknown[], label = 'model') {
    const { externalData = [], ...options } = (rest.find((each) => typeof each === 'object') ?? {}) as SessionOptions;
    this.options = {
      ...options,
      executionProviders: options.executionProviders?.slice(),
      extra: JSON.parse(JSON.stringify(options.extra ?? {})),
    };
    const stated = Reflect.get(Object(options.extra?.session), FOLDER_OPTION) as string | undefined;
    this.folder = resolve(stated ?? (typeof model === 'string' ? dirname(model) : '.'));
    this.label = typeof model === 'string' ? parse(model).name : label;
    this.path = typeof model === 'string' ? resolve(model) : null;
    this.file = fileOf(model, ...rest);
    for (const each of externalData) {
      const { path, data } = typeof each === 'string' ? { path: each, data: each } : each;
      this.externalFiles.set(normalize(path), fileOf(data));
    }
  }

  /** The same for two sessions of one model. */
  get identity(): string {
    return this.file.version ?? `${this.file.size} ${this.file.checksum}`;
  }

  /** By location, the files of weights that the runtime reads by itself. */
  weightPaths(): [string, string][] {
    return this.file.externalLocations
      .map((location): [string, string] => [location, resolve(this.folder, location)])
      .filter(([location, path]) => !this.externalFiles.has(normalize(location)) && existsSync(path));
  }

  /** To be called as the session is made. These files are too large to copy, so a replay reads them where they are. */
  rememberWeightFiles(): void {
    for (const [, path] of this.weightPaths()) this.#weightFiles.set(path, versionOf(statSync(path)));
  }

  /** Throws unless they still hold the weights that the session got. */
  checkWeightFiles(): void {
    for (const [path, version] of this.#weightFiles) {
      if (!existsSync(path) || versionOf(statSync(path)) !== version)
        throw new Error(`${path} changed after it was loaded`);
    }
  }

  close(): void {
    for (const file of [this.file, ...this.externalFiles.values()]) file.close();
  }
}
