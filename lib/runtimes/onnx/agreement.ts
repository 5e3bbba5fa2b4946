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

export const INCOMPARABLE = -Infinity;
/** The ratio of any error against a reference of zeros. */
const LOWEST_SNR = -60;

/** Quantizers and float16 magnify rounding past any tolerance, but not past a tenth of the signal. */
export const MAGNIFIED_ROUNDING_SNR = 20;

/** Many quantizers in a row can gather more error than that, but not half of the signal. */
export const QUANTIZED_CHAIN_SNR = 6;

/** `inFloat16` says that the value was computed from float16 ones, whatever its own type. */
export function agreementOf(value: DenseTensor, expected: DenseTensor, inFloat16: boolean): Agreement {
  const { equal, sameShape, maxAbs, snr } = compareTensors(value, expected, inFloat16 ? { precision: 'float16' } : {});
  if (value.dtype !== expected.dtype || !sameShape || (!equal && maxAbs === Infinity)) {
    return { agrees: false, snr: INCOMPARABLE, withinOneStep: false };
  }
  const withinOneStep = DTYPES[value.dtype].kind.endsWith('int') && Number(maxAbs) <= 1;
  if (maxAbs === 0) return { agrees: equal, snr: Infinity, withinOneStep };
  return { agrees: equal, snr: Math.max(LOWEST_SNR, (Number(snr) || 0) - zeroPointDecibels(expected)), withinOneStep };
}

/** The decibels that the mean adds to the power of 8-bit integers. It is mostly their zero point, which is no signal. */
function zeroPointDecibels({ dtype, data }: DenseTensor): number {
  if (dtype !== 'uint8' && dtype !== 'int8') return 0;
  const { mean, std } = decodeStats(statistics(DTYPES[dtype], data));
  return mean && std ? 10 * Math.log10(1 + (mean / std) ** 2) : 0;
}
