// Whether `a = scale * b + offset` holds for every value. The line is fitted to a sample, which rejects most rules at once.
import { isMaskValue, MASK_CEILING } from '../../../tensor/mask.js';
import type { Sides } from '../sides.js';
import type { Arrangement, Axis } from './arrangements.js';

export interface SideValues {
  readonly numbers: Float32Array | Float64Array;
  /** The relative error that rounding to its dtype may leave. */
  readonly rtol: number;
  readonly isInteger: boolean;
}

export interface Line {
  readonly scale: number;
  readonly offset: number;
}

/** Some of the values of both sides: all, or those of one channel. */
type Selection = Pick<Arrangement, 'axes' | 'start'>;

interface Fit extends Line {
  /** The error that any value may have, beside that of rounding. */
  readonly atol: number;
  /** Roughly, unrelated values would fit as well once in 2^bits tries. */
  readonly bits: number;
}

const SAMPLED = 256;
/** Of each channel, where there are more than this many. */
const SAMPLED_OF_MANY = 48;
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;
/** A value may be off the line by this share of the values' spread. */
const SLACK = 1e-3;
/** Whole numbers with this spread, such as pixels, may also have been rounded. */
const LEAST_ROUNDED_SPREAD = 20;
const LEAST_BITS = 24;
const LEAST_BITS_A_CHANNEL = 12;
/** What the rule leaves of the difference must be no more than this share of it. Otherwise it explains nothing. */
const MOST_LEFT = 0.1;

export const isIdentity = ({ scale, offset }: Line): boolean => scale === 1 && offset === 0;

const countOf = (axes: readonly Axis[]): number => axes.reduce((count, { extent }) => count * extent, 1);

/** NaN, infinities and the fills of masks stay what they are under a scale. */
const isKept = (x: number, y: number): boolean =>
  Number.isFinite(y) && y > MASK_CEILING
    ? false
    : (Object.is(x, y) && !Number.isFinite(y)) || [x, y].every(isMaskValue);

function sampleOf({ a, b }: Sides<SideValues>, { axes, start }: Selection, most: number): Sides<number[]> {
  const count = countOf(axes);
  const sample = { a: [] as number[], b: [] as number[] };
  for (let i = 0; i < Math.min(count, most); i++) {
    let rest = count <= most ? i : Math.floor(((i * GOLDEN_RATIO) % 1) * count);
    let { a: inA, b: inB } = start;
    for (const axis of axes) {
      inA += (rest % axis.extent) * axis.a;
      inB += (rest % axis.extent) * axis.b;
      rest = Math.floor(rest / axis.extent);
    }
    if (isKept(a.numbers[inA], b.numbers[inB])) continue;
    sample.a.push(a.numbers[inA]);
    sample.b.push(b.numbers[inB]);
  }
  return sample;
}

function leastSquares({ a, b }: Sides<number[]>): Line {
  const [meanA, meanB] = [a, b].map((values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1));
  const variance = b.reduce((sum, y) => sum + (y - meanB) ** 2, 0);
  const covariance = b.reduce((sum, y, i) => sum + (y - meanB) * (a[i] - meanA), 0);
  const scale = b.every((y) => y === b[0]) ? 1 : covariance / variance;
  return { scale, offset: meanA - scale * meanB };
}

/** The interquartile range of the distinct values, which neither outliers nor a majority of zeros can move. */
function spreadOf(values: readonly number[]): number {
  const distinct = Float64Array.from(new Set(values)).sort();
  const quarter = Math.floor((distinct.length + 1) / 4);
  return distinct.length < 2 ? 0 : distinct[distinct.length - 1 - quarter] - distinct[quarter];
}

/** How hard these values are to hit by chance, when any within `step` will do and `free` of them fit by construction. */
function bitsIn(values: readonly number[], step: number, free: number): number {
  const counts = new Map<number, number>();
  for (const value of values) counts.set(Math.round(value / step), (counts.get(Math.round(value / step)) ?? 0) + 1);
  const ofOrder = [...counts.values()].reduce((sum, n) => sum + n * Math.log2(values.length / n), 0);
  const ofDigits = (counts.size - free) * Math.log2(Math.max(1, spreadOf(values) / step));
  return Math.max(ofOrder - free * Math.log2(values.length), ofDigits, 0);
}

