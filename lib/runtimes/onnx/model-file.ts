// The bytes of a model or of its weights, as they were when the session was made. By the time that a run is replayed,
// the program may have reused its buffer or removed its file. Only small ones are kept in memory.
import {
  closeSync,
  copyFileSync,
  fstatSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { checksum } from '../../native/kernels.js';
import { locationsIn } from '../../onnx/external-data.js';
import { type Message, openMessage } from '../../onnx/wire.js';
import { readFully } from '../../read/descriptors.js';
import { free } from './memory.js';

const IN_MEMORY_BYTES = 4 * 2 ** 20;
/** A larger file is only held open, which outlasts its removal or replacement, but not a write into it. */
const COPIED_BYTES = 64 * 2 ** 20;
const PIECE_BYTES = 2 ** 20;

/** Closes the files of sessions that the program drops without releasing them. */
const abandoned = new FinalizationRegistry(closeSync);

/** Differs for any other file, and after any write. */
export const versionOf = ({ dev, ino, size, mtimeMs }: Stats): string => [dev, ino, size, mtimeMs].join();

/** An open file with no name, which ends with the process. Undefined where none can be written, as in some containers. */
function unnamedFile(write: (path: string) => void): number | undefined {
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(tmpdir(), 'tensordump-'));
    write(join(folder, 'model'));
    return openSync(join(folder, 'model'), 'r');
  } catch {
    return undefined;
  } finally {
    if (folder) rmSync(folder, { recursive: true, force: true });
  }
}

/** Gives a path for a model in a temporary folder, and removes the folder afterwards. */
export async function withTemporaryModel<Result>(use: (path: string) => Promise<Result>): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'tensordump-'));
  try {
    return await use(join(folder, 'model.onnx'));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export class ModelFile {
  readonly size: number;
  /** Of the program's own file. Absent for a copy. */
  readonly version?: string;
  /** The bytes, or a descriptor. */
  #contents: Uint8Array | number | undefined;
  #checksum?: number;
  #locations?: readonly string[];

  static copyOf(bytes: Uint8Array): ModelFile {
    const fd = bytes.length > IN_MEMORY_BYTES ? unnamedFile((path) => writeFileSync(path, bytes)) : undefined;
    return new ModelFile(fd ?? new Uint8Array(bytes));
  }

  static open(path: string): ModelFile {
    const { size } = statSync(path);
    if (size <= IN_MEMORY_BYTES) return new ModelFile(readFileSync(path));
    const copy = size <= COPIED_BYTES ? unnamedFile((to) => copyFileSync(path, to)) : undefined;
    return copy === undefined ? ModelFile.inPlace(path) : new ModelFile(copy);
  }

  /** With no copy, whatever its size. */
  static inPlace(path: string): ModelFile {
    return new ModelFile(openSync(path, 'r'), path);
  }

  private constructor(
    contents: Uint8Array | number,
    private readonly original?: string,
  ) {
    this.#contents = contents;
    this.size = typeof contents === 'number' ? fstatSync(contents).size : contents.length;
    if (typeof contents !== 'number') return;
    if (original) this.version = versionOf(fstatSync(contents));
    abandoned.register(this, contents, this);
  }

  /** A copy of the bytes from `start` up to `end`. */
  read(start: number, end: number): Buffer {
    const contents = this.#contents;
    if (contents === undefined) throw new Error('its session was released');
    if (typeof contents !== 'number') return Buffer.from(contents.subarray(start, end));
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(end, this.size) - start));
    readFully(contents, bytes, start);
    if (this.version && versionOf(fstatSync(contents)) !== this.version)
      throw new Error(`${this.original} changed after it was loaded`);
    return bytes;
  }

  /** The file as a protobuf message, of which only the parts that are asked for are read. */
  message(): Message {
    return openMessage(this.size, (start, end) => this.read(start, end));
  }

  get isOrtFormat(): boolean {
    return this.read(4, 8).toString('latin1') === 'ORTM';
  }

  /** The files of weights that it refers to, by the names that it has for them. */
  get externalLocations(): readonly string[] {
    this.#locations ??= this.isOrtFormat ? [] : [...new Set(locationsIn(this.message()))];
    return this.#locations;
  }

  /** Its CRC-32C. */
  get checksum(): number {
    this.#checksum ??= this.checksumAfter(0);
    return this.#checksum;
  }

  /** The CRC-32C of what came before, given that alone, and then of this file. */
  checksumAfter(before: number): number {
    let sum = before;
    for (let start = 0; start < this.size; start += PIECE_BYTES) {
      const piece = this.read(start, start + PIECE_BYTES);
      sum = checksum(piece, sum);
      free([piece]);
    }
    return sum;
  }

  close(): void {
    if (typeof this.#contents === 'number') closeSync(this.#contents);
    abandoned.unregister(this);
    this.#contents = undefined;
  }
}
