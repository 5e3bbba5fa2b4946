// What makes a result bad at level `watch`.
import { STAT } from '../../layout.js';
import { denseValues, statistics } from '../../native/kernels.js';
import { type View, viewOf } from '../../tensor/view.js';
import type { NamedTensor } from '../recorder.js';

export interface Fault {
  readonly kind: 'NaN' | 'Inf';
  /** Of the first output that holds it. */
  readonly name: string;
}

/** How many NaNs and infinities a tensor holds. */
export function countsIn(view: View): Record<Fault['kind'], number> {
  if (view.dtype.kind !== 'float' && view.dtype.kind !== 'complex') return { NaN: 0, Inf: 0 };
  const stats = statistics(view.dtype, denseValues(view));
  return { NaN: stats[STAT.nan], Inf: stats[STAT.posInf] + stats[STAT.negInf] };
}

const nonFinite = ([name, tensor]: NamedTensor) => countsIn(viewOf(tensor, name));

/** A NaN in an output, or an Inf when no input has one. The inputs are asked for only if an output has an Inf. */
export function faultIn(outputs: readonly NamedTensor[], inputs: () => readonly NamedTensor[]): Fault | undefined {
  const counts = outputs.map(nonFinite);
  for (const kind of ['NaN', 'Inf'] as const) {
    const index = counts.findIndex((count) => count[kind] > 0);
    if (index < 0) continue;
    if (kind === 'NaN' || inputs().every((input) => nonFinite(input).Inf === 0))
      return { kind, name: outputs[index][0] };
  }
  return undefined;
}

/** Finishes the sentence "it went wrong: ...". */
export const describeFault = ({ kind, name }: Fault): string => `${name} holds ${kind === 'NaN' ? 'a NaN' : 'an Inf'}`;

export const WANTED = 'the function "when" asked for it';
