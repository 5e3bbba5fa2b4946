import { formatElements } from '../../analyze/element-text.js';
import { readGrid, readSlice, type Slice, shapeOfSlice } from '../../analyze/slice.js';
import { elementsOf } from '../../analyze/values.js';
import type { DumpTensor } from '../../read/dump.js';
import { DTYPES, sizeOf } from '../../tensor/dtypes.js';

// NumPy's defaults: of an array past THRESHOLD elements, only EDGE at each end of each axis are printed.
const THRESHOLD = 1000;
const EDGE = 3;
export const LINE_WIDTH = 75;

export interface ArrayLayout {
  /** Print every element, however many. */
  readonly all: boolean;
  readonly width: number;
}

/** A slice as NumPy's `print` gives it. Only the elements that are printed are read. */
export function formatArray(tensor: DumpTensor, slice: Slice, { all, width }: ArrayLayout): string {
  const shape = shapeOfSlice(slice);
  if (sizeOf(shape) === 0) return '[]';
  const summarised = !all && sizeOf(shape) > THRESHOLD;
  const isCut = (count: number) => summarised && count > 2 * EDGE;
  const ends = ({ start, step, count }: Slice[number]) =>
    Array.from(
      { length: Math.min(count, 2 * EDGE) },
      (_, i) => start + step * (isCut(count) && i >= EDGE ? count - 2 * EDGE + i : i),
    );
  const dtype = DTYPES[tensor.dtype];
  const words = formatElements(
    dtype,
    elementsOf(dtype, summarised ? readGrid(tensor, slice.map(ends)) : readSlice(tensor, slice)),
  );

  let next = 0;
  const block = (axis: number): string => {
    if (axis === shape.length) return words[next++];
    const items = Array.from({ length: isCut(shape[axis]) ? 2 * EDGE : shape[axis] }, () => block(axis + 1));
    if (isCut(shape[axis])) items.splice(EDGE, 0, '...');
    const indent = ' '.repeat(axis + 1);
    const below = shape.length - 1 - axis;
    return `[${below > 0 ? items.join('\n'.repeat(below) + indent) : wrap(items, indent, width - shape.length)}]`;
  };
  return block(0).trim();
}

/** Words in lines of at most `width`, of which the first starts where the indent would end. */
function wrap(words: readonly string[], indent: string, width: number): string {
  const lines: string[] = [];
  let line = indent + words[0];
  for (const word of words.slice(1)) {
    if (line.length + 1 + word.length <= width) line += ` ${word}`;
    else {
      lines.push(line.trimEnd());
      line = indent + word;
    }
  }
  return [...lines, line].join('\n').slice(indent.length);
}
