// The part of a larger run's tensor that a smaller run's tensor stands for.
import { gather, type Layout, statistics } from '../../../native/kernels.js';
import type { DumpTensor } from '../../../read/dump.js';
import { overriding } from '../../../read/evidence.js';
import { byteLengthOf, bytesOf, DTYPES, sizeOf, type TypedArray } from '../../../tensor/dtypes.js';
import { decodeStats } from '../../../tensor/stats.js';

/** The same thing in the smaller run and in the larger. */
export interface Both<Value> {
  readonly small: Value;
  readonly large: Value;
}

/** `small` indexes of `large`, from `offset` on: one row of a batch, or the tokens that are not padding. */
export interface AxisRange extends Both<number> {
  readonly offset: number;
  /** It is of the inputs' first axis. */
  readonly isRow?: boolean;
}

/** For each axis, the ranges that are merged into it, outermost first. An axis of rows times heads has two. */
export type Part = readonly (readonly AxisRange[])[];

export type Shapes = Both<readonly number[]>;

export const whole = (extent: number): AxisRange => ({ small: extent, large: extent, offset: 0 });

export const isNarrowed = ({ small, large }: AxisRange): boolean => small !== large;

export const fits = ({ small, large }: Shapes): boolean =>
  small.length === large.length && small.every((extent, axis) => extent <= large[axis]);

export const shapesOf = ({ small, large }: Both<DumpTensor>): Shapes => ({ small: small.shape, large: large.shape });

function layoutOf(part: Part): Layout {
  const ranges = part.flat();
  const strides = ranges.map((_, i) => sizeOf(ranges.slice(i + 1).map(({ large }) => large)));
  return {
    shape: ranges.map(({ small }) => small).filter((extent) => extent !== 1),
    strides: strides.filter((_, i) => ranges[i].small !== 1),
    offset: ranges.reduce((sum, { offset }, i) => sum + offset * strides[i], 0),
  };
}

/** Reads from the part's first value to its last, and no more. */
function readPart(tensor: DumpTensor, part: Part): TypedArray {
  const dtype = DTYPES[tensor.dtype];
  const { shape, strides, offset } = layoutOf(part);
  const bytes = new Uint8Array(sizeOf(shape) * dtype.bytes);
  if (bytes.length > 0) {
    const span = new Uint8Array(shape.reduce((sum, extent, i) => sum + (extent - 1) * strides[i], 1) * dtype.bytes);
    tensor.readInto(span, offset * dtype.bytes);
    gather(dtype, span, { shape, strides, offset: 0 }, bytes);
  }
  return new dtype.array(bytes.buffer);
}

/** That part of a tensor, as a tensor. Its values are read when they are asked for. */
export function cut(tensor: DumpTensor, part: Part): DumpTensor {
  if (!part.flat().some(isNarrowed)) return tensor;
  const shape = part.map((ranges) => sizeOf(ranges.map(({ small }) => small)));
  let values: TypedArray | undefined;
  const read = () => (values ??= readPart(tensor, part));
  const changes: Partial<DumpTensor> = {
    shape,
    size: sizeOf(shape),
    byteLength: byteLengthOf(tensor.dtype, shape),
    get stats() {
      return decodeStats(statistics(DTYPES[tensor.dtype], read()));
    },
    extents: () => null,
    read,
    readInto: (target, start) => target.set(bytesOf(read()).subarray(start, start + target.length)),
  };
  return overriding(tensor, changes);
}
