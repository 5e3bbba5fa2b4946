import { TensorDumpError, unexpected } from '../../errors.js';
import { AT, KIND, ROLES, STAT, STAT_FIELDS, TENSOR_FLAG } from '../../layout.js';
import { mergeStatistics } from '../../native/kernels.js';
import { DTYPES_BY_CODE, type Dtype, type DtypeInfo, extend, type TypedArray } from '../../tensor/dtypes.js';
import { decodeStats, type Stats } from '../../tensor/stats.js';
import { descriptorShare } from '../descriptors.js';
import type { DumpTensor, Extent, Role, StreamInfo } from '../dump.js';
import { type ByteSource, type Heads, LABEL } from './frames.js';
import { areSound, findPieces, type Piece, pieceOf, readValues } from './values.js';

const SHOWN = [
  'name',
  'step',
  'task',
  'model',
  'role',
  'dtype',
  'shape',
  'strides',
  'stored',
  'marked',
  'partial',
  'replayed',
  'rank',
  'stats',
] as const;

/** `extents` must not need more descriptors than stay open, and it promises those of 32 more tensors. */
const mostExtentFiles = (): number => (descriptorShare() > 32 ? descriptorShare() / 4 : 0);

/** The offsets of the Piece heads that follow a tensor's. */
function otherPieces(heads: Heads, tensor: number): number[] {
  const found: number[] = [];
  for (let at = heads.next(tensor); at < heads.bytes.length; at = heads.next(at)) {
    const kind = heads.bytes[at + AT.kind];
    if (kind === KIND.piece) found.push(at);
    else if (kind !== KIND.pad) break;
  }
  return found;
}

/** A view on a Tensor frame's head. Nothing is decoded until it is asked for, as a run may have millions. */
export class StoredTensor implements DumpTensor {
  readonly kind = 'tensor';
  readonly stream: StreamInfo;
  readonly #source: ByteSource;
  readonly #heads: Heads;
  readonly #at: number;
  readonly #flags: number;
  /** The statistics: within the head, or those of all pieces merged. */
  readonly #doubles: Float64Array;
  readonly #statsAt: number;
  #pieces: Piece[] | undefined;

