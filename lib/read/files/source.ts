import { statSync } from 'node:fs';
import { type ErrorKind, TensorDumpError } from '../../errors.js';
import { swapBytes } from '../../native/kernels.js';
import { type DtypeInfo, extend, packedBytes, unpack } from '../../tensor/dtypes.js';
import { readFully } from '../descriptors.js';
import type { Extent } from '../dump.js';
import type { Workspace } from './workspace.js';

/** Bytes that can be read at any offset. A source of values is only asked for whole elements. */
export interface FileSource {
  readInto(target: Uint8Array, offset: number): void;
  /** Where the bytes lie, if they are in a file as they are. */
  extent?(offset: number, bytes: number): Extent | undefined;
  /** The same elements in an order that is cheaper to read. */
  readonly unordered?: FileSource;
}

/** A file, or a member of an archive. */
export interface Input extends FileSource {
  /** What messages call it. */
  readonly label: string;
  readonly size: number;
  readonly workspace: Workspace;
}

export function refusal(input: Pick<Input, 'label'>, kind: ErrorKind, problem: string): TensorDumpError {
  return new TensorDumpError(kind, `${input.label}: ${problem}`);
}

export function cutShort(input: Input, needed: number): TensorDumpError {
  const problem = `it should be ${needed} bytes or more but is ${input.size}, so it is cut short or damaged`;
  return refusal(input, 'DAMAGED', `${problem}. Save or copy it again.`);
}

/** Git and FTP change the bytes of a file that they take for text, and every later value then moves. */
export const CHANGED_LINE_ENDS = 'its line ends may have been converted. Copy it again as a binary file.';

export class FileInput implements Input {
  /** Its label is its path. */
  constructor(
    readonly workspace: Workspace,
    readonly label: string,
    readonly size = statSync(label).size,
  ) {}

  readInto(target: Uint8Array, offset: number): void {
    if (offset + target.length > this.size) throw cutShort(this, offset + target.length);
    if (readFully(this.workspace.descriptor(this.label), target, offset) < target.length)
      throw refusal(this, 'DAMAGED', 'it shrank while it was read. Try again once it is written.');
  }

  extent(offset: number, bytes: number): Extent {
    return { fd: this.workspace.descriptor(this.label), offset, bytes };
  }
}

/** A range of the input. Nothing is allocated for one that reaches past its end. */
export function bytesAt(input: Input, offset: number, length: number): Buffer {
  if (offset + length > input.size) throw cutShort(input, offset + length);
  const bytes = Buffer.allocUnsafe(length);
  input.readInto(bytes, offset);
  return bytes;
}

export const startsWith = (input: Input, magic: string, offset = 0): boolean =>
  bytesAt(input, offset, Math.min(magic.length, input.size - offset)).toString('latin1') === magic;

/** The source from `start` on. */
export const from = (source: FileSource, start: number): FileSource => ({
  readInto: (target, offset) => source.readInto(target, start + offset),
  extent: (offset, bytes) => source.extent?.(start + offset, bytes),
});

/** Bytes that can only be made from front to back. Reading backwards starts them again. */
export function sequential(input: Pick<Input, 'label' | 'workspace'>, chunks: () => Generator<Uint8Array>): FileSource {
  const start = () => {
    const rest = chunks();
    return { rest, chunk: new Uint8Array(0) as Uint8Array, chunkOffset: 0, close: () => void rest.return(undefined) };
  };
  return {
    readInto(target, offset) {
      const cursor = input.workspace.cursor(start);
      if (offset < cursor.chunkOffset) {
        cursor.close();
        Object.assign(cursor, start());
      }
      for (let done = 0; done < target.length; ) {
        const at = offset + done - cursor.chunkOffset;
        const part = cursor.chunk.subarray(at, at + target.length - done);
        target.set(part, done);
        done += part.length;
        if (part.length > 0) continue;
        const next = cursor.rest.next();
        if (next.done) throw refusal(input, 'DAMAGED', 'its values end too early. Save or copy it again.');
        cursor.chunkOffset += cursor.chunk.length;
        cursor.chunk = next.value;
      }
    },
  };
}

function converted(source: FileSource, convert: (bytes: Uint8Array) => void): FileSource {
  return {
    readInto(target, offset) {
      source.readInto(target, offset);
      convert(target);
    },
  };
}

/** Big-endian values, turned around. */
export function swapped(source: FileSource, dtype: DtypeInfo): FileSource {
  return dtype.bytes === 1 ? source : converted(source, (bytes) => swapBytes(dtype, bytes));
}

/** Values narrower than a byte that each have a byte, as ml_dtypes saves them. The spare bits are made zeros or the sign. */
export function extended(source: FileSource, dtype: DtypeInfo): FileSource {
  if (dtype.bits >= 8) return source;
  return converted(source, (bytes) => extend(dtype, bytes));
}

/** Values narrower than a byte that are packed together, given a byte each. */
export function unpacked(source: FileSource, dtype: DtypeInfo): FileSource {
  if (dtype.bits >= 8) return source;
  const perByte = 8 / dtype.bits;
  return {
    readInto(target, first) {
      const skipped = first % perByte;
      const packed = new Uint8Array(packedBytes(dtype, skipped + target.length));
      source.readInto(packed, (first - skipped) / perByte);
      target.set(unpack(dtype, packed, skipped + target.length).subarray(skipped));
    },
  };
}
