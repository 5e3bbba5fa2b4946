// Column-major values in row-major order, a slab at a time.
//
// A slab is a part of the row-major order that fits in memory. In the source its elements are spread from end to end, so
// fetching slab after slab would take quadratic time. Instead one pass over the source deals them out to a temporary
// file, in which each slab is contiguous though still column-major.
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, unlinkSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, TensorDumpError } from '../../errors.js';
import { positionOf } from '../../format.js';
import { gather } from '../../native/kernels.js';
import { lastAtMost } from '../../sorted.js';
import { type DtypeInfo, sizeOf } from '../../tensor/dtypes.js';
import { readFully } from '../descriptors.js';
import type { FileSource } from './source.js';
import type { Workspace } from './workspace.js';

const SLAB_BYTES = 16 * 2 ** 20;

/** A box of a tensor whose elements follow one another in row-major order, from the flat index `first` on. */
interface Slab {
  readonly first: number;
  readonly corner: readonly number[];
  readonly shape: readonly number[];
}

/** Cuts a shape into slabs of at most `most` elements. The first is the largest. */
function slabsOf(whole: readonly number[], most: number): Slab[] {
  const slabs: Slab[] = [];
  for (let first = 0; first < sizeOf(whole); ) {
    const corner = positionOf(first, whole);
    const fitting = (axis: number) => Math.max(1, Math.floor(most / sizeOf(whole.slice(axis + 1))));
    const shape = whole.map((extent, axis) => Math.min(extent - corner[axis], fitting(axis)));
    slabs.push({ first, corner, shape });
    first += sizeOf(shape);
  }
  return slabs;
}

const columnMajorStrides = (shape: readonly number[]): number[] => shape.map((_, axis) => sizeOf(shape.slice(0, axis)));

/**
 * Reads the source in blocks, which are the slabs of its reversed shape, and appends to each slab its part of each.
 * `part` has room for a slab.
 */
function deal(fd: number, source: FileSource, dtype: DtypeInfo, whole: number[], most: number, part: Uint8Array): void {
  const slabs = slabsOf(whole, most).map((slab) => ({ ...slab, position: slab.first * dtype.bytes }));
  const values = new Uint8Array(most * dtype.bytes);
  for (const block of slabsOf(whole.toReversed(), most)) {
    const [corner, shape] = [block.corner.toReversed(), block.shape.toReversed()];
    const strides = columnMajorStrides(shape);
    source.readInto(values.subarray(0, sizeOf(shape) * dtype.bytes), block.first * dtype.bytes);
    for (const slab of slabs) {
      const endOf = (axis: number) => Math.min(corner[axis] + shape[axis], slab.corner[axis] + slab.shape[axis]);
      if (corner.some((index, axis) => Math.max(index, slab.corner[axis]) >= endOf(axis))) continue;
      const from = corner.map((index, axis) => Math.max(index, slab.corner[axis]));
      const shared = from.map((index, axis) => endOf(axis) - index);
      const bytes = sizeOf(shared) * dtype.bytes;
      const offset = from.reduce((sum, index, axis) => sum + (index - corner[axis]) * strides[axis], 0);
      const layout = { shape: shared.toReversed(), strides: strides.toReversed(), offset };
      gather(dtype, values, layout, part.subarray(0, bytes));
      for (let done = 0; done < bytes; ) done += writeSync(fd, part, done, bytes - done, slab.position + done);
      slab.position += bytes;
    }
  }
}

/** The descriptor of a file with no name, which `fill` has written. */
function temporaryFile(fill: (fd: number) => void): number {
  const path = join(tmpdir(), `tensordump-${randomUUID()}`);
  let fd: number | undefined;
  try {
    fd = openSync(path, 'wx+', 0o600);
    unlinkSync(path);
    fill(fd);
    return fd;
  } catch (cause) {
    if (fd !== undefined) closeSync(fd);
    if (cause instanceof TensorDumpError) throw cause;
    const problem = `a large Fortran-ordered tensor needs its own size in temporary space (${messageOf(cause)})`;
    throw new TensorDumpError('LIMIT', `${problem}. Point TMPDIR at a disk with room.`, { cause });
  }
}

function openSlabs(source: FileSource, dtype: DtypeInfo, whole: number[], most: number) {
  const slabs = slabsOf(whole, most);
  const values = new Uint8Array(sizeOf(slabs[0].shape) * dtype.bytes);
  const dealt = slabs.length > 1 ? temporaryFile((fd) => deal(fd, source, dtype, whole, most, values)) : undefined;
  let loaded: Slab | undefined;
  function readInto(target: Uint8Array, offset: number): void {
    for (let done = 0; done < target.length; ) {
      const index = (offset + done) / dtype.bytes;
      const slab = slabs[lastAtMost(slabs.length, (at) => slabs[at].first, index)];
      const { first, shape } = slab;
      if (slab !== loaded) {
        loaded = undefined;
        if (dealt === undefined) source.readInto(values, 0);
        else readFully(dealt, values.subarray(0, sizeOf(shape) * dtype.bytes), first * dtype.bytes);
        loaded = slab;
      }
      const part = target.subarray(done, done + (first + sizeOf(shape) - index) * dtype.bytes);
      gather(dtype, values, { shape, strides: columnMajorStrides(shape), offset: 0 }, part, index - first);
      done += part.length;
    }
  }
  return { readInto, close: () => dealt !== undefined && closeSync(dealt) };
}

export function rowMajor(
  workspace: Workspace,
  source: FileSource,
  dtype: DtypeInfo,
  shape: readonly number[],
  slabBytes = SLAB_BYTES,
): FileSource {
  const axes = shape.filter((extent) => extent !== 1);
  if (axes.length < 2 || sizeOf(axes) === 0) return source;
  const start = () => openSlabs(source, dtype, axes, slabBytes / dtype.bytes);
  return { unordered: source, readInto: (target, offset) => workspace.cursor(start).readInto(target, offset) };
}