  /** The heads of its other pieces follow the one at `at`. */
  constructor(
    { stream, source }: { stream: StreamInfo; source: ByteSource },
    heads: Heads,
    at: number,
    readonly series: number,
  ) {
    this.stream = stream;
    this.#source = source;
    this.#heads = heads;
    this.#at = at;
    this.#flags = heads.bytes[at + AT.flags];
    const others = otherPieces(heads, at);
    const statsOf = (head: number) => heads.doubles.subarray((head + AT.stats) >>> 3).slice(0, STAT_FIELDS);
    this.#doubles = others.length > 0 ? statsOf(at) : heads.doubles;
    this.#statsAt = others.length > 0 ? 0 : (at + AT.stats) >>> 3;
    for (const head of others) mergeStatistics(this.#doubles, statsOf(head));
  }

  /** How many tensors its stream recorded before it. */
  get sequence(): number {
    return this.#heads.u64(this.#at + AT.sequence);
  }

  get time(): number {
    return this.#heads.u64(this.#at + AT.time);
  }

  get name(): string {
    return this.#heads.string(this.#at + AT.tensorLabel, LABEL.name);
  }

  get step(): number {
    return this.#heads.u32(this.#at + AT.step);
  }

  get task(): string | null {
    return this.#heads.string(this.#at + AT.tensorLabel, LABEL.task) || null;
  }

  get taskId(): number {
    return this.#heads.u64(this.#at + AT.task);
  }

  get model(): string | null {
    return this.#heads.string(this.#at + AT.tensorLabel, LABEL.model) || null;
  }

  get role(): Role {
    return ROLES[this.#heads.bytes[this.#at + AT.role]];
  }

  get dtype(): Dtype {
    return this.#dtype.name;
  }

  get shape(): readonly number[] {
    return this.#axes(0);
  }

  get strides(): readonly number[] | null {
    return (this.#flags & TENSOR_FLAG.hasStrides) !== 0 ? this.#axes(this.#heads.bytes[this.#at + AT.ndim]) : null;
  }

  get size(): number {
    return this.#stat(STAT.count);
  }

  get byteLength(): number {
    return this.size * this.#dtype.bytes;
  }

  get stats(): Stats {
    return decodeStats(this.#doubles, this.#statsAt);
  }

  get stored(): boolean {
    return (this.#flags & (TENSOR_FLAG.hasValues | TENSOR_FLAG.shared)) !== 0;
  }

  get marked(): boolean {
    return (this.#flags & TENSOR_FLAG.marked) !== 0;
  }

  get partial(): boolean {
    return (this.#flags & TENSOR_FLAG.partial) !== 0;
  }

  get replayed(): boolean {
    return (this.#flags & TENSOR_FLAG.replayed) !== 0;
  }

  get rank(): number {
    return this.stream.rank;
  }

  get finite(): boolean {
    return this.#stat(STAT.nan) + this.#stat(STAT.posInf) + this.#stat(STAT.negInf) === 0;
  }

  get maxAbs(): number {
    return Math.max(Math.abs(this.#stat(STAT.min)), Math.abs(this.#stat(STAT.max)));
  }

  read(): TypedArray {
    const dtype = this.#dtype;
    this.#storedPieces();
    const buffer = new ArrayBuffer(this.byteLength);
    for (let done = 0; done < buffer.byteLength; done += 2 ** 30) {
      this.readInto(new Uint8Array(buffer, done, Math.min(2 ** 30, buffer.byteLength - done)), done);
    }
    return new dtype.array(buffer);
  }

  readInto(target: Uint8Array, byteOffset: number): void {
    const pieces = this.#storedPieces();
    if (!Number.isInteger(byteOffset) || byteOffset < 0 || byteOffset + target.length > this.byteLength) {
      throw unexpected('ARGUMENT', 'range to read', `one within ${this.byteLength} bytes`, [
        byteOffset,
        byteOffset + target.length,
      ]);
    }
    if (!readValues(this.#source, pieces, target, byteOffset)) throw this.#damaged();
    extend(this.#dtype, target);
  }

  extents(): readonly Extent[] | null {
    const pieces = this.#storedPieces();
    const extents: Extent[] = [];
    for (let i = 0, files = 0; i < pieces.length; i++) {
      const { position, bytes, checksum } = pieces[i];
      const place = this.#source.locate(position, bytes);
      if (!place || (place.fd !== extents.at(-1)?.fd && ++files > mostExtentFiles())) return null;
      extents.push({ fd: place.fd, offset: place.offset, bytes, checksum });
    }
    return extents;
  }

  /** Reads all its values, if it has any, and tells whether they are sound. */
  verify(): boolean {
    const pieces = this.stored ? this.#findPieces() : [];
    return pieces !== undefined && areSound(this.#source, pieces);
  }

  toJSON(): object {
    return Object.fromEntries(SHOWN.map((key) => [key, this[key]]));
  }

  [Symbol.for('nodejs.util.inspect.custom')](): object {
    return this.toJSON();
  }

  #stat(field: number): number {
    return this.#doubles[this.#statsAt + field];
  }

  #findPieces(): Piece[] | undefined {
    this.#pieces ??=
      (this.#flags & TENSOR_FLAG.shared) !== 0
        ? findPieces(this.#source, this.#heads.u64(this.#at + AT.source), this.byteLength)
        : [this.#at, ...otherPieces(this.#heads, this.#at)].map((at) => pieceOf(this.#heads, at));
    const bytes = this.#pieces?.reduce((total, piece) => total + piece.bytes, 0);
    return bytes === this.byteLength ? this.#pieces : undefined;
  }

  #storedPieces(): Piece[] {
    if (!this.stored) {
      const advice = 'Record it at level full, or mark it.';
      throw new TensorDumpError(
        'NOT_STORED',
        `only the statistics of ${JSON.stringify(this.name)} were kept. ${advice}`,
      );
    }
    if (this.#heads.bytes[this.#at + AT.codec] !== 0) throw this.#tooNew('codec');
    const pieces = this.#findPieces();
    if (!pieces) throw this.#damaged();
    return pieces;
  }

  #damaged(): TensorDumpError {
    const what = `the values of ${JSON.stringify(this.name)} in step ${this.step}`;
    return new TensorDumpError('DAMAGED', `${what} are damaged or gone. "tensordump check --verify" lists all damage.`);
  }

  #tooNew(what: string): TensorDumpError {
    return new TensorDumpError('FORMAT', `the ${what} of ${JSON.stringify(this.name)} needs a newer tensordump`);
  }

  get #dtype(): DtypeInfo {
    const dtype = DTYPES_BY_CODE[this.#heads.bytes[this.#at + AT.dtype]];
    if (!dtype) throw this.#tooNew('dtype');
    return dtype;
  }

  #axes(skipped: number): number[] {
    const heads = this.#heads;
    const first = (heads.labelEnd(this.#at + AT.tensorLabel) >>> 2) + 2 * skipped;
    const axes: number[] = [];
    for (let i = first, end = first + 2 * heads.bytes[this.#at + AT.ndim]; i < end; i += 2) {
      axes.push(heads.words[i] + (heads.words[i + 1] | 0) * 2 ** 32);
    }
    return axes;
  }
}
