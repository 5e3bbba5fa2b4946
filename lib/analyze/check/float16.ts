// What `check` says of a run that `replay --precision float16` made.
import { formatNumber, formatPercent, plural } from '../../format.js';
import type { Float16Cause } from '../../replayed.js';
import { finding, taskLabel } from '../finding.js';
import type { CheckFacts, CheckFinding } from './report.js';

/** Over this share of an output's largest value, the list is not called enough. */
const CLOSE = 0.05;

export function causeSentence(cause: Float16Cause): string {
  const label = taskLabel(cause);
  if (cause.kind === 'overflow') return `${label} overflows: it reaches ${formatNumber(cause.size)}`;
  if (cause.kind === 'error') return `${label} is off by ${formatPercent(cause.size ?? 0)} of its largest value`;
  return `${label} gives NaN or Inf`;
}

/** Null for any other dump. */
export function float16Finding({ float16: { keep, advice } }: CheckFacts): CheckFinding | null {
  if (!keep || !advice) return null;
  const { causes, unnamed, error } = advice;
  const isClose = error !== null && error <= CLOSE;
  const outputs =
    error === null
      ? 'an output holds NaN or Inf'
      : `the outputs differ from float32's by ${formatPercent(error)} of their largest value`;
  const caveats = [
    unnamed > 0 &&
      `${plural(unnamed, 'node to keep has', 'nodes to keep have')} no name in the file, and a converter needs one. Name the nodes, and replay again.`,
    "This holds for the step's own inputs. Others may reach larger values.",
  ];
  if (keep.length === 0) {
    const text = isClose
      ? `Float16 holds this step: ${outputs}`
      : `In float16 ${outputs}, and no few nodes are the cause`;
    return finding('float16', isClose ? 'fine' : 'warning', text, { caveats });
  }
  const first = causes.length > 0 ? `. First, ${causeSentence(causes[0])}` : '';
  const result = isClose ? `With them kept, ${outputs}.` : `That is not enough: with them kept, ${outputs}.`;
  const text = `Keep ${plural(keep.length, 'node')} in float32 for a float16 device${first}`;
  return finding('float16', 'warning', text, { caveats: [result, ...caveats] });
}
