// The words of a matcher's failure.

import { type Element, elementsOf } from '../../analyze/values.js';
import {
  formatCosine,
  formatCount,
  formatFloat32,
  formatNumber,
  formatShape,
  plural,
  positionOf,
} from '../../format.js';
import type { Comparison, DenseTensor } from '../../native/comparison.js';
import { describeDrift } from '../../native/drift.js';
import { DTYPES, sizeOf } from '../../tensor/dtypes.js';

/** How many values are shown on each side of the one in question. */
const AROUND = 3;

export const label = ({ dtype, shape }: Omit<DenseTensor, 'data'>): string => `${dtype} ${formatShape(shape)}`;

export function messageFrom(heading: string, lines: readonly string[]): string {
  return [heading, ...lines.map((line) => line && `  ${line}`)].join('\n');
}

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

export function figuresLine({ maxAbs, maxRel, cosine, tolerance }: Comparison): string {
  const figures = Object.entries({ 'max abs': maxAbs, 'max rel': maxRel, ...tolerance });
  const [abs, rel, ...allowed] = figures.map(([name, value]) => `${name} ${formatNumber(value, 3)}`);
  return `${abs}, ${rel}, cosine ${formatCosine(cosine)}; tolerance: ${allowed.join(', ')}`;
}

/** How two tensors differ. `other` is what the second is called. */
export function differenceLines(
  received: DenseTensor,
  expected: DenseTensor,
  comparison: Comparison,
  other = 'expected',
): string[] {
  const { sameShape, differing, drift, worst } = comparison;
  const both = `received ${label(received)}, ${other} ${label(expected)}`;
  const lines = sameShape ? [] : [`the shapes differ: ${both}`];
  if (!sameShape && differing === 0 && !drift) lines.push('the values agree in row-major order');
  if (!(differing || drift) || !worst) return lines;
  const how = drift
    ? describeDrift(drift)
    : `${formatCount(differing ?? 0)} of ${plural(sizeOf(received.shape), 'value')} ${differing === 1 ? 'differs' : 'differ'}`;
  const where = !sameShape
    ? ' in row-major order'
    : received.dtype === expected.dtype
      ? ` in ${label(received)}`
      : `: ${both}`;
  return [
    ...lines,
    how + where,
    `the worst is at ${formatShape(positionOf(worst.index, received.shape))}, flat index ${worst.index}`,
    figuresLine(comparison),
    ...excerptLines({ received, [other]: expected }, worst.index),
  ];
}
