import { STAT } from '../layout.js';

export type NonFinite = 'NaN' | 'Inf';

/** A tensor's statistics. A complex tensor is measured by its magnitudes. */
export interface Stats {
  nan: number;
  posInf: number;
  negInf: number;
  zeros: number;
  /** Over the finite values, and null if there are none, as are `max`, `mean` and `std`. */
  min: number | null;
  max: number | null;
  mean: number | null;
  std: number | null;
  /** Flat index of the first NaN. */
  firstNaN: number | null;
  /** Flat index of the first infinity of either sign. */
  firstInf: number | null;
}

/** The statistics whose doubles start at `raw[at]`. */
export function decodeStats(raw: Float64Array, at = 0): Stats {
  const nan = raw[at + STAT.nan];
  const posInf = raw[at + STAT.posInf];
  const negInf = raw[at + STAT.negInf];
  const anyFinite = raw[at + STAT.count] > nan + posInf + negInf;
  return {
    nan,
    posInf,
    negInf,
    zeros: raw[at + STAT.zeros],
    min: anyFinite ? raw[at + STAT.min] : null,
    max: anyFinite ? raw[at + STAT.max] : null,
    mean: anyFinite ? raw[at + STAT.mean] : null,
    std: anyFinite ? raw[at + STAT.std] : null,
    firstNaN: nan > 0 ? raw[at + STAT.firstNaN] : null,
    firstInf: posInf + negInf > 0 ? raw[at + STAT.firstInf] : null,
  };
}
