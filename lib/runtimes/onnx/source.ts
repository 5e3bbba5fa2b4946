// What a session was made from, kept until a recorded step needs it. By then the program may have reused its buffers.
import { createHash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { dirname, parse, resolve } from 'node:path';
import { types } from 'node:util';

export interface ExternalFile {
  readonly path: string;
  /** onnxruntime-web also takes the name of a file. */
  readonly data: unknown;
}

export interface SessionOptions {
  readonly executionProviders?: readonly (string | { readonly name: string })[];
  readonly externalData?: readonly (string | ExternalFile)[];
  readonly extra?: Readonly<Record<string, unknown>>;
  readonly intraOpNumThreads?: number;
  readonly [option: string]: unknown;
}

/** A smaller file is read at once, so that it may be removed or replaced. A larger one waits until it is needed. */
const READ_AT_ONCE_BYTES = 64 * 2 ** 20;

export const FOLDER_OPTION = 'model_external_initializers_file_folder_path';

export const digest = (data: Uint8Array | string): string => createHash('sha1').update(data).digest('hex');

function copyOf(data: unknown, offset?: unknown, length?: unknown): unknown {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
  if (!types.isAnyArrayBuffer(data)) return typeof data === 'string' ? resolve(data) : data;
  const [start, count] = [offset, length].map((value) => (typeof value === 'number' ? value : undefined));
  return new Uint8Array(data, start, count).slice();
}

function fileState(path: string): { size: number; version: string } {
  const { dev, ino, size, mtimeMs } = statSync(path);
  return { size, version: [dev, ino, size, mtimeMs].join() };
}

export class ModelSource {
  /** The file's name less its extension. */
  readonly label: string = 'model';
  readonly options: SessionOptions;
  readonly externalFiles: readonly ExternalFile[];
  /** Where external data is looked for, if not among `externalFiles`. */
  readonly folder: string;
  readonly #path: string = '';
  readonly #bytes?: Uint8Array;
  #identity?: string;

  /** Takes the arguments of `InferenceSession.create`. */
  constructor([model, ...rest]: readonly unknown[]) {
    const options = (rest.find((argument) => typeof argument === 'object') ?? {}) as SessionOptions;
    this.options = {
      ...options,
      executionProviders: options.executionProviders?.slice(),
      extra: JSON.parse(JSON.stringify(options.extra ?? {})),
    };
    this.externalFiles = (options.externalData ?? [])
      .map((file) => (typeof file === 'string' ? { path: file, data: file } : file))
      .map(({ path, data }) => ({ path, data: copyOf(data) }));
    // The option would keep the program's own buffers alive.
    Reflect.deleteProperty(this.options, 'externalData');
    const stated = Reflect.get(Object(options.extra?.session), FOLDER_OPTION) as string | undefined;
    this.folder = resolve(stated ?? (typeof model === 'string' ? dirname(model) : '.'));
    if (typeof model !== 'string') {
      this.#bytes = copyOf(model, ...rest) as Uint8Array;
      return;
    }
    this.#path = resolve(model);
    this.label = parse(model).name;
    const { size, version } = fileState(model);
    if (size <= READ_AT_ONCE_BYTES) this.#bytes = readFileSync(model);
    else this.#identity = version;
  }

  /** The same for two sessions of one model. */
  get identity(): string {
    this.#identity ??= digest(this.bytes());
    return this.#identity;
  }

  bytes(): Uint8Array {
    if (this.#bytes) return this.#bytes;
    if (fileState(this.#path).version !== this.#identity) throw new Error(`${this.#path} changed after it was loaded`);
    return readFileSync(this.#path);
  }
}
