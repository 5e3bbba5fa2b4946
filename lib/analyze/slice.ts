import { TensorDumpError, unexpected } from '../errors.js';
import { formatCount, formatShape, plural } from '../format.js';
import type { DumpTensor } from '../read/dump.js';
import { DTYPES, sizeOf } from '../tensor/dtypes.js';

/** The indexes `start`, `start + step` and so on, `count` in all, along one axis. */
export interface AxisSlice {
  readonly start: number;
  readonly step: number;
  readonly count: number;
  /** False for a single index, which leaves its axis out of the result's shape. */
  readonly kept: boolean;
}

/** One entry for each axis of the tensor. */
export type Slice = readonly AxisSlice[];

/** The most elements that are read in one call. */
const MAX_SLICE_ELEMENTS = 2 ** 24;

const WINDOW_BYTES = 8 * 2 ** 20;
/** Reading across a gap this wide costs about what another read does. */
const GAP_BYTES = 16 * 1024;

/** Up to this many bytes are copied more quickly one by one. */
const SHORT_BYTES = 64;

const INDEX = /^[+-]?\d+$/;
const RANGE = /^([+-]?\d+)?\s*:\s*([+-]?\d+)?\s*(?::\s*([+-]?\d+)?)?$/;

/** Reads NumPy's basic indexing, such as `0,:,2:5`, `...,-1` or `[::-2]`. Axes that are left out are whole. */
export function parseSlice(text: string, shape: readonly number[]): Slice {
  const inner = text.replace(/^\s*\[(.*)\]\s*$/s, '$1').trim();
  const parts = inner.split(/\s*,\s*/);
  // An empty text has no parts, and a comma may follow the last.
  if (parts.at(-1) === '') parts.pop();
  const ellipsis = parts.findIndex((part) => part === '...' || part === '…');
  const given = parts.length - (ellipsis < 0 ? 0 : 1);
  if (given > shape.length) {
    const expected = `at most ${plural(shape.length, 'index', 'indexes')} for the shape ${formatShape(shape)}`;
    throw unexpected('ARGUMENT', 'slice', expected, text);
  }
  parts.splice(ellipsis < 0 ? parts.length : ellipsis, 1, ...Array<string>(shape.length - given).fill(':'));
  return parts.map((part, axis) => parseAxis(part, axis, shape[axis]));
}

function parseAxis(text: string, axis: number, extent: number): AxisSlice {
  const wrong = (expected: string) => unexpected('ARGUMENT', `axis ${axis} of the slice`, expected, text);
  const fromEnd = (index: number) => (index < 0 ? index + extent : index);
  if (INDEX.test(text)) {
    const start = fromEnd(Number(text));
    if (start >= 0 && start < extent) return { start, step: 1, count: 1, kept: false };
    throw wrong(extent === 0 ? 'a range, as the axis is empty' : `an index from ${-extent} to ${extent - 1}`);
  }
  const range = RANGE.exec(text);
  if (!range) throw wrong('an index such as 3 or -1, or a range such as 2:5, ::2 or :');
  const step = Math.max(-extent - 1, Math.min(extent + 1, Number(range[3] ?? 1)));
  if (step === 0) throw wrong('a step other than 0');
  const [first, last] = step > 0 ? [0, extent] : [extent - 1, -1];
  const bound = (typed: string | undefined, otherwise: number) =>
    typed === undefined
      ? otherwise
      : Math.max(Math.min(first, last), Math.min(Math.max(first, last), fromEnd(Number(typed))));
  const start = bound(range[1], first);
  return { start, step, count: Math.max(0, Math.ceil((bound(range[2], last) - start) / step)), kept: true };
}

export function shapeOfSlice(slice: Slice): number[] {
  return slice.filter((axis) => axis.kept).map((axis) => axis.count);
}

/** The bytes of a slice's elements, in row-major order. `elementsOf` and `numbersOf` decode them. */
export function readSlice(tensor: DumpTensor, slice: Slice): Uint8Array {
  const size = checkedSize(slice.map((axis) => axis.count));
  const indexes = ({ start, step, count }: AxisSlice) => Array.from({ length: count }, (_, i) => start + i * step);
  return size === 0 ? new Uint8Array(0) : readGrid(tensor, slice.map(indexes));
}

/** The bytes of the elements at every combination of the indexes, which rise or fall along each axis. */
export function readGrid(tensor: DumpTensor, indexes: readonly (readonly number[])[]): Uint8Array {
  const { bytes } = DTYPES[tensor.dtype];
  const counts = indexes.map((axis) => axis.length);
  const result = new Uint8Array(checkedSize(counts) * bytes);
  // The file is read forwards, once, whichever way the axes run.
  const places = indexes.map((axis) => axis.map((_, i) => (axis[0] > axis[axis.length - 1] ? axis.length - 1 - i : i)));
  // Neighbours along the last axis are copied as one, so only the first of them needs a place.
  const last = indexes.at(-1) ?? [];
  const isRun = last.length > 1 && last.length * bytes <= WINDOW_BYTES && last.every((at, i) => at === last[0] + i);
  if (isRun) places[places.length - 1] = [0];
  const unit = isRun ? last.length * bytes : bytes;
  const targets = byteOffsets(places, counts, bytes);
  const sources = byteOffsets(
    places.map((order, axis) => order.map((i) => indexes[axis][i])),
    tensor.shape,
    bytes,
  );

  const window = new Uint8Array(Math.min(WINDOW_BYTES, tensor.byteLength));
  for (let first = 0, end = 1; first < sources.length; first = end++) {
    const from = sources[first];
    while (
      end < sources.length &&
      sources[end] + unit - from <= window.length &&
      sources[end] - sources[end - 1] - unit <= GAP_BYTES
    )
      end++;
    tensor.readInto(window.subarray(0, sources[end - 1] + unit - from), from);
    for (let i = first; i < end; i++) {
      const source = sources[i] - from;
      const target = targets[i];
      if (unit > SHORT_BYTES) result.set(window.subarray(source, source + unit), target);
      else for (let byte = 0; byte < unit; byte++) result[target + byte] = window[source + byte];
    }
  }
  return result;
}

function checkedSize(counts: readonly number[]): number {
  const size = sizeOf(counts);
  if (size <= MAX_SLICE_ELEMENTS) return size;
  throw new TensorDumpError(
    'LIMIT',
    `the slice has ${formatCount(size)} values, and at most ${formatCount(MAX_SLICE_ELEMENTS)} are read at once. ` +
      'Take a smaller one, or use "tensordump export".',
  );
}

/** Where every combination of the indexes lies in a row-major tensor. */
function byteOffsets(indexes: readonly (readonly number[])[], shape: readonly number[], bytes: number): Float64Array {
  let offsets = Float64Array.of(0);
  indexes.forEach((axis, at) => {
    const stride = sizeOf(shape.slice(at + 1)) * bytes;
    const next = new Float64Array(offsets.length * axis.length);
    for (let outer = 0, n = 0; outer < offsets.length; outer++) {
      for (let i = 0; i < axis.length; i++) next[n++] = offsets[outer] + axis[i] * stride;
    }
    offsets = next;
  });
  return offsets;
}
