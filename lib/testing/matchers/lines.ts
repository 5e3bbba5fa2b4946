// The words of a matcher's failure.

import { relationOf } from '../../analyze/diff/relation/relation.js';
import { differenceLines } from '../../analyze/diff/wording.js';
import { type Element, elementsOf } from '../../analyze/values.js';
import { formatFloat32, formatShape, positionOf } from '../../format.js';
import type { Comparison, DenseTensor } from '../../native/comparison.js';
import { DTYPES, sizeOf } from '../../tensor/dtypes.js';

/** How many values are shown on each side of the one in question. */
const AROUND = 3;

export const label = ({ dtype, shape }: Omit<DenseTensor, 'data'>): string => `${dtype} ${formatShape(shape)}`;

export const indented = (lines: readonly string[]): string[] => lines.map((line) => line && `  ${line}`);

export const messageFrom = (heading: string, lines: readonly string[]): string =>
  [heading, ...indented(lines)].join('\n');

/** With the fewest digits that tell it from its neighbours, so that two values that differ never look alike. */
function spell(element: Element, isDouble: boolean): string {
  if (typeof element === 'bigint') return String(element);
  if (typeof element !== 'number') return `(${spell(element[0], isDouble)}, ${spell(element[1], isDouble)}i)`;
  return isDouble ? String(element) : formatFloat32(element);
}

function spelled({ data, dtype }: DenseTensor, first: number, count: number): string[] {
  const info = DTYPES[dtype];
  const bytes = new Uint8Array(data.buffer, data.byteOffset + first * info.bytes, count * info.bytes).slice();
  return elementsOf(info, bytes).map((element) => spell(element, info.array === Float64Array));
}

/** A table of the values around a flat index, with a column for each tensor. They all have the same size. */
export function excerptLines(tensors: Record<string, DenseTensor>, index: number): string[] {
  const [{ shape }] = Object.values(tensors);
  const first = Math.max(0, index - AROUND);
  const count = Math.min(sizeOf(shape), index + AROUND + 1) - first;
  const positions = Array.from({ length: count }, (_, row) => formatShape(positionOf(first + row, shape)));
  const columns = [
    ['index', ...positions],
    ...Object.entries(tensors).map(([title, tensor]) => [title, ...spelled(tensor, first, count)]),
  ].map((cells) => cells.map((cell) => cell.padStart(Math.max(...cells.map(({ length }) => length)))));
  const rows = columns[0].map((_, row) => columns.map((cells) => cells[row]).join('  '));
  return ['', ...rows.map((text, row) => `${first + row - 1 === index && row > 0 ? '>' : ' '} ${text}`)];
}

/** How two tensors differ, in the words of `diff`, with the values around the worst. `other` is what the second is called. */
export function mismatchLines(a: DenseTensor, b: DenseTensor, comparison: Comparison, other = 'expected'): string[] {
  const { differing, drift, worst } = comparison;
  const labels = { a: 'received', b: other };
  const relation = comparison.equal ? null : relationOf({ a, b }, labels);
  const lines = differenceLines({ ...comparison, a, b, relation }, labels);
  if (!(differing || drift) || !worst) return lines;
  return [
    ...lines,
    `the worst has flat index ${worst.index}`,
    ...excerptLines({ received: a, [other]: b }, worst.index),
  ];
}
