import { parseSlice, readGrid, type Slice } from '../analyze/slice.js';
import { type Element, elementsOf, numbersOf } from '../analyze/values.js';
import { unexpected } from '../errors.js';
import { positionOf } from '../format.js';
import type { DumpTensor } from '../read/dump.js';
import { DTYPES } from '../tensor/dtypes.js';
import { pool } from './pool.js';
import type { Cells, Plane } from './protocol.js';

/** A plane of up to this many elements is read whole. Of a larger one, one element is read for each cell. */
const MOST_READ = 2 ** 22;
/** How many times longer than the side of a square a narrow plane may be drawn. */
const MOST_ELONGATION = 4;
/** An exact element is an object, and a whole plane of them would take hundreds of megabytes. */
const ELEMENTS_AT_ONCE = 2 ** 12;

type Numbers = Float32Array | Float64Array;

export interface PlaneRequest {
  /** NumPy's indexing, which leaves at most two axes. By default, the plane through `focus`. */
  slice?: string;
  /** Flat index of an element that must not be passed over. */
  focus: number;
  /** The plane gets at most the square of this many cells. */
  side: number;
}

/** The last two axes that are longer than 1, or the height and width of what looks like images with channels last. */
function defaultSlice(shape: readonly number[], focus: readonly number[]): string {
  const channelsLast = shape.length === 4 && shape[1] > 1 && shape[2] > 1 && shape[2] !== shape[3];
  const shown =
    channelsLast && (shape[3] <= 4 || shape[1] === shape[2])
      ? [1, 2]
      : shape.flatMap((extent, axis) => (extent === 1 ? [] : axis)).slice(-2);
  return shape.map((extent, axis) => (shown.includes(axis) || extent === 0 ? ':' : focus[axis])).join();
}

/** A slice as a grid of bounded size. `b`, if given, has the shape of `a`. */
export function readPlane(a: DumpTensor, b: DumpTensor | null, request: PlaneRequest): Plane {
  const focus = positionOf(request.focus, a.shape);
  const slice = parseSlice(request.slice ?? defaultSlice(a.shape, focus), a.shape);
  const kept = slice.flatMap(({ kept }, axis) => (kept ? axis : []));
  if (kept.length > 2) throw unexpected('ARGUMENT', 'slice', 'at most two ranges, as in 0,3,:,:', request.slice);
  const axes = [kept.at(-2), kept.at(-1)];
  const counts = axes.map((axis) => (axis === undefined ? 1 : slice[axis].count));
  if (counts.includes(0)) throw unexpected('ARGUMENT', 'slice', 'one that is not empty', request.slice);

  const { side } = request;
  const most = Math.min(MOST_ELONGATION * side, Math.floor(side ** 2 / Math.min(side, ...counts)));
  const [down, across] = counts.map((count) => Math.ceil(count / most));
  const block: Plane['block'] = [down, across];
  const [rows, columns] = counts.map((count, i) => Math.ceil(count / block[i]));
  const isSampled = counts[0] * counts[1] > MOST_READ;
  const [rowOffsets, columnOffsets] = axes.map((axis, i) => {
    if (axis === undefined) return [0];
    return offsetsAlong(slice[axis], isSampled ? block[i] : 1, focus[axis]);
  });
  const indexes = slice.map(({ start, step }, axis) =>
    (axis === axes[0] ? rowOffsets : axis === axes[1] ? columnOffsets : [0]).map((offset) => start + offset * step),
  );

  const isPooled = !isSampled && down * across > 1;
  const cellOf = (row: number, column: number) => Math.floor(row / down) * columns + Math.floor(column / across);
  const cells = ({ numbers, isDouble, exactly }: Values): Cells =>
    isPooled
      ? encode(pool(numbers, counts[1], rows * columns, cellOf), isDouble)
      : { ...encode(numbers, isDouble), spelled: exactly?.(0, numbers.length).map(spell) };
  const [inA, inB] = [read(a, indexes), b && read(b, indexes)];
  return {
    shape: a.shape,
    slice,
    rows,
    columns,
    block,
    samples: isSampled ? [rowOffsets, columnOffsets] : null,
    a: cells(inA),
    b: inB && cells(inB),
    difference: inB && cells({ numbers: subtract(inA, inB), isDouble: inA.isDouble || inB.isDouble }),
  };
}

/** The first offset of each block, except that the block with the wanted index gives that. */
function offsetsAlong({ start, step, count }: Slice[number], block: number, wanted: number): number[] {
  const offsets = Array.from({ length: Math.ceil(count / block) }, (_, i) => i * block);
  const offset = (wanted - start) / step;
  if (Number.isInteger(offset) && offset >= 0 && offset < count) offsets[Math.floor(offset / block)] = offset;
  return offsets;
}

interface Values {
  numbers: Numbers;
  isDouble: boolean;
  /** Only where the numbers do not tell all. */
  exactly?(from: number, to: number): Element[];
}

function read(tensor: DumpTensor, indexes: number[][]): Values {
  const dtype = DTYPES[tensor.dtype];
  const bytes = readGrid(tensor, indexes);
  const isWide = dtype.kind === 'complex' || (dtype.kind !== 'float' && tensor.maxAbs > Number.MAX_SAFE_INTEGER);
  const exactly = (from: number, to: number) => elementsOf(dtype, bytes.subarray(from * dtype.bytes, to * dtype.bytes));
  const isDouble = dtype.name === 'float64';
  return { numbers: numbersOf(dtype, bytes), isDouble, exactly: isWide ? exactly : undefined };
}

function spell(element: Element): string {
  if (typeof element !== 'object') return String(element);
  return `${element[0]} ${element[1] < 0 ? '-' : '+'} ${Math.abs(element[1])}i`;
}

/** As in `diff`, a NaN is equal to a NaN. Between complex numbers it is the distance. */
function minus(x: Element, y: Element): number {
  if (typeof x === 'object' && typeof y === 'object') return Math.hypot(minus(x[0], y[0]), minus(x[1], y[1]));
  if (typeof x === 'bigint' && typeof y === 'bigint') return Number(x - y);
  return Object.is(x, y) ? 0 : Number(x) - Number(y);
}

function subtract(a: Values, b: Values): Float64Array {
  const differences = new Float64Array(a.numbers.length);
  for (let from = 0; from < differences.length; from += ELEMENTS_AT_ONCE) {
    const to = from + ELEMENTS_AT_ONCE;
    const exact = [a, b].map(({ exactly }) => exactly?.(from, to));
    const [xs, ys] =
      exact[0] && exact[1] && typeof exact[0][0] === typeof exact[1][0]
        ? [exact[0], exact[1]]
        : [a.numbers.subarray(from, to), b.numbers.subarray(from, to)];
    for (let i = 0; i < xs.length; i++) differences[from + i] = minus(xs[i], ys[i]);
  }
  return differences;
}

/** The page writes a number of 32 bits in a float32's digits, which are too few for a float64 of the same value. */
function encode(numbers: Numbers, isDouble: boolean): Cells {
  const narrow = !isDouble && numbers.every((number) => Object.is(Math.fround(number), number));
  const { buffer } = narrow ? new Float32Array(numbers) : new Float64Array(numbers);
  return { bits: narrow ? 32 : 64, base64: Buffer.from(buffer).toString('base64') };
}
