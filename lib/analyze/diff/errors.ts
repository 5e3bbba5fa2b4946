import type { Dtype } from '../../tensor/dtypes.js';
import { type ComparedPair, errorOf, hasValues } from './pair.js';

/** How far apart a pair is. */
export interface PairError {
  /** The largest error, and the root mean square of all, each over the size of the values. */
  readonly peak: number;
  readonly rms: number;
  readonly maxAbs: number;
  readonly agrees: boolean;
  readonly byStatistics: boolean;
  /** The coarser of the two dtypes, and null if either holds whole numbers. */
  readonly precision: Precision | null;
  /** A bit for each side whose value is a replay's. */
  readonly replayed: number;
}

/** The classes of floats, finest first. */
export const PRECISIONS = ['float64', 'float32', 'float16', 'bfloat16', 'float8_e5m2'] as const;
export type Precision = (typeof PRECISIONS)[number];

const WIDE: Partial<Record<Dtype, Precision>> = { complex128: 'float64', complex64: 'float32' };

/** Its place in `PRECISIONS`, or -1 for whole numbers. */
export function coarsenessOf(dtype: Dtype): number {
  const at = PRECISIONS.indexOf(WIDE[dtype] ?? (dtype as Precision));
  return at < 0 && dtype.startsWith('float') ? PRECISIONS.length - 1 : at;
}

const FIGURES = 3;
const BIT = { compared: 1, agrees: 2, byStatistics: 4, replayedA: 8, replayedB: 16 } as const;
const PRECISION_SHIFT = 5;
/** The least float32, so that an error never reads back as none. */
const LEAST = 2 ** -149;

/** The errors of all pairs by the position of the leading side's tensor, in 13 bytes each. */
export class PairErrors {
  readonly #bits: Uint8Array;
  /** Not written for a pair without error, so that its pages take no memory. */
  readonly #figures: Float32Array;

  constructor(count: number) {
    this.#bits = new Uint8Array(count);
    this.#figures = new Float32Array(count * FIGURES);
  }

  set(position: number, pair: ComparedPair): void {
    const { a, b, result } = pair;
    const [inA, inB] = [coarsenessOf(a.dtype), coarsenessOf(b.dtype)];
    this.#bits[position] =
      BIT.compared |
      (result.equal ? BIT.agrees : 0) |
      (hasValues(pair) ? 0 : BIT.byStatistics) |
      (a.replayed ? BIT.replayedA : 0) |
      (b.replayed ? BIT.replayedB : 0) |
      ((inA < 0 || inB < 0 ? 0 : Math.max(inA, inB) + 1) << PRECISION_SHIFT);
    const peak = errorOf(result);
    if (peak === 0 && result.equal) return;
    const isMeasured = result.sameShape && result.snr !== null;
    const at = position * FIGURES;
    this.#figures[at] = Math.max(peak, LEAST);
    this.#figures[at + 1] = isMeasured ? 10 ** (-Number(result.snr) / 20) : peak;
    this.#figures[at + 2] = isMeasured ? Number(result.maxAbs) : Infinity;
  }

  at(position: number): PairError | undefined {
    const bits = this.#bits[position];
    if (!bits) return undefined;
    const [peak, rms, maxAbs] = this.#figures.subarray(position * FIGURES, (position + 1) * FIGURES);
    return {
      peak,
      rms,
      maxAbs,
      agrees: (bits & BIT.agrees) !== 0,
      byStatistics: (bits & BIT.byStatistics) !== 0,
      precision: PRECISIONS[(bits >> PRECISION_SHIFT) - 1] ?? null,
      replayed: bits & (BIT.replayedA | BIT.replayedB),
    };
  }
}
