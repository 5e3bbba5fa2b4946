// The heads of frames, as docs/format.md specifies them.
import { AT } from '../../layout.js';
import { storage } from '../../native/storage.js';

/** A label's strings, in their order. */
export const LABEL = { name: 0, task: 1, model: 2, text: 3 } as const;

export const MAX_HEAD_BYTES = 32 * 1024;

/** Where frames can be read, by their position in the stream. */
export interface ByteSource {
  /** Fills `target` as far as the stream is unbroken from `position`, and returns how far that is. */
  read(position: number, target: Uint8Array): number;
  /** Where the bytes lie, if they are all in one file. */
  locate(position: number, bytes: number): { fd: number; offset: number } | undefined;
}

const padded = (bytes: number): number => bytes + (-bytes & 7);

/** Heads that lie back to back. Each method takes `at`, the offset of one of them. */
export class Heads {
  static readonly NONE = new Heads(new Uint8Array(0));
  readonly bytes: Buffer;
  readonly halves: Uint16Array;
  readonly words: Uint32Array;
  readonly doubles: Float64Array;

  /** `bytes` must start at a multiple of 8 in its buffer. */
  constructor(bytes: Uint8Array) {
    this.bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.halves = new Uint16Array(bytes.buffer, bytes.byteOffset, bytes.length >>> 1);
    this.words = new Uint32Array(bytes.buffer, bytes.byteOffset, bytes.length >>> 2);
    this.doubles = new Float64Array(bytes.buffer, bytes.byteOffset, bytes.length >>> 3);
  }

  static join(parts: readonly Uint8Array[]): Heads {
    return new Heads(parts.length === 1 ? parts[0] : Buffer.concat(parts));
  }

  slice(from: number, to?: number): Heads {
    return new Heads(this.bytes.subarray(from, to));
  }

  copy(): Heads {
    return new Heads(new Uint8Array(this.bytes));
  }

  /** The offset of the following head. */
  next(at: number): number {
    return at + this.u32(at + AT.headBytes);
  }

  u32(at: number): number {
    return this.words[at >>> 2];
  }

  /** The product would make a boxed double even of a small number, in every object that keeps it. */
  u64(at: number): number {
    const low = this.words[at >>> 2];
    const high = this.words[(at >>> 2) + 1];
    return high === 0 ? low : low + high * 2 ** 32;
  }

  /** The length of the frame with its payload. */
  frameBytes(at: number): number {
    return this.u32(at + AT.headBytes) + padded(this.u32(at + AT.payloadBytes));
  }

  /** The offset after the label at `label`, with its strings and their padding. */
  labelEnd(label: number): number {
    const { halves } = this;
    const at = label >>> 1;
    return label + 8 + padded(halves[at] + halves[at + 1] + halves[at + 2] + halves[at + 3]);
  }

  /** One string of the label at `label`. */
  string(label: number, part: number): string {
    const { halves } = this;
    const length = halves[(label >>> 1) + part];
    if (length === 0) return '';
    let start = label + 8;
    for (let before = 0; before < part; before++) start += halves[(label >>> 1) + before];
    return this.bytes.toString('utf8', start, start + length);
  }

  /** Whether a whole head with a right checksum starts here. */
  isSound(at: number): boolean {
    return storage().isSound(this.bytes, at);
  }
}

/** Reads the head of the frame at a position. Undefined if there is no sound one. */
export function readHead(source: ByteSource, position: number): Heads | undefined {
  for (const length of [512, MAX_HEAD_BYTES]) {
    const buffer = new Uint8Array(length);
    const heads = new Heads(buffer.subarray(0, source.read(position, buffer)));
    if (heads.isSound(0) && heads.u64(AT.position) === position) return heads;
  }
  return undefined;
}
