import { TensorDumpError, unexpected } from '../../errors.js';
import { MAX_NDIM, STAT_FIELDS } from '../../layout.js';
import { mergeStatistics, statistics } from '../../native/kernels.js';
import { storage } from '../../native/storage.js';
import { DTYPES, type Dtype, sizeOf, type TypedArray } from '../../tensor/dtypes.js';
import { decodeStats, type Stats } from '../../tensor/stats.js';
import type { DumpTensor, Extent, Role } from '../dump.js';
import { isCount, type Provenance } from './provenance.js';
import { type FileSource, type Input, refusal } from './source.js';

/** A tensor as a format's reader finds it. */
export interface TensorHeader {
  /** Absent if the file does not name it. */
  readonly name?: string;
  readonly dtype: Dtype;
  readonly shape: readonly number[];
  readonly provenance?: Provenance;
  /** Gives its values: row-major and little-endian, one element a byte if they are narrower. */
  open(): FileSource;
}

export interface ReadOptions {
  /** What opaque bytes are. */
  dtype?: Dtype;
  /** What the folder's manifest says of the file. */
  provenance?: Provenance;
}

/** The shape that a file claims, if it is one. */
export function checkedShape(input: Pick<Input, 'label'>, shape: unknown): number[] {
  if (Array.isArray(shape) && shape.length > MAX_NDIM)
    throw refusal(input, 'LIMIT', `it has more axes than the limit of ${MAX_NDIM}. Reshape it before it is saved.`);
  if (Array.isArray(shape) && shape.every(isCount) && isCount(sizeOf(shape))) return shape;
  throw unexpected('FORMAT', input.label, 'a shape of whole numbers with under 2^53 elements', shape);
}

/** Small enough to be still in the processor's cache when the kernel reads it. */
const SCAN_BYTES = 512 * 1024;
const scanBuffer = new Uint8Array(SCAN_BYTES);

export class FileTensor implements DumpTensor {
  readonly kind = 'tensor';
  readonly step: number | null;
  readonly task: string | null;
  readonly taskId = 0;
  readonly model: string | null;
  readonly label: string | null;
  readonly role: Role;
  readonly dtype: Dtype;
  readonly shape: readonly number[];
  readonly strides = null;
  readonly size: number;
  readonly byteLength: number;
  readonly stored = true;
  readonly marked = false;
  readonly partial = false;
  readonly replayed: boolean;
  readonly sequence = 0;
  readonly time = 0;
  readonly stream = null;
  readonly rank: number;
  readonly origin: number;
  readonly series: number;
  readonly #open: () => FileSource;
  #opened: FileSource | undefined;
  #stats: Stats | undefined;

  /** `series` has the numbers that its dump has given to series so far. */
  constructor(
    { dtype, shape, provenance, open }: TensorHeader,
    readonly name: string,
    series: Map<string, number>,
  ) {
    this.step = provenance?.step ?? null;
    this.task = provenance?.task ?? null;
    this.model = provenance?.model ?? null;
    this.label = provenance?.label ?? null;
    this.role = provenance?.role ?? 'value';
    this.rank = provenance?.rank ?? 0;
    this.origin = provenance?.origin ?? 0;
    this.replayed = provenance?.replayed === true;
    this.dtype = dtype;
    this.shape = shape;
    this.size = sizeOf(shape);
    this.byteLength = this.size * DTYPES[dtype].bytes;
    this.#open = open;
    const key = `${this.rank}\0${this.model}\0${this.task}\0${name}`;
    this.series = series.get(key) ?? series.set(key, series.size).size - 1;
  }

  get #values(): FileSource {
    this.#opened ??= this.#open();
    return this.#opened;
  }

  get stats(): Stats {
    if (this.#stats) return this.#stats;
    // The source is not kept, since `check` holds every tensor of a file and needs no more of most than this.
    const values = this.#opened ?? this.#open();
    const stats = this.#scan(values.unordered ?? values);
    // Only the places of the first NaN and the first infinity depend on the order.
    this.#stats = values.unordered && (stats.firstNaN ?? stats.firstInf) !== null ? this.#scan(values) : stats;
    return this.#stats;
  }

  get finite(): boolean {
    return (this.stats.firstNaN ?? this.stats.firstInf) === null;
  }

  get maxAbs(): number {
    return Math.max(Math.abs(this.stats.min ?? 0), Math.abs(this.stats.max ?? 0));
  }

  read(): TypedArray {
    let bytes: Uint8Array;
    try {
      bytes = new Uint8Array(this.byteLength);
    } catch (cause) {
      const problem = `its ${this.byteLength} bytes do not fit in one array. Read them in pieces with readInto().`;
      throw new TensorDumpError('LIMIT', `${this.name}: ${problem}`, { cause });
    }
    this.readInto(bytes, 0);
    return new DTYPES[this.dtype].array(bytes.buffer);
  }

  readInto(target: Uint8Array, byteOffset: number): void {
    const end = byteOffset + target.length;
    if (!isCount(byteOffset) || end > this.byteLength)
      throw unexpected('ARGUMENT', this.name, `a range within its ${this.byteLength} bytes`, [byteOffset, end]);
    const { bytes } = DTYPES[this.dtype];
    const before = byteOffset % bytes;
    if (before === 0 && end % bytes === 0) {
      this.#values.readInto(target, byteOffset);
      return;
    }
    const whole = new Uint8Array(Math.ceil((before + target.length) / bytes) * bytes);
    this.#values.readInto(whole, byteOffset - before);
    target.set(whole.subarray(before, before + target.length));
  }

  extents(): readonly Extent[] | null {
    const extent = this.#values.extent?.(0, this.byteLength);
    return extent ? [extent] : null;
  }

  #scan(values: FileSource): Stats {
    const dtype = DTYPES[this.dtype];
    const extent = values.extent?.(0, this.byteLength);
    const found = new Float64Array(STAT_FIELDS);
    // If that fails, so does the reading below, which tells why.
    if (extent && storage().statisticsOfFile(dtype.code, extent.fd, extent.offset, extent.bytes, found)) {
      return decodeStats(found);
    }
    let total: Float64Array | undefined;
    for (let offset = 0; !total || offset < this.byteLength; offset += SCAN_BYTES) {
      const piece = scanBuffer.subarray(0, this.byteLength - offset);
      values.readInto(piece, offset);
      const next = statistics(dtype, piece);
      if (total) mergeStatistics(total, next);
      else total = next;
    }
    return decodeStats(total);
  }
}
