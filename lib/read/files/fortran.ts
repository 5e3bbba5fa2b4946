import { randomUUID } from 'node:crypto';
import { closeSync, openSync, unlinkSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, TensorDumpError } from '../../errors.js';
import { gather } from '../../native/kernels.js';
import { type DtypeInfo, sizeOf } from '../../tensor/dtypes.js';
import { readFully } from '../descriptors.js';
import type { Source } from './source.js';
import type { Cursor, Workspace } from './workspace.js';

const SLAB_BYTES = 16 * 2 ** 20;

/**
 * Column-major values in row-major order.
 *
 * They are turned a slab at a time. The shape is split into leading axes, one axis of `rows` and trailing axes, and a
 * slab is some rows at one leading index: a stretch of the row-major order that fits in memory. In the source its
 * elements are spread from end to end, so fetching slab after slab would take quadratic time. Instead one pass over the
 * source deals them out to a temporary file, in which each slab is contiguous though still column-major.
 */
export function rowMajor(
  workspace: Workspace,
  source: Source,
  dtype: DtypeInfo,
  shape: readonly number[],
  slabBytes = SLAB_BYTES,
): Source {
  const axes = shape.filter((extent) => extent !== 1);
  if (axes.length < 2 || sizeOf(axes) === 0) return source;
  const start = () => new Slabs(source, dtype, axes, slabBytes / dtype.bytes);
  return { unordered: source, readInto: (target, offset) => workspace.cursor(start).readInto(target, offset) };
}

function columnMajorStrides(shape: readonly number[]): number[] {
  return shape.map((_, axis) => sizeOf(shape.slice(0, axis)));
}

class Slabs implements Cursor {
  readonly #leading: number[];
  readonly #rows: number;
  readonly #trailing: number[];
  readonly #rowSize: number;
  readonly #slabRows: number;
  readonly #slab: Uint8Array;
  /** The flat row-major index at which the slab in memory starts. */
  #loaded = -1;
  #dealt: number | undefined;

  constructor(
    private readonly source: Source,
    private readonly dtype: DtypeInfo,
    shape: number[],
    private readonly slabSize: number,
  ) {
    const split = shape.findIndex((_, axis) => sizeOf(shape.slice(axis + 1)) <= slabSize);
    this.#leading = shape.slice(0, split);
    this.#rows = shape[split];
    this.#trailing = shape.slice(split + 1);
    this.#rowSize = sizeOf(this.#trailing);
    this.#slabRows = Math.min(this.#rows, Math.floor(slabSize / this.#rowSize));
    this.#slab = new Uint8Array(this.#slabRows * this.#rowSize * dtype.bytes);
  }

  readInto(target: Uint8Array, offset: number): void {
    const { bytes } = this.dtype;
    for (let done = 0; done < target.length; ) {
      const index = (offset + done) / bytes;
      const row = Math.floor(index / this.#rowSize);
      const slabRow = row - ((row % this.#rows) % this.#slabRows);
      const shape = [Math.min(this.#slabRows, this.#rows - (slabRow % this.#rows)), ...this.#trailing];
      const start = slabRow * this.#rowSize;
      const slab = this.#load(start, sizeOf(shape));
      const part = target.subarray(done, done + slab.length - (index - start) * bytes);
      gather(this.dtype, slab, { shape, strides: columnMajorStrides(shape), offset: 0 }, part, index - start);
      done += part.length;
    }
  }

  close(): void {
    if (this.#dealt !== undefined) closeSync(this.#dealt);
    this.#dealt = undefined;
  }

  #load(start: number, size: number): Uint8Array {
    const slab = this.#slab.subarray(0, size * this.dtype.bytes);
    if (start === this.#loaded) return slab;
    this.#loaded = -1;
    if (this.#leading.length === 0 && this.#slabRows === this.#rows) this.source.readInto(slab, 0);
    else readFully(this.#dealt ?? this.#dealToFile(), slab, start * this.dtype.bytes);
    this.#loaded = start;
    return slab;
  }

  #dealToFile(): number {
    try {
      const path = join(tmpdir(), `tensordump-${randomUUID()}`);
      this.#dealt = openSync(path, 'wx+', 0o600);
      unlinkSync(path);
      this.#deal(this.#dealt);
      return this.#dealt;
    } catch (cause) {
      this.close();
      if (cause instanceof TensorDumpError) throw cause;
      const problem = `a large Fortran-ordered tensor needs its own size in temporary space (${messageOf(cause)})`;
      throw new TensorDumpError('LIMIT', `${problem}. Point TMPDIR at a disk with room.`, { cause });
    }
  }

  /** Seen as row-major, the source is [column, row, lead], where a column is an index into the trailing axes. */
  #deal(fd: number): void {
    const { bytes } = this.dtype;
    const leads = sizeOf(this.#leading);
    // A block is whole columns, or else some rows of one, so its share of a slab is contiguous there.
    const blockRows = Math.min(this.#rows, Math.max(1, Math.floor(this.slabSize / leads)));
    const blockColumns = Math.max(1, Math.floor(this.slabSize / (leads * this.#rows)));
    const block = new Uint8Array(blockColumns * blockRows * leads * bytes);
    for (let column = 0; column < this.#rowSize; column += blockColumns) {
      const columns = Math.min(blockColumns, this.#rowSize - column);
      for (let firstRow = 0; firstRow < this.#rows; firstRow += blockRows) {
        const rows = Math.min(blockRows, this.#rows - firstRow);
        const filled = block.subarray(0, columns * rows * leads * bytes);
        this.source.readInto(filled, (column * this.#rows + firstRow) * leads * bytes);
        for (let lead = 0; lead < leads; lead++) this.#dealBlock(fd, filled, { column, columns, firstRow, rows, lead });
      }
    }
  }

  #dealBlock(fd: number, block: Uint8Array, { column, columns, firstRow, rows, lead }: Share): void {
    const { bytes } = this.dtype;
    const leads = sizeOf(this.#leading);
    const rowsBefore = this.#rowMajorLead(lead) * this.#rows;
    for (let row = firstRow; row < firstRow + rows; ) {
      const slabRow = row - (row % this.#slabRows);
      const slabRows = Math.min(this.#slabRows, this.#rows - slabRow);
      const count = Math.min(slabRow + slabRows, firstRow + rows) - row;
      const part = this.#slab.subarray(0, columns * count * bytes);
      const layout = {
        shape: [columns, count],
        strides: [rows * leads, leads],
        offset: (row - firstRow) * leads + lead,
      };
      gather(this.dtype, block, layout, part);
      const position = ((rowsBefore + slabRow) * this.#rowSize + column * slabRows + row - slabRow) * bytes;
      for (let done = 0; done < part.length; ) done += writeSync(fd, part, done, part.length - done, position + done);
      row += count;
    }
  }

  #rowMajorLead(lead: number): number {
    const strides = columnMajorStrides(this.#leading);
    return this.#leading.reduce((flat, extent, axis) => flat * extent + (Math.floor(lead / strides[axis]) % extent), 0);
  }
}

/** The elements of a block that have one leading index. */
interface Share {
  column: number;
  columns: number;
  firstRow: number;
  rows: number;
  lead: number;
}
