import type { DtypeInfo } from '../tensor/dtypes.js';
import type { Element } from './values.js';

/** NumPy prints at most this many digits after the point. */
const PRECISION = 8;

interface FloatKind {
  /** From this magnitude up, an array is printed with exponents. */
  readonly large: number;
  /** Whether a decimal reads back as the value. */
  same(decimal: number, value: number): boolean;
}

const FLOAT64: FloatKind = { large: 1e8, same: (decimal, value) => decimal === value };
const FLOAT32: FloatKind = { large: 1e6, same: (decimal, value) => Math.fround(decimal) === value };
const FLOAT16: FloatKind = {
  large: 1e3,
  same(decimal, value) {
    const spacing = 2 ** (Math.max(-14, Math.floor(Math.log2(decimal))) - 10);
    const error = Math.abs(decimal - value);
    return error < spacing / 2 || (error === spacing / 2 && (value / spacing) % 2 === 0);
  },
};

/** Elements as NumPy prints them in one array: all of one width, with the points in line. */
export function formatElements(dtype: DtypeInfo, elements: readonly Element[]): string[] {
  if (dtype.kind === 'bool') return elements.map((element) => (element ? ' True' : 'False'));
  // The dtypes that NumPy lacks are printed as the float32 that holds them exactly.
  const kind = dtype.array === Float64Array ? FLOAT64 : dtype.name === 'float16' ? FLOAT16 : FLOAT32;
  if (dtype.kind === 'float') return formatFloats(elements as number[], kind, '');
  if (dtype.kind !== 'complex') return padded(elements.map(String), 'padStart');
  const part = (which: 0 | 1) => (elements as [number, number][]).map((pair) => pair[which]);
  const imaginary = formatFloats(part(1), kind, '+');
  return formatFloats(part(0), kind, '').map((real, i) => real + imaginary[i].replace(/ *$/, 'j$&'));
}

const longest = (texts: readonly string[]): number => texts.reduce((most, text) => Math.max(most, text.length), 0);

function padded(texts: readonly string[], side: 'padStart' | 'padEnd'): string[] {
  const width = longest(texts);
  return texts.map((text) => text[side](width));
}

function formatFloats(values: readonly number[], kind: FloatKind, plus: '' | '+'): string[] {
  const finite = values.filter(Number.isFinite);
  const magnitudes = finite.map(Math.abs);
  const most = magnitudes.reduce((a, b) => Math.max(a, b), 0);
  const least = magnitudes.reduce((a, b) => (b > 0 ? Math.min(a, b) : a), Infinity);
  const exponents = most >= kind.large || least < 1e-4 || most / least > 1000;
  const shortest = magnitudes.map((magnitude) => shortestDecimal(magnitude, kind, exponents));
  const parts = (exponents ? scientific(magnitudes, shortest) : shortest.map(positional)).map((text) =>
    text.split('.'),
  );

  const sign = (value: number) => (value < 0 || Object.is(value, -0) ? '-' : plus);
  const fractions = padded(
    parts.map(([, fraction]) => fraction),
    'padEnd',
  );
  let next = 0;
  const texts = values.map((value) => {
    if (!Number.isFinite(value)) return sign(value) + (Number.isNaN(value) ? 'nan' : 'inf');
    return `${sign(value)}${parts[next][0]}.${fractions[next++]}`;
  });
  return padded(texts, 'padStart');
}

/** To so many significant digits. A tie goes to the even digit, as in NumPy, where `toPrecision` goes up. */
function rounded(magnitude: number, digits: number): number {
  const [exact, exponent] = magnitude.toExponential(40).split('e');
  const roundsDown = /^[02468]50*$/.test(exact.replace('.', '').slice(digits - 1));
  return Number(roundsDown ? `${exact.slice(0, digits + 1)}e${exponent}` : magnitude.toPrecision(digits));
}

/** The decimal with the fewest digits that the dtype reads back as this value, within NumPy's precision. */
function shortestDecimal(magnitude: number, kind: FloatKind, exponents: boolean): number {
  if (magnitude === 0) return 0;
  const most = PRECISION + 1 + (exponents ? 0 : Math.floor(Math.log10(magnitude)));
  for (let digits = 1; digits < most; digits++) {
    if (kind.same(Number(magnitude.toPrecision(digits)), magnitude)) return rounded(magnitude, digits);
  }
  return rounded(magnitude, most);
}

function positional(decimal: number): string {
  return decimal.toFixed(PRECISION).replace(/0+$/, '');
}

function scientific(magnitudes: readonly number[], shortest: readonly number[]): string[] {
  const needed = shortest.map((decimal) => decimal.toExponential(PRECISION).replace(/^\d\.|0*e.*/g, ''));
  const digits = longest(needed);
  // A value that needs fewer digits than the others goes on with its true ones.
  const parts = magnitudes.map((magnitude, i) =>
    (needed[i].length === digits ? shortest[i] : rounded(magnitude, digits + 1))
      .toExponential(digits)
      .split(/e(?=[+-])/),
  );
  const width = Math.max(3, longest(parts.map(([, exponent]) => exponent))) - 1;
  return parts.map(
    ([mantissa, exponent]) =>
      `${mantissa}${digits === 0 ? '.' : ''}e${exponent[0]}${exponent.slice(1).padStart(width, '0')}`,
  );
}
