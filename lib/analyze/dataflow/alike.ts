import type { DumpTensor } from '../../read/dump.js';

const EXACT = ['nan', 'posInf', 'negInf', 'zeros', 'firstNaN', 'firstInf', 'min', 'max'] as const;

/** Whether two tensors have the same values, as far as their statistics tell. */
export function looksAlike(a: DumpTensor, b: DumpTensor): boolean {
  if (a.size !== b.size || a.maxAbs !== b.maxAbs || a.dtype !== b.dtype) return false;
  const [x, y] = [a.stats, b.stats];
  // The last digits of these two depend on where the collector cut the values into pieces.
  const isNear = (key: 'mean' | 'std') => Math.abs((x[key] ?? 0) - (y[key] ?? 0)) <= 1e-7 * a.maxAbs;
  return EXACT.every((key) => x[key] === y[key]) && isNear('mean') && isNear('std');
}
