// The tolerance of lib/native/tolerance.ts, as far as a tensor's statistics can show it.
import { OUTCOME } from '../../../layout.js';
import { comparePairs, type Rule } from '../../../native/compare.js';
import { incomparable, sameShape } from '../../../native/comparison.js';
import type { DumpTensor } from '../../../read/dump.js';
import { DTYPES } from '../../../tensor/dtypes.js';
import { isMaskValue } from '../../../tensor/mask.js';
import type { Stats } from '../../../tensor/stats.js';
import type { ComparedPair } from './pair.js';

type Measured = Pick<DumpTensor, 'stats' | 'size' | 'shape'>;

/** How far apart the two sides are in a statistic, how far they may be, and the size that this goes by. */
interface StatisticGap {
  name: keyof Stats;
  gap: number;
  allowed: number;
  scale: number;
}

const COUNTED = ['nan', 'posInf', 'firstNaN'] as const;
const COUNTED_WITH_INFINITIES = ['nan', 'posInf', 'negInf', 'firstNaN', 'firstInf'] as const;
const MEASURED = ['min', 'max', 'mean', 'std'] as const;

/** The mean and spread of the same values differ by this much with how they were summed. */
const SUMMING_NOISE = 1e-9;

const distance = (x: number | null, y: number | null) => Math.min(Math.abs((x ?? 0) - (y ?? 0)), Number.MAX_VALUE);
const finiteCount = ({ stats, size }: Measured) => size - stats.nan - stats.posInf - stats.negInf;
const lowestOf = ({ stats }: Measured) => (stats.negInf > 0 ? -Infinity : (stats.min ?? 0));

function rootMeanSquare({ mean, std }: Pick<Stats, 'mean' | 'std'>): number {
  return Math.min(Math.hypot(mean ?? 0, std ?? 0), Number.MAX_VALUE);
}

/** Whether the lowest values are two masks that stand for each other, as the kernel finds. */
function haveTwoMasks(a: Measured, b: Measured, rule: Rule): boolean {
  const lowest = [a, b].map(lowestOf);
  if (lowest[0] === lowest[1] || !lowest.every(isMaskValue)) return false;
  const [x, y] = lowest.map((value) => ({ dtype: DTYPES.float64, values: Float64Array.of(value) }));
  return comparePairs([{ count: 1, shape: [], rule, a: x, b: y }])[OUTCOME.maxAbs] === 0;
}

/** How many values are masked. Finite masks make up the mean, but for `slack` that other values may add. */
function maskedCount(tensor: Measured): { count: number; slack: number } {
  const { negInf, min, max, mean } = tensor.stats;
  if (min === null || !isMaskValue(min)) return { count: negInf, slack: 0 };
  const finite = finiteCount(tensor);
  return { count: negInf + ((mean ?? 0) / min) * finite, slack: Math.abs((2 * unmasked(max)) / min) * finite };
}

const unmasked = (value: number | null): number => (value === null || isMaskValue(value) ? 0 : value);

/** With masks of two kinds, only their number and the largest value can be compared. */
function maskedGaps(a: Measured, b: Measured, rule: Rule): StatisticGap[] {
  const [x, y] = [a, b].map(maskedCount);
  const scale = Math.abs(unmasked(b.stats.max));
  const gap = distance(unmasked(a.stats.max), unmasked(b.stats.max));
  const allowed = 0.5 + x.slack + y.slack + rule.steady * y.count;
  const miscount = Math.abs(x.count - y.count);
  return [
    { name: 'max', gap, allowed: (rule.atolPerScale + rule.rtol) * scale, scale },
    { name: 'mean', gap: miscount > allowed ? miscount : 0, allowed, scale: y.count },
  ];
}

/** The mean and spread of all values but the least or the greatest. */
function without(end: 'min' | 'max', tensor: Measured): { mean: number; std: number } {
  const count = finiteCount(tensor);
  const [mean, std] = [tensor.stats.mean ?? 0, tensor.stats.std ?? 0];
  const away = (tensor.stats[end] ?? 0) - mean;
  const left = std && Math.max(0, 1 - (away / std) ** 2 / (count - 1));
  return { mean: mean - away / (count - 1), std: std * Math.sqrt((left * count) / (count - 1)) };
}

