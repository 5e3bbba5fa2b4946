import { formatCount, formatShape, plural, positionOf } from '../../format.js';
import type { Status } from '../../read/dump.js';
import { printable } from '../../text.js';
import type { CheckReport, Origin, TaskReport } from './report.js';
import type { Fault } from './scan.js';

export type Topic = 'nan' | 'ending' | 'failed' | 'damaged' | 'dropped' | 'verdict' | 'inf';

/** One sentence of a report, safe to print on a terminal. */
export interface Finding {
  readonly topic: Topic;
  /** Only an `error` makes the report not `ok`. */
  readonly severity: 'error' | 'warning' | 'fine';
  readonly text: string;
}

const ENDINGS: Record<Status, string> = {
  complete: 'The run completed',
  running: 'The run is still going',
  aborted: 'The run was aborted',
  killed: 'The run was killed',
  failed: 'The dump could not be written to the end',
};

/** The answer in one line: the first NaN, or else what went wrong with the run, or else that all is well. */
export function headline(report: CheckReport): string {
  return findings(report)[0].text;
}

/** What the report has to say, the most important first. Never empty. */
export function findings(report: CheckReport): Finding[] {
  const { nanOrigin, infOrigin, status, unfinished, failed, damaged, dropped } = report;
  const found: Finding[] = [];
  const add = (topic: Topic, severity: Finding['severity'], text: string) =>
    found.push({ topic, severity, text: printable(text) });

  if (nanOrigin) add('nan', 'error', originSentence('NaN', nanOrigin, report));
  if (status !== 'complete') add('ending', 'error', endingSentence(report));
  if (damaged > 0) add('damaged', 'error', `The dump is damaged in ${plural(damaged, 'place')}`);
  if (dropped > 0) add('dropped', 'error', `${plural(dropped, 'tensor was', 'tensors were')} dropped, and not checked`);
  // The task that failed says more than the exit code that followed from it.
  if (failed.first.length > 0) {
    add('failed', 'warning', failureSentence(failed.first[0], report));
    if (status === 'aborted') found.splice(nanOrigin ? 1 : 0, 0, ...found.splice(-1));
  }
  if (status === 'complete' && unfinished.length > 0) add('ending', 'warning', endingSentence(report));
  if (!nanOrigin) add('verdict', report.recorded === 0 ? 'warning' : 'fine', verdictSentence(report));
  const isBesideNaN = nanOrigin && JSON.stringify(nanOrigin.tensor) === JSON.stringify(infOrigin?.tensor);
  if (infOrigin && !report.infLedToNaN && !isBesideNaN) add('inf', 'warning', originSentence('Inf', infOrigin, report));
  return found;
}

/** `Conv_3 (Conv)`, with the op left out where the name is the op. */
export function taskLabel({ name, op, phase }: Pick<TaskReport, 'name'> & Partial<TaskReport>): string {
  const remarks = [op !== name && op, phase === 'backward' && phase].filter(Boolean);
  return remarks.length > 0 ? `${name} (${remarks.join(', ')})` : name;
}

/** `y of dense`, or only the name where that already tells the task. */
export function tensorLabel({ name, task }: { name: string; task: string | null }): string {
  return task === null || name.startsWith(task) ? name : `${name} of ${task}`;
}

/** ` at step 3 on rank 1`. The rank is named only if it tells something. */
export function whereabouts({ step, rank }: { step: number | null; rank: number }, { ranks }: CheckReport): string {
  return `${step === null ? '' : ` at step ${step}`}${ranks.length > 1 || rank > 0 ? ` on rank ${rank}` : ''}`;
}

export function originSentence(fault: Fault, origin: Origin, report: CheckReport): string {
  const { kind, tensor, index, task, cause } = origin;
  const element = tensor.name + (tensor.shape.length > 0 ? formatShape(positionOf(index, tensor.shape)) : '');
  const where = whereabouts(tensor, report);
  const label = task ? taskLabel(task) : tensor.task;
  if (kind === 'born') return `${fault} born in ${label}${where}, in ${element}${cause ? `: ${cause}` : ''}`;
  if (kind === 'fed') return `${fault} fed to ${label}${where}, in its input ${element}`;
  const owner = label === null ? '' : `, ${tensor.partial ? 'a partial' : 'an'} output of ${label}`;
  return `${fault} first seen in ${element}${owner}${where}`;
}

export function failureSentence(task: TaskReport & { error: string }, report: CheckReport): string {
  return `${taskLabel(task)} failed${whereabouts(task, report)}: ${task.error.trim().split('\n')[0]}`;
}

function endingSentence(report: CheckReport): string {
  const { status, reason, unfinished } = report;
  const ending = ENDINGS[status] + (reason ? ` (${reason})` : '');
  // The newest is the innermost, which is the one that hangs.
  const task = unfinished.at(-1);
  if (!task) return ending;
  const others = unfinished.length > 1 ? `, with ${plural(unfinished.length - 1, 'other task')} open` : '';
  const named = `${taskLabel(task)}${whereabouts(task, report)}`;
  return status === 'complete' ? `${ending}, but ${named} never ended${others}` : `${ending} inside ${named}${others}`;
}

function verdictSentence({ recorded, checked, tensorsWithInf, kind, holes }: CheckReport): string {
  if (recorded === 0) {
    if (kind === 'file') return 'There are no tensors to check';
    return `Nothing was recorded${holes.length > 0 ? `: ${holes[0].reason}` : ', so nothing was checked'}`;
  }
  const tensors = plural(checked, 'tensor');
  if (tensorsWithInf === 0) return `No NaN or Inf in ${tensors}`;
  return `No NaN in ${tensors}; ${formatCount(tensorsWithInf)} ${tensorsWithInf === 1 ? 'holds' : 'hold'} an Inf`;
}
