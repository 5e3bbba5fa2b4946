// Tells an Inf that is a fault from a mask, and what an operation does to a NaN or an Inf that it does not put out.
// It follows `check`, but decides as the program runs.
import { isOpaque, nanUseOf, opName } from '../../native/nan-use.js';
import { countOf } from '../../record/watch/fault.js';
import { fillRangeOf } from '../../tensor/mask.js';
import type { Stats } from '../../tensor/stats.js';
import type { OperationCall } from './operation.js';

/** An operation that has just run. `stats` is undefined for an output that is finite. */
export interface Observation {
  readonly call: Omit<OperationCall, 'inputs'>;
  /** Each tensor is known by an object that its aliases share. */
  readonly inputs: readonly object[];
  readonly outputs: readonly { readonly key: object; readonly name: string; readonly stats: Stats | undefined }[];
  /** Of the inputs that are floats. It takes a pass over them. */
  inputStats(): Stats[];
}

/** It holds zeros and -Inf, and nothing else. */
export const looksLikeMask = ({ nan, posInf, zeros, min, max }: Stats): boolean =>
  nan + posInf === 0 && zeros > 0 && min === 0 && max === 0;

/** Whether the operation computed this Inf, and neither was given one nor made it from a finite mask. */
export function isNewInf({ call, inputStats }: Observation, { posInf }: Stats): boolean {
  const isInfinite = (value: unknown) => value === Infinity || value === -Infinity;
  if (Object.values(call.options.scalars ?? {}).some(isInfinite)) return false;
  const inputs = inputStats();
  if (inputs.length === 0 || inputs.some((stats) => countOf('Inf', stats) > 0)) return false;
  return posInf > 0 || !(call.compiled?.hasMaskConstant() || inputs.some(({ min }) => min && fillRangeOf(min)));
}

/** The -Inf of `log(0)` is exact, and `exp`, `softmax` or a clip takes it back without harm. */
export const isLogOfZero = ({ call }: Observation, { posInf }: Stats): boolean =>
  posInf === 0 && /^log(1p)?$/i.test(call.options.op);

export const isAddition = ({ call }: Observation): boolean => /^add/i.test(call.options.op);

/** A compiled function may have a guard inside, so it gets the benefit of the doubt. */
export function useOf({ call, inputs }: Observation): ReturnType<typeof nanUseOf> {
  const op = opName(call.options.op, call.task);
  return isOpaque(op) ? 'discards' : nanUseOf(op, false, () => inputs.length === 2 && inputs[0] === inputs[1]);
}

/** For an operation that puts out no NaN: whether it has computed with one. */
export const swallowsNaN = (observation: Observation): boolean =>
  useOf(observation) === 'computes' && observation.inputStats().some(({ nan }) => nan > 0);
