// What makes a result bad at level `watch`.

import { denseStats, denseValues } from '../../native/kernels.js';
import type { NonFinite, Stats } from '../../tensor/stats.js';
import { type View, viewOf } from '../../tensor/view.js';
import type { NamedTensor } from '../recorder.js';

/** The more important first. */
export const KINDS = ['NaN', 'Inf'] as const;

export interface Fault {
  readonly kind: NonFinite;
  /** Of the first output that holds it. */
  readonly name: string;
}

export const countOf = (kind: NonFinite, stats: Stats | undefined): number =>
  stats ? (kind === 'NaN' ? stats.nan : stats.posInf + stats.negInf) : 0;

/** Undefined for a dtype that has no NaN or Inf. */
export function floatStats(view: View): Stats | undefined {
  const { kind, name } = view.dtype;
  return kind === 'float' || kind === 'complex' ? denseStats({ dtype: name, data: denseValues(view) }) : undefined;
}

const statsOf = ([name, tensor]: NamedTensor) => floatStats(viewOf(tensor, name));

/** A NaN in an output, or an Inf when no input has one. The inputs are asked for only if an output has an Inf. */
export function faultIn(outputs: readonly NamedTensor[], inputs: () => readonly NamedTensor[]): Fault | undefined {
  const stats = outputs.map(statsOf);
  for (const kind of KINDS) {
    const index = stats.findIndex((each) => countOf(kind, each) > 0);
    if (index < 0) continue;
    if (kind === 'NaN' || inputs().every((input) => countOf(kind, statsOf(input)) === 0))
      return { kind, name: outputs[index][0] };
  }
  return undefined;
}

/** Finishes the sentence "it went wrong: ...". */
export const describeFault = ({ kind, name }: Fault): string => `${name} holds ${kind === 'NaN' ? 'a NaN' : 'an Inf'}`;

export const WANTED = 'the function "when" asked for it';
