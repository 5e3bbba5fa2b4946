// What an operation does with a NaN that it is given and does not put out. The collector stores it with each task.
import type { NaNUse } from './format.js';

const ops = (names: string): ReadonlySet<string> => new Set(names.split(' '));

/** They are there to replace values. */
const GUARDS = ops('Where where Select SelectV2 select Imputer nan_to_num nanToNum');
/** They look at a tensor's shape, or for its NaNs, and compute nothing from its values. */
const TESTS = ops(
  'IsNaN IsNan isNaN isnan IsInf isinf IsFinite isfinite Shape Size ZerosLike OnesLike EyeLike RandomNormalLike RandomUniformLike',
);
/** Of a tensor with itself, they are a test for NaN. */
const COMPARISONS = ops('Equal NotEqual equal not_equal compare');
/** They copy some elements and leave the others. */
const SELECTIONS = ops(
  'Slice StridedSlice Split SplitV Gather GatherV2 GatherElements GatherND GatherNd Compress Trilu If Loop shrink gather',
);

export const isGuard = (op: string): boolean => GUARDS.has(op);

/**
 * What a selection leaves behind is gone for good only in a replayed graph, all of whose readers are known. Anywhere
 * else the program may still read it.
 */
export function nanUseOf(op: string, replayed: boolean, readsOneTensor = (): boolean => false): NaNUse {
  if (GUARDS.has(op)) return 'discards';
  if (SELECTIONS.has(op)) return replayed ? 'discards' : 'ignores';
  return TESTS.has(op) || (COMPARISONS.has(op) && readsOneTensor()) ? 'ignores' : 'computes';
}
