import { TensorDumpError, unexpected } from '../../errors.js';
import { AT, KIND, ROLES, STAT, STAT_FIELDS, TENSOR_FLAG } from '../../layout.js';
import { mergeStatistics } from '../../native/kernels.js';
import { DTYPES_BY_CODE, type Dtype, type DtypeInfo, extend, type TypedArray } from '../../tensor/dtypes.js';
import { decodeStats, type Stats } from '../../tensor/stats.js';
import { descriptorShare } from '../descriptors.js';
import type { DumpTensor, Extent, Role, StreamInfo } from '../dump.js';
import { type ByteSource, type Heads, LABEL } from './frames.js';
import { areSound, findPieces, type Piece, pieceOf, readValues } from './values.js';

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

const firstOf = (head: number): number => (head + AT.stats) >>> 3;

/** The statistics in a tensor's head, merged with those of its other pieces. */
function statisticsOf(heads: Heads, at: number): { doubles: Float64Array; first: number } {
  const others = otherPieces(heads, at);
  if (others.length === 0) return { doubles: heads.doubles, first: firstOf(at) };
  const [total, ...rest] = [at, ...others].map((head) =>
    heads.doubles.slice(firstOf(head), firstOf(head) + STAT_FIELDS),
  );
  for (const next of rest) mergeStatistics(total, next);
  return { doubles: total, first: 0 };
}

/** A view on a Tensor frame's head. Strings, lists and values are decoded when they are asked for. */
export class StoredTensor implements DumpTensor {
  readonly kind = 'tensor';
  readonly stream: StreamInfo;
  readonly rank: number;
  readonly sequence: number;
  readonly time: number;
  readonly step: number;
  readonly taskId: number;
  readonly role: Role;
  readonly stored: boolean;
  readonly marked: boolean;
  readonly partial: boolean;
  readonly replayed: boolean;
  readonly size: number;
  readonly finite: boolean;
  readonly maxAbs: number;
  readonly #source: ByteSource;
  readonly #heads: Heads;
  readonly #at: number;
  readonly #statistics: ReturnType<typeof statisticsOf>;
  #pieces: Piece[] | undefined;

  constructor(
    { stream, source }: { stream: StreamInfo; source: ByteSource },
    heads: Heads,
    at: number,
    readonly series: number,
  ) {
    this.#source = source;
    this.#heads = heads;
    this.#at = at;
    this.#statistics = statisticsOf(heads, at);
    this.stream = stream;
    this.rank = stream.rank;
    this.sequence = heads.u64(at + AT.sequence);
    this.time = heads.u64(at + AT.time);
    this.step = heads.u32(at + AT.step);
    this.taskId = heads.u64(at + AT.task);
    this.role = ROLES[heads.bytes[at + AT.role]];
    this.stored = this.#has(TENSOR_FLAG.hasValues | TENSOR_FLAG.shared);
    this.marked = this.#has(TENSOR_FLAG.marked);
    this.partial = this.#has(TENSOR_FLAG.partial);
    this.replayed = this.#has(TENSOR_FLAG.replayed);
    const { doubles, first } = this.#statistics;
    this.size = doubles[first + STAT.count];
    this.finite = doubles[first + STAT.nan] + doubles[first + STAT.posInf] + doubles[first + STAT.negInf] === 0;
    this.maxAbs = Math.max(Math.abs(doubles[first + STAT.min]), Math.abs(doubles[first + STAT.max]));
  }

  get name(): string {
    return this.#heads.string(this.#at + AT.tensorLabel, LABEL.name);
  }

  get task(): string | null {
    return this.#heads.string(this.#at + AT.tensorLabel, LABEL.task) || null;
  }

  get label(): string | null {
    return this.#heads.string(this.#at + AT.tensorLabel, LABEL.text) || null;
  }

  get model(): string | null {
    return this.#heads.string(this.#at + AT.tensorLabel, LABEL.model) || null;
  }

  get dtype(): Dtype {
    return this.#dtype.name;
  }

  get shape(): readonly number[] {
    return this.#axes(0);
  }

  get strides(): readonly number[] | null {
    return this.#has(TENSOR_FLAG.hasStrides) ? this.#axes(this.#heads.bytes[this.#at + AT.ndim]) : null;
  }

  get byteLength(): number {
    return this.size * this.#dtype.bytes;
  }

  get stats(): Stats {
    return decodeStats(this.#statistics.doubles, this.#statistics.first);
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
    const end = byteOffset + target.length;
    if (!Number.isInteger(byteOffset) || byteOffset < 0 || end > this.byteLength)
      throw unexpected('ARGUMENT', 'range to read', `one within ${this.byteLength} bytes`, [byteOffset, end]);
    if (!readValues(this.#source, pieces, target, byteOffset)) throw this.#damaged();
    extend(this.#dtype, target);
  }

  extents(): readonly Extent[] | null {
    const pieces = this.#storedPieces();
    const extents = new Array<Extent>(pieces.length);
    for (let i = 0, files = 0; i < pieces.length; i++) {
      const { position, bytes, checksum } = pieces[i];
      const found = this.#source.locate(position, bytes);
      if (!found || (found.fd !== extents[i - 1]?.fd && ++files > mostExtentFiles())) return null;
      extents[i] = { fd: found.fd, offset: found.offset, bytes, checksum };
    }
    return extents;
  }

  /** Reads all its values, if it has any, and tells whether they are sound. */
  verify(): boolean {
    const pieces = this.stored ? this.#findPieces() : [];
    return pieces !== undefined && areSound(this.#source, pieces);
  }

  toJSON(): object {
    const { name, step, task, model, role, dtype, shape, strides, stored, marked, partial, replayed, rank, stats } =
      this;
    return { name, step, task, model, role, dtype, shape, strides, stored, marked, partial, replayed, rank, stats };
  }

  [Symbol.for('nodejs.util.inspect.custom')](): object {
    return this.toJSON();
  }

  #has(flags: number): boolean {
    return (this.#heads.bytes[this.#at + AT.flags] & flags) !== 0;
  }

  #findPieces(): Piece[] | undefined {
    const isShared = this.#has(TENSOR_FLAG.shared);
    const pieces =
      this.#pieces ??
      (isShared
        ? findPieces(this.#source, this.#heads.u64(this.#at + AT.source), this.byteLength)
        : [this.#at, ...otherPieces(this.#heads, this.#at)].map((at) => pieceOf(this.#heads, at)));
    // A single piece is quickly found again. If each tensor kept its own, V8 would take them all for long-lived.
    if (isShared || pieces?.length !== 1) this.#pieces = pieces;
    const bytes = pieces?.reduce((total, piece) => total + piece.bytes, 0);
    return bytes === this.byteLength ? pieces : undefined;
  }

  #storedPieces(): Piece[] {
    if (!this.stored) {
      const problem = `only the statistics of ${JSON.stringify(this.name)} were kept`;
      throw new TensorDumpError('NOT_STORED', `${problem}. Record it at level full, or mark it.`);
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
    const axes = new Array<number>(heads.bytes[this.#at + AT.ndim]);
    for (let axis = 0, i = first; axis < axes.length; axis++, i += 2) {
      axes[axis] = heads.words[i] + (heads.words[i + 1] | 0) * 2 ** 32;
    }
    return axes;
  }
}
