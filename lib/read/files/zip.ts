import { crc32 } from 'node:zlib';
import type { InflateRaw } from 'minizlib';
import { type Entry, fromRandomAccessReader, RandomAccessReader, type ZipFile } from 'yauzl';
import { messageOf, TensorDumpError } from '../../errors.js';
import { bytesAt, from, type Input, refusal, type Source, sequential } from './source.js';
import type { Workspace } from './workspace.js';
import { MAX_MEMBERS } from './zip-limit.js';

/** An archive may expand to the larger of these. Real values hardly compress, but masks and zeros do. */
const MAX_EXPANDED_BYTES = 16 * 2 ** 30;
const MAX_EXPANSION = 100;
/** The most that deflate can achieve. It also bounds what one piece of input becomes in memory. */
const DEFLATE_RATIO = 1032;
const LARGEST_PIECE = 32 * 1024;

const STORED = 0;
const DEFLATED = 8;

/** yauzl takes callbacks, and calls them before it returns if its reader does the same. */
class SynchronousReader extends RandomAccessReader {
  constructor(private readonly file: Input) {
    super();
  }

  override read(buffer: Buffer, offset: number, length: number, position: number, done: (error: null) => void): void {
    this.file.readInto(buffer.subarray(offset, offset + length), position);
    done(null);
  }
}

function damaged(input: Pick<Input, 'label'>, cause: unknown): TensorDumpError {
  if (cause instanceof TensorDumpError) return cause;
  const problem = `it is not a sound zip archive (${messageOf(cause)}). Save it again with numpy.savez.`;
  return refusal(input, 'DAMAGED', problem);
}

function now<Value>(file: Input, call: (done: (error: Error | null, value?: Value) => void) => void): Value {
  let outcome: [error: unknown, value?: Value] = ['a record is empty'];
  try {
    call((...given) => {
      outcome = given;
    });
  } catch (error) {
    outcome = [error];
  }
  if (outcome[0]) throw damaged(file, outcome[0]);
  return outcome[1] as Value;
}

/** The members of an archive, in order. None is inflated until it is read. */
export function* members(file: Input): Generator<[Member, comment: string]> {
  // yauzl's decoding would refuse names such as "../x", which here are only keys.
  const options = { lazyEntries: true, autoClose: false, decodeStrings: false };
  const zip = now<ZipFile>(file, (done) =>
    fromRandomAccessReader(new SynchronousReader(file), file.size, options, done),
  );
  if (zip.entryCount > MAX_MEMBERS)
    throw refusal(file, 'LIMIT', `it claims ${zip.entryCount} members, over the limit of ${MAX_MEMBERS}. Split it up.`);
  const limit = Math.max(MAX_EXPANDED_BYTES, MAX_EXPANSION * file.size);
  let compressed = 0;
  let expanded = 0;
  for (let i = 0; i < zip.entryCount; i++) {
    const entry = now<Entry>(file, (done) => {
      zip.removeAllListeners().on('error', done);
      zip.on('entry', (next) => done(null, next)).readEntry();
    });
    compressed += entry.compressedSize;
    expanded += entry.uncompressedSize;
    if (compressed > file.size) throw damaged(file, 'its members overlap, or reach past its end');
    if (expanded > limit)
      throw refusal(file, 'LIMIT', `it would expand past the limit of ${limit} bytes. Save it uncompressed.`);
    const header = now<{ fileDataStart: number }>(file, (done) =>
      zip.readLocalFileHeader(entry, { minimal: true }, done),
    );
    yield [memberOf(file, entry, header.fileDataStart), entry.fileCommentRaw.toString()];
  }
}

function memberOf(file: Input, entry: Entry, start: number): Member {
  const { compressionMethod: method, compressedSize, uncompressedSize: size, crc32: crc } = entry;
  const name = entry.fileNameRaw.toString();
  const member = new Member(file, { name, size, crc, deflated: method === DEFLATED, start, compressedSize });
  if (entry.isEncrypted() || (method !== STORED && method !== DEFLATED))
    throw refusal(member, 'FORMAT', 'it is encrypted, or compressed other than by deflate. Save it with numpy.savez.');
  if (size > DEFLATE_RATIO * compressedSize) throw damaged(member, 'it claims more bytes than it can hold');
  return member;
}

export interface MemberPlace {
  readonly name: string;
  readonly size: number;
  readonly crc: number;
  readonly deflated: boolean;
  /** Where its bytes lie in the archive. */
  readonly start: number;
  readonly compressedSize: number;
}

/** Its checksum is verified once reads have covered it from front to back. It gives no extent, which would evade that. */
export class Member implements Input {
  readonly size: number;
  readonly #content: Source;
  #crc = 0;
  #covered = 0;

  constructor(
    private readonly file: Input,
    readonly place: MemberPlace,
  ) {
    this.size = place.size;
    this.#content = place.deflated ? sequential(this, () => inflate(file, this)) : from(file, place.start);
  }

  get label(): string {
    return `${this.file.label}, member ${this.place.name}`;
  }

  get workspace(): Workspace {
    return this.file.workspace;
  }

  readInto(target: Uint8Array, offset: number): void {
    this.#content.readInto(target, offset);
    if (offset <= this.#covered && this.#covered < offset + target.length) {
      this.#crc = crc32(target.subarray(this.#covered - offset), this.#crc);
      this.#covered = offset + target.length;
    }
    if (this.#covered === this.size && this.#crc !== this.place.crc) throw damaged(this, 'its checksum is wrong');
  }
}

/**
 * Inflaters are used again. Node lets go of a closed one, and of its buffer, only at the next turn of the event loop, and
 * all members of an archive are read in one turn.
 */
const idle: InflateRaw[] = [];

function* inflate(file: Input, member: Member): Generator<Uint8Array> {
  // Node's own zlib streams only asynchronously.
  const { InflateRaw }: typeof import('minizlib') = require('minizlib');
  const inflater = idle.pop() ?? new InflateRaw({ chunkSize: 2 * LARGEST_PIECE } as object);
  const chunks: Uint8Array[] = [];
  let failure: unknown;
  inflater.on('data', (chunk) => chunks.push(chunk));
  inflater.on('error', (error) => {
    failure = error;
  });
  const { start, compressedSize } = member.place;
  try {
    // Pieces start small, since often only the header is wanted.
    for (let at = 0, piece = 512; at < compressedSize; at += piece, piece = Math.min(2 * piece, LARGEST_PIECE)) {
      inflater.write(bytesAt(file, start + at, Math.min(piece, compressedSize - at)));
      if (failure) throw damaged(member, failure);
      yield* chunks.splice(0);
    }
  } finally {
    if (!failure) {
      inflater.removeAllListeners('data').removeAllListeners('error').reset();
      idle.push(inflater);
    }
  }
}
