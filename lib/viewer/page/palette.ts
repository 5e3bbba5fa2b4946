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

const mix = (from: number, to: number, share: number): number => from + (to - from) * share;

/** Blue below zero and orange above it, equally strong at equal magnitudes. */
export function paletteFor(grids: readonly ArrayLike<number>[]): Palette {
  let [min, max] = [Infinity, -Infinity];
  for (const grid of grids) {
    for (let i = 0; i < grid.length; i++) {
      if (!Number.isFinite(grid[i])) continue;
      min = Math.min(min, grid[i]);
      max = Math.max(max, grid[i]);
    }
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
    const from = ramp[stop];
    const to = ramp[stop + 1];
    const share = along - stop;
    return [mix(from[0], to[0], share), mix(from[1], to[1], share), mix(from[2], to[2], share)];
  };
  const stops = Array.from({ length: 17 }, (_, i) => `rgb(${of(min * (1 - i / 16) + max * (i / 16)).join()})`);
  return { of, min, max, gradient: `linear-gradient(to right, ${stops.join()})` };
}
