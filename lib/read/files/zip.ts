import { crc32 } from 'node:zlib';
import { InflateRaw } from 'minizlib';
import { messageOf } from '../../errors.js';
import { bytesAt, type FileSource, type Input, refusal, sequential } from './source.js';
import type { Workspace } from './workspace.js';
import { damagedZip, findDirectory, readEntry, type ZipEntry } from './zip-directory.js';

/** The most members of an archive that is read or written. */
export const MAX_MEMBERS = 1_000_000;
/** An archive may expand to the larger of these. Real values hardly compress, but masks and zeros do. */
const MAX_EXPANDED_BYTES = 16 * 2 ** 30;
const MAX_EXPANSION = 100;
/** The most that deflate can achieve. It also bounds what one piece of input becomes in memory. */
const DEFLATE_RATIO = 1032;
const LARGEST_PIECE = 32 * 1024;

const STORED = 0;
const DEFLATED = 8;

/** The members of an archive, in order. None is inflated until it is read. */
export function* members(file: Input): Generator<[ZipMember, comment: string]> {
  const { offset: first, count } = findDirectory(file);
  if (count > MAX_MEMBERS)
    throw refusal(file, 'LIMIT', `it claims ${count} members, over the limit of ${MAX_MEMBERS}. Split it up.`);
  const limit = Math.max(MAX_EXPANDED_BYTES, MAX_EXPANSION * file.size);
  for (let i = 0, offset = first, compressed = 0, expanded = 0; i < count; i++) {
    const { entry, comment, next } = readEntry(file, offset);
    const { method, size, compressedSize } = entry;
    const member = new ZipMember(file, entry);
    offset = next;
    compressed += compressedSize;
    expanded += size;
    if (compressed > file.size || entry.start + compressedSize > file.size)
      throw damagedZip(file, 'its members overlap, or reach past its end');
    if (expanded > limit)
      throw refusal(file, 'LIMIT', `it would expand past the limit of ${limit} bytes. Save it uncompressed.`);
    if (entry.encrypted || (method !== STORED && method !== DEFLATED))
      throw refusal(
        member,
        'FORMAT',
        'it is encrypted, or compressed other than by deflate. Save it with numpy.savez.',
      );
    if (method === STORED ? size !== compressedSize : size > DEFLATE_RATIO * compressedSize)
      throw damagedZip(member, 'it claims a size that it cannot have');
    yield [member, comment];
  }
}

/**
 * One member's bytes. Its checksum is verified once reads have covered it from front to back. It has no `extent`, because
 * a kernel that read the file itself would skip that check.
 */
class ZipMember implements Input {
  readonly size: number;
  readonly workspace: Workspace;
  readonly #inflated: FileSource | undefined;
  #crc = 0;
  #covered = 0;

  constructor(
    private readonly file: Input,
    readonly entry: ZipEntry,
  ) {
    this.size = entry.size;
    this.workspace = file.workspace;
    if (entry.method === DEFLATED) this.#inflated = sequential(this, () => inflate(file, this));
  }

  get label(): string {
    return `${this.file.label}, member ${this.entry.name}`;
  }

  readInto(target: Uint8Array, offset: number): void {
    if (this.#inflated) this.#inflated.readInto(target, offset);
    else this.file.readInto(target, this.entry.start + offset);
    if (offset <= this.#covered && this.#covered < offset + target.length) {
      this.#crc = crc32(target.subarray(this.#covered - offset), this.#crc);
      this.#covered = offset + target.length;
    }
    if (this.#covered === this.size && this.#crc !== this.entry.crc) throw damagedZip(this, 'its checksum is wrong');
  }
}

/**
 * Inflaters are used again. Node lets go of a closed one, and of its buffer, only at the next turn of the event loop, and
 * all members of an archive are read in one turn.
 */
const idle: InflateRaw[] = [];

/** With minizlib, because Node's own zlib streams only asynchronously, and fflate's inflater takes four times as long. */
function* inflate(file: Input, member: ZipMember): Generator<Uint8Array> {
  const inflater = idle.pop() ?? new InflateRaw({ chunkSize: 2 * LARGEST_PIECE } as object);
  const chunks: Uint8Array[] = [];
  let failure: unknown;
  inflater.on('data', (chunk) => chunks.push(chunk));
  inflater.on('error', (error) => {
    failure = error;
  });
  const { start, compressedSize } = member.entry;
  try {
    // Pieces start small, since often only the header is wanted.
    for (let at = 0, piece = 512; at < compressedSize; at += piece, piece = Math.min(2 * piece, LARGEST_PIECE)) {
      inflater.write(bytesAt(file, start + at, Math.min(piece, compressedSize - at)));
      if (failure) throw damagedZip(member, messageOf(failure));
      yield* chunks.splice(0);
    }
  } finally {
    if (!failure) {
      inflater.removeAllListeners('data').removeAllListeners('error').reset();
      idle.push(inflater);
    }
  }
}
