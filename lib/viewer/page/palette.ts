import { color } from './theme.js';

type Rgb = readonly number[];

/** The colours of a heatmap. Those of NaN and the infinities lie on no ramp. */
export interface Palette {
  of(value: number): Rgb;
  /** The finite values at the two ends, and the CSS of the ramp between them. */
  min: number;
  max: number;
  gradient: string;
}

const rgbOf = (tone: string): Rgb => [1, 3, 5].map((at) => Number.parseInt(color(tone).slice(at, at + 2), 16));

/** Blue below zero and orange above it, equally strong at equal magnitudes. */
export function paletteFor(grids: readonly Iterable<number>[]): Palette {
  let [min, max] = [Infinity, -Infinity];
  for (const grid of grids) {
    for (const value of grid) if (Number.isFinite(value)) [min, max] = [Math.min(min, value), Math.max(max, value)];
  }
  const [nan, inf, minusInf] = ['nan', 'inf', 'minus-inf'].map(rgbOf);
  const ramps = ['cold', 'warm'].map((side) => ['heat-zero', `heat-${side}`, `heat-${side}-end`].map(rgbOf));
  // Values of one sign use their whole ramp, from the one that is nearest to zero.
  const origin = min === max ? 0 : Math.max(min, Math.min(max, 0));
  const reach = Math.max(max - origin, origin - min) || 1;

  const of = (value: number): Rgb => {
    if (!Number.isFinite(value)) return Number.isNaN(value) ? nan : value > 0 ? inf : minusInf;
    const along = 2 * Math.min(1, Math.abs(value - origin) / reach);
    const stop = Math.min(1, Math.floor(along));
    const ramp = ramps[value < 0 ? 0 : 1];
    return ramp[stop].map((from, part) => from + (ramp[stop + 1][part] - from) * (along - stop));
  };
  const stops = Array.from({ length: 17 }, (_, i) => `rgb(${of(min * (1 - i / 16) + max * (i / 16)).join()})`);
  return { of, min, max, gradient: `linear-gradient(to right, ${stops.join()})` };
}
