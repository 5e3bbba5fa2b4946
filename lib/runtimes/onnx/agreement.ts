// How far apart two computations of one value are.
import { compareTensors, type DenseTensor } from '../../native/comparison.js';
import { statistics } from '../../native/kernels.js';
import { DTYPES } from '../../tensor/dtypes.js';
import { decodeStats } from '../../tensor/stats.js';

export interface Agreement {
  /** Within the default tolerance, with NaNs and infinities in the same places. */
  readonly agrees: boolean;
  /** The signal-to-noise ratio in decibels. `INCOMPARABLE` if the types, the shapes or the places that are finite differ. */
  readonly snr: number;
  /** Whether they are integers that differ by 1 at most, as those of a quantizer do when its input rounds otherwise. */
  readonly withinOneStep: boolean;
}

export interface Closeness extends Agreement {
  /** The largest error of any value. */
  readonly maxAbs: number;
}

export const INCOMPARABLE = -Infinity;
/** The ratio of any error against a reference of zeros. */
const LOWEST_SNR = -60;

/** Quantizers and float16 magnify rounding past any tolerance, but not past a tenth of the signal. */
export const MAGNIFIED_ROUNDING_SNR = 20;

/** `inFloat16` says that the value was computed from float16 ones, whatever its own type. */
export function agreementOf(value: DenseTensor, expected: DenseTensor, inFloat16: boolean): Closeness {
  const comparison = compareTensors(value, expected, inFloat16 ? { precision: 'float16' } : {});
  const [agrees, maxAbs] = [comparison.equal, Number(comparison.maxAbs)];
  if (value.dtype !== expected.dtype || !comparison.sameShape || (!agrees && maxAbs === Infinity)) {
    return { agrees: false, snr: INCOMPARABLE, withinOneStep: false, maxAbs: Infinity };
  }
  const snr = maxAbs === 0 ? Infinity : Math.max(LOWEST_SNR, (comparison.snr || 0) - zeroPointDecibels(expected));
  return { agrees, snr, withinOneStep: DTYPES[value.dtype].kind.endsWith('int') && maxAbs <= 1, maxAbs };
}

/** The decibels that the mean adds to the power of 8-bit integers. It is mostly their zero point, which is no signal. */
function zeroPointDecibels({ dtype, data }: DenseTensor): number {
  if (dtype !== 'uint8' && dtype !== 'int8') return 0;
  const { mean, std } = decodeStats(statistics(DTYPES[dtype], data));
  return mean && std ? 10 * Math.log10(1 + (mean / std) ** 2) : 0;
}
