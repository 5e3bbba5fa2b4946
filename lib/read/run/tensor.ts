import { TensorDumpError, unexpected } from '../../errors.js';
import { AT, ROLES, STAT, STAT_FIELDS, TENSOR_FLAG } from '../../layout.js';
import { mergeStatistics } from '../../native/kernels.js';
import { storage } from '../../native/storage.js';
import { DTYPES_BY_CODE, type Dtype, type DtypeInfo, extend, type TypedArray } from '../../tensor/dtypes.js';
import { decodeStats, type Stats } from '../../tensor/stats.js';
import { descriptorShare } from '../descriptors.js';
import type { DumpTensor, Extent, Role, StreamInfo } from '../dump.js';
import { type Heads, LABEL } from './frames.js';
import type { ByteSource } from './stream-bytes.js';
import { areSound, findPieces, type Piece, pieceOf, readValues } from './values.js';

/** What the tensors of one stream have in common. */
export interface Home {
  readonly stream: StreamInfo;
  /** Tells the stream from the run's others. */
  readonly ordinal: number;
  readonly source: ByteSource;
}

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

/** A view on a Tensor frame's head. Nothing is decoded until it is asked for, as a run may have millions. */
export class StoredTensor implements DumpTensor {
  readonly kind = 'tensor';
  readonly #home: Home;
  readonly #heads: Heads;
  readonly #at: number;
  readonly #flags: number;
  /** As its shape has it. */
  readonly #elements: number;
  #doubles: Float64Array;
  #statsAt: number;
  #pieces: Piece[] | undefined;
  #name: string | undefined;
  #shape: number[] | undefined;

  constructor(home: Home, heads: Heads, at: number) {
    this.#home = home;
    this.#heads = heads;
    this.#at = at;
    this.#doubles = heads.doubles;
    this.#statsAt = (at + AT.stats) >>> 3;
    this.#flags = heads.bytes[at + AT.flags];
    let elements = 1;
    for (let axis = heads.bytes[at + AT.ndim], from = heads.labelEnd(at + AT.tensorLabel); axis-- > 0; ) {
      elements *= heads.u64(from + 8 * axis);
    }
    // An extent of 0 after a product that overflowed gives NaN.
    this.#elements = elements || 0;
  }

  /** Whether all its pieces have been seen. */
  get isWhole(): boolean {
    return this.#doubles[this.#statsAt + STAT.count] >= this.#elements;
  }

  addPiece(heads: Heads, at: number): void {
    if (!this.#pieces) {
      this.#pieces = [pieceOf(this.#heads, this.#at)];
      this.#doubles = this.#doubles.slice(this.#statsAt, this.#statsAt + STAT_FIELDS);
      this.#statsAt = 0;
    }
    this.#pieces.push(pieceOf(heads, at));
    const statsAt = (at + AT.stats) >>> 3;
    mergeStatistics(this.#doubles, heads.doubles.subarray(statsAt, statsAt + STAT_FIELDS));
  }

  /** How many tensors its stream recorded before it. */
  get sequence(): number {
    return this.#heads.u64(this.#at + AT.sequence);
  }

  get time(): number {
    return this.#heads.u64(this.#at + AT.time);
  }

  get name(): string {
    this.#name ??= this.#heads.string(this.#at + AT.tensorLabel, LABEL.name);
    return this.#name;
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
    this.#shape ??= this.#axes(0);
    return this.#shape;
  }

  get strides(): readonly number[] | null {
    return (this.#flags & TENSOR_FLAG.hasStrides) !== 0 ? this.#axes(this.#heads.bytes[this.#at + AT.ndim]) : null;
  }

  get size(): number {
    return this.#doubles[this.#statsAt + STAT.count];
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

  get stream(): StreamInfo {
    return this.#home.stream;
  }

  get rank(): number {
    return this.#home.stream.rank;
  }

  get finite(): boolean {
    return (
      this.#doubles[this.#statsAt + STAT.nan] +
        this.#doubles[this.#statsAt + STAT.posInf] +
        this.#doubles[this.#statsAt + STAT.negInf] ===
      0
    );
  }

  get maxAbs(): number {
    return Math.max(
      Math.abs(this.#doubles[this.#statsAt + STAT.min]),
      Math.abs(this.#doubles[this.#statsAt + STAT.max]),
    );
  }

  get series(): number {
    return storage().seriesOf(this.#heads.bytes, this.#at, this.#home.ordinal);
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
    if (!readValues(this.#home.source, pieces, target, byteOffset)) throw this.#damaged();
    extend(this.#dtype, target);
  }

  extents(): readonly Extent[] | null {
    const pieces = this.#storedPieces();
    const extents: Extent[] = [];
    for (let i = 0, files = 0; i < pieces.length; i++) {
      const { position, bytes, checksum } = pieces[i];
      const place = this.#home.source.locate(position, bytes);
      if (!place || (place.fd !== extents.at(-1)?.fd && ++files > mostExtentFiles())) return null;
      extents.push({ fd: place.fd, offset: place.offset, bytes, checksum });
    }
    return extents;
  }

  /** Reads all its values, if it has any, and tells whether they are sound. */
  verify(): boolean {
    const pieces = this.stored ? this.#findPieces() : [];
    return pieces !== undefined && areSound(this.#home.source, pieces);
  }

  toJSON(): object {
    return Object.fromEntries(SHOWN.map((key) => [key, this[key]]));
  }

  [Symbol.for('nodejs.util.inspect.custom')](): object {
    return this.toJSON();
  }

  #findPieces(): Piece[] | undefined {
    this.#pieces ??=
      (this.#flags & TENSOR_FLAG.shared) !== 0
        ? findPieces(this.#home.source, this.#heads.u64(this.#at + AT.source), this.byteLength)
        : [pieceOf(this.#heads, this.#at)];
    const pieces = this.#pieces;
    let bytes = 0;
    for (let i = 0; pieces && i < pieces.length; i++) bytes += pieces[i].bytes;
    return bytes === this.#elements * this.#dtype.bytes ? pieces : undefined;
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
