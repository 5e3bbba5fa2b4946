// The values at some indexes of a tensor, their difference from another's, and how both travel to the page.
import { readGrid } from '../analyze/slice.js';
import { type Element, elementsOf, jsonElement, numbersOf } from '../analyze/values.js';
import type { DumpTensor } from '../read/dump.js';
import { DTYPES, type Dtype } from '../tensor/dtypes.js';
import type { Cells, Numbers } from './protocol.js';

/** An exact element is an object, and a whole plane of them would take hundreds of megabytes. */
const ELEMENTS_AT_ONCE = 2 ** 12;

export interface GridValues {
  readonly dtype: Dtype;
  readonly numbers: Float32Array | Float64Array;
  /** Only where the numbers do not tell all. */
  exactly?(from: number, to: number): Element[];
}

export function readValues(tensor: DumpTensor, indexes: number[][]): GridValues {
  const dtype = DTYPES[tensor.dtype];
  const bytes = readGrid(tensor, indexes);
  const isWide = dtype.kind === 'complex' || (dtype.kind !== 'float' && tensor.maxAbs > Number.MAX_SAFE_INTEGER);
  const exactly = (from: number, to: number) => elementsOf(dtype, bytes.subarray(from * dtype.bytes, to * dtype.bytes));
  return { dtype: dtype.name, numbers: numbersOf(dtype, bytes), exactly: isWide ? exactly : undefined };
}

/** As in `diff`, a NaN is equal to a NaN. Between complex numbers it is the distance. */
function minus(x: Element, y: Element): number {
  if (typeof x === 'object' && typeof y === 'object') return Math.hypot(minus(x[0], y[0]), minus(x[1], y[1]));
  if (typeof x === 'bigint' && typeof y === 'bigint') return Number(x - y);
  return Object.is(x, y) ? 0 : Number(x) - Number(y);
}

export function subtract(a: GridValues, b: GridValues): GridValues {
  const numbers = new Float64Array(a.numbers.length);
  for (let from = 0; from < numbers.length; from += ELEMENTS_AT_ONCE) {
    const to = from + ELEMENTS_AT_ONCE;
    const exact = [a, b].map(({ exactly }) => exactly?.(from, to));
    const [xs, ys] =
      exact[0] && exact[1] && typeof exact[0][0] === typeof exact[1][0]
        ? [exact[0], exact[1]]
        : [a.numbers.subarray(from, to), b.numbers.subarray(from, to)];
    for (let i = 0; i < xs.length; i++) numbers[from + i] = minus(xs[i], ys[i]);
  }
  // Its dtype only says how many digits are worth showing.
  const isSingle = [a, b].every(({ dtype }) => DTYPES[dtype].kind === 'float' && dtype !== 'float64');
  return { dtype: isSingle ? 'float32' : 'float64', numbers };
}

export function encode(numbers: Float32Array | Float64Array): Numbers {
  const narrow = numbers.every((number) => Object.is(Math.fround(number), number));
  const { buffer } = narrow ? new Float32Array(numbers) : new Float64Array(numbers);
  return { bits: narrow ? 32 : 64, base64: Buffer.from(buffer).toString('base64') };
}

/** The values at `picks`, or all of them. */
export function cellsOf({ dtype, numbers, exactly }: GridValues, picks: Int32Array | null): Cells {
  const elements = exactly && (picks ? [...picks].flatMap((i) => exactly(i, i + 1)) : exactly(0, numbers.length));
  return {
    ...encode(picks ? new Float64Array(picks).map((i) => numbers[i]) : numbers),
    dtype,
    exact: elements?.map(jsonElement),
  };
}
