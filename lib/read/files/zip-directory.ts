// The central directory of a zip archive, as PKWARE's APPNOTE.TXT lays it out. A dump is opened synchronously, and its
// members are read in pieces and in any order, whatever their size. No zip library does that: yauzl, zip.js and
// node-stream-zip open an archive only asynchronously, adm-zip and fflate need all of it in memory or in order, and
// Yarn's libzip reads only whole members.
import type { TensorDumpError } from '../../errors.js';
import { bytesAt, type Input, refusal } from './source.js';

/** The records that are read, each with the length of its fixed part. */
const RECORDS = {
  'local header': { signature: 'PK\x03\x04', bytes: 30 },
  'directory entry': { signature: 'PK\x01\x02', bytes: 46 },
  'zip64 end record': { signature: 'PK\x06\x06', bytes: 56 },
  'zip64 locator': { signature: 'PK\x06\x07', bytes: 20 },
  'end record': { signature: 'PK\x05\x06', bytes: 22 },
} as const;
const MAX_COMMENT_BYTES = 0xffff;
/** A size or an offset with this value has its real one in the entry's zip64 field. */
const SEE_ZIP64 = 0xffffffff;
const ZIP64_FIELD = 1;

export interface ZipEntry {
  readonly name: string;
  readonly method: number;
  readonly encrypted: boolean;
  readonly crc: number;
  readonly size: number;
  readonly compressedSize: number;
  /** Where its bytes lie in the archive. */
  readonly start: number;
}

export const damagedZip = (input: Pick<Input, 'label'>, cause: string): TensorDumpError =>
  refusal(input, 'DAMAGED', `it is not a sound zip archive (${cause}). Save it again with numpy.savez.`);

function recordAt(file: Input, kind: keyof typeof RECORDS, offset: number): Buffer {
  const record = bytesAt(file, offset, RECORDS[kind].bytes);
  if (record.toString('latin1', 0, 4) !== RECORDS[kind].signature) throw damagedZip(file, `a ${kind} is missing`);
  return record;
}

/** Where the directory starts, and how many entries it has. As in NumPy, what follows the end record is ignored. */
export function findDirectory(file: Input): { offset: number; count: number } {
  const { 'end record': end, 'zip64 locator': locator } = RECORDS;
  const length = Math.min(file.size, locator.bytes + end.bytes + MAX_COMMENT_BYTES);
  const tail = bytesAt(file, file.size - length, length);
  const at = length < end.bytes ? -1 : tail.lastIndexOf(end.signature, length - end.bytes, 'latin1');
  if (at < 0 || at + end.bytes + tail.readUInt16LE(at + 20) > length)
    throw damagedZip(file, 'its end record is missing, so it may be cut short');
  if (tail.toString('latin1', at - locator.bytes, at - locator.bytes + 4) !== locator.signature) {
    if (tail.readUInt16LE(at + 4) !== 0) throw damagedZip(file, 'it is one part of a split archive');
    return { offset: tail.readUInt32LE(at + 16), count: tail.readUInt16LE(at + 10) };
  }
  const end64 = recordAt(file, 'zip64 end record', Number(tail.readBigUInt64LE(at - locator.bytes + 8)));
  return { offset: Number(end64.readBigUInt64LE(48)), count: Number(end64.readBigUInt64LE(32)) };
}

/** Replaces those of the values that did not fit in 32 bits. The zip64 field holds just those, in the same order. */
function widened(file: Input, values: number[], extra: Buffer): number[] {
  let field = extra;
  while (field.length >= 4 && field.readUInt16LE(0) !== ZIP64_FIELD) field = field.subarray(4 + field.readUInt16LE(2));
  let next = 4;
  return values.map((value) => {
    if (value !== SEE_ZIP64) return value;
    if (next + 8 > field.length) throw damagedZip(file, 'a zip64 field is missing');
    next += 8;
    return Number(field.readBigUInt64LE(next - 8));
  });
}

/** The directory's entry at `offset`, with its comment and the offset of the next. */
export function readEntry(file: Input, offset: number): { entry: ZipEntry; comment: string; next: number } {
  const record = recordAt(file, 'directory entry', offset);
  const nameEnd = record.readUInt16LE(28);
  const extraEnd = nameEnd + record.readUInt16LE(30);
  const rest = bytesAt(file, offset + record.length, extraEnd + record.readUInt16LE(32));
  const narrow = [24, 20, 42].map((at) => record.readUInt32LE(at));
  const [size, compressedSize, headerOffset] = widened(file, narrow, rest.subarray(nameEnd, extraEnd));
  const header = recordAt(file, 'local header', headerOffset);
  const entry = {
    name: rest.toString('utf8', 0, nameEnd),
    method: record.readUInt16LE(10),
    encrypted: (record.readUInt16LE(8) & 1) === 1,
    crc: record.readUInt32LE(16),
    size,
    compressedSize,
    start: headerOffset + header.length + header.readUInt16LE(26) + header.readUInt16LE(28),
  };
  return { entry, comment: rest.toString('utf8', extraEnd), next: offset + record.length + rest.length };
}
