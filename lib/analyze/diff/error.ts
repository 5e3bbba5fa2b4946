// What is kept of each pair's error, so that it can be followed through the graph.
import type { Dtype } from '../../tensor/dtypes.js';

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

/** Whether it holds integers or booleans. */
export const isIntegral = ({ dtype }: { readonly dtype: Dtype }): boolean => coarsenessOf(dtype) < 0;
