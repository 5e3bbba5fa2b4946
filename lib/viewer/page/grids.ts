// A plane's cells as numbers, colours and text.
import { formatElements } from '../../analyze/element-text.js';
import { formatFloat32, formatNumber } from '../../format.js';
import { DTYPES } from '../../tensor/dtypes.js';
import type { Cells, Numbers, Plane } from '../protocol.js';
import { type Palette, paletteFor } from './palette.js';

export interface Grid {
  title: string;
  cells: Cells;
  values: Float32Array | Float64Array;
  palette: Palette;
}

export function decode({ bits, base64 }: Numbers): Grid['values'] {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return bits === 32 ? new Float32Array(bytes.buffer) : new Float64Array(bytes.buffer);
}

export const isComplex = ({ dtype }: Pick<Cells, 'dtype'>): boolean => DTYPES[dtype].kind === 'complex';

/** The two sides share their colours, and their difference has its own. */
export function gridsOf({ a, b, difference }: Plane): Grid[] {
  const decoded = [a, b, difference].flatMap((cells) => (cells ? { cells, values: decode(cells) } : []));
  const shared = paletteFor(decoded.slice(0, 2).map(({ values }) => values));
  return decoded.map((grid, i) => ({
    ...grid,
    title: ['A', 'B', 'A − B'][i],
    palette: i < 2 ? shared : paletteFor([grid.values]),
  }));
}

/** A value in the few characters that fit in a cell. */
export const briefly = ({ dtype }: Cells, value: number): string =>
  dtype === 'bool' ? formatElements(DTYPES.bool, [value])[0].trim() : formatNumber(value, 3);

/** As `show` prints it, in the fewest digits that tell the value from its neighbours in its dtype. */
export function exactly({ cells: { dtype, exact }, values }: Grid, index: number): string {
  const element = exact?.[index] ?? values[index];
  if (Array.isArray(element))
    return formatElements(DTYPES[dtype], [[Number(element[0]), Number(element[1])]])[0].trim();
  if (typeof element === 'string' || !Number.isFinite(element)) return String(element);
  if (dtype === 'bool' || dtype === 'float16')
    return formatElements(DTYPES[dtype], [element])[0]
      .trim()
      .replace(/\.(?=e|$)/, '');
  return dtype === 'float64'
    ? String(element)
    : formatFloat32(Number.isInteger(element) ? element : Math.fround(element));
}
