// What an operation does with a NaN that it is given and does not put out. The collector stores it with each task.
import type { NaNUse } from './format.js';

const ops = (names: string): ReadonlySet<string> => new Set(names.split(' '));

/** Guards exist to replace values, or treat a NaN as a missing value. */
const GUARDS = ops(
  'Where where Select SelectV2 Imputer nan_to_num nanToNum TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor',
);
/** They look at a tensor's shape, or for its NaNs, and compute nothing from its values. */
const TESTS = ops(
  'IsNaN IsNan isNaN isnan IsInf isinf isposinf isneginf IsFinite isfinite Shape Size ZerosLike OnesLike EyeLike RandomNormalLike RandomUniformLike',
);
/** Comparing a tensor with itself is a test for NaN. */
const COMPARISONS = ops('Equal NotEqual equal not_equal compare');
/** They copy some elements and leave the others. */
const SELECTIONS = ops(
  'Slice StridedSlice Split SplitV Gather GatherV2 GatherElements GatherND GatherNd Compress Trilu If Loop Scan shrink gather',
);

/** The op of the task in which the program reads a runtime's tensor. It is recorded only if the tensor holds a NaN. */
export const PROGRAM_READ = 'ProgramRead';

/** The op of the task that stands for one whole run of an ONNX model. */
export const ONNX_RUN = 'InferenceSession.run';

/** Notes about operations that can swallow a NaN of their own making. `check` adds them to a headline that names no NaN. */
export const UNSEEN = {
  compiled: "the values inside jax-js's compiled functions were not recorded",
  fusedRelu: 'the values before a fused relu were not recorded, and on wasm it turns a NaN into 0',
};

export const isGuard = (op: string): boolean => GUARDS.has(op);
export const isSplit = (op: string): boolean => op === 'Split';
/** Whether there may be a guard inside it that the dump does not show. */
export const isOpaque = (op: string): boolean => op === 'jit' || op === ONNX_RUN;

/** A task with no op goes by its name. So does a compiled function of jax-js that is a guard or a test. */
export function opName(op: string | undefined, name: string): string {
  if (op !== 'jit') return op ?? name;
  const compiled = name.slice(name.lastIndexOf('/') + 1);
  return GUARDS.has(compiled) || TESTS.has(compiled) ? compiled : op;
}

/**
 * What a selection leaves behind is gone for good only in a replayed graph, all of whose readers are known. Anywhere
 * else the program may still read it.
 */
export function nanUseOf(op: string, replayed: boolean, readsOneTensor = (): boolean => false): NaNUse {
  if (GUARDS.has(op)) return 'discards';
  if (SELECTIONS.has(op)) return replayed ? 'discards' : 'ignores';
  return TESTS.has(op) || (COMPARISONS.has(op) && readsOneTensor()) ? 'ignores' : 'computes';
}