function plainGaps(a: Measured, b: Measured, rule: Rule): StatisticGap[] {
  const { atol, rtol, atolPerScale, reach } = rule;
  const count = finiteCount(b);
  const [min, max] = [b.stats.min ?? 0, b.stats.max ?? 0];
  const rms = rootMeanSquare(b.stats);
  const peak = Math.max(-min, max);
  const most = Math.min(2 * reach * rms, isMaskValue(min) ? Math.abs(max) : peak);
  const least = Math.min(most, Math.max(rule.leastScale * most, atolPerScale && rule.grain / atolPerScale));

  // One outlier can be taken out of the mean and the spread. What several hide stays hidden.
  const end = max >= -min ? 'max' : 'min';
  const [restA, restB] = count > 2 ? [a, b].map((tensor) => without(end, tensor)) : [a.stats, b.stats];
  const restNoise = Math.sqrt(2 * SUMMING_NOISE) * rms;
  const rest = rootMeanSquare(restB) + restNoise;
  const hasOutlier = count > 2 && peak > reach * rest;
  const scaleOf = (size: number) => Math.min(most, Math.max(least, hasOutlier ? reach * Math.max(size, rest) : most));

  const extremes = (['min', 'max'] as const).map((name) => {
    const size = Math.abs(b.stats[name] ?? 0);
    const scale = scaleOf(size);
    const allowed = atol + atolPerScale * scale + rtol * size;
    return { name, gap: distance(a.stats[name], b.stats[name]), allowed, scale: Math.max(scale, size) };
  });
  // The errors of many values average out, unless a few large ones make up the sum.
  const largestShare = rms && peak / rms / Math.sqrt(count);
  const drift = atolPerScale > 0 ? rule.steady + (rtol + atolPerScale) * largestShare : rtol;
  // The rest may hold further large values, whose errors do not average out.
  const restAllowed = (atolPerScale * scaleOf(0)) / 4 + rtol * rest + restNoise;
  const sums = (['mean', 'std'] as const).flatMap((name) => {
    const allowed = atol + atolPerScale * least + (drift + SUMMING_NOISE) * rms;
    const whole = { name, gap: distance(a.stats[name], b.stats[name]), allowed, scale: Math.max(most, rms) };
    if (!hasOutlier || atolPerScale === 0) return [whole];
    const gap = distance(restA[name], restB[name]);
    return [whole, { name, gap, allowed: restAllowed, scale: Math.max(scaleOf(0), rest) }];
  });
  return [...extremes, ...sums];
}

/** Compares what two tensors would have in common if their values agreed. */
export function compareStatistics(tensorA: Measured, tensorB: Measured, rule: Rule): ComparedPair['result'] {
  const [a, b] = [tensorA.stats, tensorB.stats];
  const result = incomparable(sameShape(tensorA.shape, tensorB.shape));
  if (tensorA.size !== tensorB.size) return result;
  const described = (name: keyof Stats) => ({ name, a: a[name], b: b[name] });

  const masked = haveTwoMasks(tensorA, tensorB, rule);
  const gaps = (masked ? maskedGaps : plainGaps)(tensorA, tensorB, rule);
  const tolerance = { atol: rule.atol + rule.atolPerScale * Math.min(gaps[0].scale, gaps[1].scale), rtol: rule.rtol };
  const unlike = (masked ? COUNTED : COUNTED_WITH_INFINITIES).find((name) => a[name] !== b[name]);
  if (unlike)
    return { ...result, maxAbs: Infinity, maxRel: Infinity, error: Infinity, tolerance, statistic: described(unlike) };

  let [maxAbs, maxRel, error, furthest] = [0, 0, 0, 0];
  let statistic = tolerance.atol + tolerance.rtol === 0 && a.zeros !== b.zeros ? described('zeros') : null;
  for (const { name, gap, allowed, scale } of gaps) {
    error = Math.max(error, gap && gap / scale);
    if (gap - allowed > furthest) [furthest, statistic] = [gap - allowed, described(name)];
  }
  for (const name of masked ? (['max'] as const) : MEASURED) {
    const [x, y] = [a[name], b[name]].map((value) => (masked ? unmasked(value) : (value ?? 0)));
    maxAbs = Math.max(maxAbs, distance(x, y));
    maxRel = Math.max(maxRel, x === y ? 0 : distance(x, y) / Math.max(Math.abs(x), Math.abs(y)));
  }
  return { ...result, equal: result.sameShape && !statistic, maxAbs, maxRel, error, tolerance, statistic };
}
