import { formatNumber } from '../../format.js';

export type Ticks = readonly (readonly [coordinate: number, label: string])[];

/** How values lie along an axis: `of` gives the coordinate of a value. */
export interface Scale {
  of(value: number): number;
  range: [number, number];
  /** In order. Without them, the chart chooses round numbers. */
  ticks?: Ticks;
}

const MOST_TICKS = 6;

const powerLabel = (power: number): string => (Math.abs(power) > 3 ? `1e${power}` : formatNumber(10 ** power));

/** Powers of ten from `last` down to `first`, thinned to about `most`. */
function powers(first: number, last: number, most: number): number[] {
  const stride = Math.max(1, Math.ceil((last - first + 1) / most));
  return Array.from({ length: Math.floor((last - first) / stride) + 1 }, (_, i) => last - i * stride).reverse();
}

const padded = (low: number, high: number): [number, number] => {
  const room = (high - low || Math.abs(high) || 1) * 0.08;
  return [low - room, high + 1.5 * room];
};

/** Logarithmic on both sides of zero, and linear within `10 ** unit` of it. */
export function symmetricLog(min: number, max: number, unit: number): Scale {
  const of = (value: number) => Math.sign(value) * (Math.log10(Math.abs(value) + 10 ** unit) - unit);
  const range = padded(of(Math.min(min, 0)), of(Math.max(max, 0)));
  const gap = (range[1] - range[0]) / (MOST_TICKS + 3);
  const last = Math.floor(Math.log10(Math.max(-min, max, 10 ** unit)));
  const side = powers(unit, last, min < 0 && max > 0 ? MOST_TICKS / 2 : MOST_TICKS - 1).filter(
    (power) => of(10 ** power) >= gap,
  );
  const ticks = [
    ...side.toReversed().map((power) => [-of(10 ** power), `-${powerLabel(power)}`] as const),
    [0, '0'] as const,
    ...side.map((power) => [of(10 ** power), powerLabel(power)] as const),
  ];
  return { of, range, ticks: ticks.filter(([at]) => at >= range[0] && at <= range[1]) };
}

/**
 * Linear for ranges of like size. Otherwise logarithmic, so that one huge tensor does not flatten the others. Values
 * below `floor` are left off the axis.
 */
export function scaleForRanges(ranges: readonly { min: number | null; max: number | null }[], floor: number): Scale {
  const ends = ranges.map(({ min, max }) => (min === null || max === null ? [] : [min, max]));
  const shown = ends.map((pair) => pair.filter((value) => value >= floor));
  const values = shown.flat();
  const [min, max] = values.length > 0 ? [Math.min(...values), Math.max(...values)] : [0, 0];
  const sizes = shown.flatMap((pair) => Math.max(0, ...pair.map(Math.abs)) || []).sort((a, b) => a - b);
  const [small, largest] = [sizes[sizes.length >> 3] ?? 1, sizes.at(-1) ?? 1];
  const isPlain = largest < 20 * small && largest < 1e12 && largest > 1e-9;
  if (isPlain && (max === min || max - min > largest * 1e-3)) return { of: (value) => value, range: padded(min, max) };
  return symmetricLog(min, max, Math.max(-300, Math.floor(Math.log10(small)) - (isPlain ? 0 : 1)));
}

/** Zero lies at the bottom, and an infinite error at the top. */
export function scaleForErrors(errors: readonly number[]): Scale {
  const logs = errors.filter((error) => error > 0 && error < Infinity).map(Math.log10);
  const [low, high] = logs.length > 0 ? [Math.floor(Math.min(...logs)) - 1, Math.ceil(Math.max(...logs))] : [-8, 0];
  const top = high + (high - low) * 0.25;
  return {
    of: (error) => Math.max(low, Math.min(top, Math.log10(error))),
    range: [low, top],
    ticks: [
      ...powers(low + 1, high, 3).map((power) => [power, powerLabel(power)] as const),
      ...(errors.includes(Infinity) ? [[top, 'Inf'] as const] : []),
    ],
  };
}
