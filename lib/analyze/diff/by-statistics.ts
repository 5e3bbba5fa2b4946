import type { Rule } from '../../native/compare.js';
import { incomparable, sameShape } from '../../native/comparison.js';
import type { DumpTensor } from '../../read/dump.js';
import type { Stats } from '../../tensor/stats.js';
import type { ComparedPair } from './pair.js';

const EXACT = ['nan', 'posInf', 'negInf', 'firstNaN', 'firstInf'] as const;
const MEASURED = ['min', 'max', 'mean', 'std'] as const;

/** As in native/kernels/compare.h. */
const [SENTINEL, OUTLIER] = [8192, 16];
/** The mean and spread of the same values differ by this much with how they were summed. */
const SUMMING_NOISE = 1e-9;

/** Compares what two tensors would have in common if each of their values were within the tolerance. */
export function compareStatistics(tensorA: DumpTensor, tensorB: DumpTensor, rule: Rule): ComparedPair['result'] {
  const [a, b] = [tensorA.stats, tensorB.stats];
  const result = incomparable(sameShape(tensorA.shape, tensorB.shape));
  if (tensorA.size !== tensorB.size) return result;
  const described = (name: keyof Stats) => ({ name, a: a[name], b: b[name] });

  const rms = Math.min(Math.hypot(b.mean ?? 0, b.std ?? 0), Number.MAX_VALUE);
  const masked = (b.min ?? 0) <= -SENTINEL;
  const scale = Math.min(OUTLIER * rms, masked ? Math.abs(b.max ?? 0) : tensorB.maxAbs);
  const tolerance = { atol: rule.atol + rule.atolPerScale * scale, rtol: rule.rtol };
  const unlike = EXACT.find((name) => a[name] !== b[name]);
  if (unlike)
    return { ...result, maxAbs: Infinity, maxRel: Infinity, error: Infinity, tolerance, statistic: described(unlike) };

  let [maxAbs, maxRel, furthest] = [0, 0, 0];
  let statistic = tolerance.atol + tolerance.rtol === 0 && a.zeros !== b.zeros ? described('zeros') : null;
  for (const name of MEASURED) {
    const [x, y] = [a[name] ?? 0, b[name] ?? 0];
    const error = Math.min(Math.abs(x - y), Number.MAX_VALUE);
    const summed = name === 'mean' || name === 'std';
    const excess = error - tolerance.atol - (summed ? (rule.rtol + SUMMING_NOISE) * rms : rule.rtol * Math.abs(y));
    maxAbs = Math.max(maxAbs, error);
    maxRel = Math.max(maxRel, error && error / Math.max(Math.abs(x), Math.abs(y)));
    if (excess > furthest) [furthest, statistic] = [excess, described(name)];
  }
  const equal = result.sameShape && !statistic;
  return { ...result, equal, maxAbs, maxRel, error: maxAbs && maxAbs / scale, tolerance, statistic };
}