function fitOf(values: Sides<SideValues>, sample: Sides<number[]>, isScaled: boolean): Fit | null {
  const { scale, offset } = isScaled ? leastSquares(sample) : { scale: 1, offset: 0 };
  const spread = spreadOf(sample.a);
  // A constant is any tensor times 0.
  if (spread === 0) return spreadOf(sample.b) === 0 ? { scale, offset, atol: 0, bits: 0 } : null;
  const { a, b } = values;
  const grain = a.isInteger === b.isInteger ? 0 : a.isInteger ? 1 : Math.abs(scale);
  const atol = SLACK * spread + (isScaled && spread >= LEAST_ROUNDED_SPREAD * grain ? grain : 0);
  const allowed = (x: number, y: number) => atol + a.rtol * Math.abs(x) + b.rtol * Math.abs(scale * y);
  if (!sample.a.every((x, i) => Math.abs(x - scale * sample.b[i] - offset) <= allowed(x, sample.b[i]))) return null;
  const typical = sample.a.map((x, i) => allowed(x, sample.b[i])).sort((x, y) => x - y)[sample.a.length >> 1];
  const step = Math.max(4 * typical, sample.a.every(Number.isInteger) ? 1 : 0);
  return {
    scale: Math.abs(scale - 1) * spread <= typical / 8 ? 1 : scale,
    offset: Math.abs(offset) <= typical ? 0 : offset,
    atol: atol + (isScaled ? typical : 0),
    bits: bitsIn(sample.a, step, isScaled ? 2 : 0),
  };
}

/** Checks every value. Adds to the sums of what the line leaves, and of the difference with no rule. */
function holds(
  values: Sides<SideValues>,
  { axes, start }: Selection,
  fit: Fit,
  sums: { left: number; raw: number },
): boolean {
  const [axis = { extent: 1, a: 0, b: 0 }, ...inner] = axes;
  const { a, b } = values;
  for (let i = 0, inA = start.a, inB = start.b; i < axis.extent; i++, inA += axis.a, inB += axis.b) {
    if (inner.length > 0) {
      if (holds(values, { axes: inner, start: { a: inA, b: inB } }, fit, sums)) continue;
      return false;
    }
    const x = a.numbers[inA];
    const y = b.numbers[inB];
    if (isKept(x, y)) continue;
    const left = Math.abs(x - fit.scale * y - fit.offset);
    if (!(left < Infinity && left <= fit.atol + a.rtol * Math.abs(x) + b.rtol * Math.abs(fit.scale * y))) return false;
    sums.left += left;
    sums.raw += Math.abs(x - b.numbers[inA]) || 0;
  }
  return true;
}

/** A line for all values, or for each index of `channel`. Null unless it is too good a fit to be chance. */
export function fitLines(
  values: Sides<SideValues>,
  whole: Selection,
  isScaled: boolean,
  channel?: Axis,
): Line[] | null {
  const axes = whole.axes.filter((axis) => axis !== channel);
  const most = channel && channel.extent > SAMPLED_OF_MANY ? SAMPLED_OF_MANY : SAMPLED;
  const fits: [Selection, Fit][] = [];
  for (let i = 0; i < (channel?.extent ?? 1); i++) {
    const region = {
      axes,
      start: { a: whole.start.a + i * (channel?.a ?? 0), b: whole.start.b + i * (channel?.b ?? 0) },
    };
    const fit = fitOf(values, sampleOf(values, region, most), isScaled);
    if (!fit) return null;
    fits.push([region, fit]);
  }
  const bits = fits.reduce((sum, [, fit]) => sum + fit.bits, 0);
  if (bits < Math.max(LEAST_BITS, LEAST_BITS_A_CHANNEL * fits.length)) return null;
  if (isScaled && fits.every(([, fit]) => isIdentity(fit))) return null;
  const sums = { left: 0, raw: 0 };
  const isRule = fits.every(([region, fit]) => holds(values, region, fit, sums)) && sums.left < MOST_LEFT * sums.raw;
  return isRule ? fits.map(([, fit]) => fit) : null;
}
