import { maskFloor } from './masks.js';
import { color } from './theme.js';

type Rgb = readonly number[];

/** The colours of a heatmap. Those of NaN, the infinities and masks lie on no ramp. */
export interface Palette {
  of(value: number): Rgb;
  /** The finite values at the two ends, and the CSS of the ramp between them. */
  min: number;
  max: number;
  gradient: string;
  /** The finite values below this are masks. */
  floor: number;
}

const rgbOf = (tone: string): Rgb => [1, 3, 5].map((at) => Number.parseInt(color(tone).slice(at, at + 2), 16));

/** A value of the mean magnitude gets at least this much of its ramp, so that a few outliers do not blank the rest. */
const LEAST_STRENGTH = 0.08;
const LEAST_POWER = 0.3;

function powerFor(grids: readonly Iterable<number>[], origin: number, reach: number): number {
  let [sum, count] = [0, 0];
  for (const grid of grids) {
    for (const value of grid) {
      const strength = Math.abs(value - origin) / reach;
      if (strength > 0 && strength <= 1) [sum, count] = [sum + strength, count + 1];
    }
  }
  return sum < LEAST_STRENGTH * count ? Math.max(LEAST_POWER, Math.log(LEAST_STRENGTH) / Math.log(sum / count)) : 1;
}

/** Blue below zero and orange above it, equally strong at equal magnitudes. */
export function paletteFor(grids: readonly Iterable<number>[]): Palette {
  const floor = maskFloor(grids);
  let [min, max] = [Infinity, -Infinity];
  for (const grid of grids) {
    for (const value of grid)
      if (Number.isFinite(value) && value >= floor) [min, max] = [Math.min(min, value), Math.max(max, value)];
  }
  const [nan, inf, minusInf, mask] = ['nan', 'inf', 'minus-inf', 'mask'].map(rgbOf);
  const ramps = ['cold', 'warm'].map((side) => ['heat-zero', `heat-${side}`, `heat-${side}-end`].map(rgbOf));
  // Values of one sign use their whole ramp, from the one that is nearest to zero.
  const origin = min === max ? 0 : Math.max(min, Math.min(max, 0));
  const reach = Math.max(max - origin, origin - min) || 1;
  const power = powerFor(grids, origin, reach);

  const of = (value: number): Rgb => {
    if (!Number.isFinite(value)) return Number.isNaN(value) ? nan : value > 0 ? inf : minusInf;
    if (value < floor) return mask;
    const along = 2 * Math.min(1, Math.abs(value - origin) / reach) ** power;
    const stop = Math.min(1, Math.floor(along));
    const ramp = ramps[value < 0 ? 0 : 1];
    return ramp[stop].map((from, part) => from + (ramp[stop + 1][part] - from) * (along - stop));
  };
  const stops = Array.from({ length: 65 }, (_, i) => `rgb(${of(min * (1 - i / 64) + max * (i / 64)).join()})`);
  return { of, min, max, floor, gradient: `linear-gradient(to right, ${stops.join()})` };
}
