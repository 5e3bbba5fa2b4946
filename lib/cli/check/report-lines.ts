import {
  type Finding,
  failureSentence,
  findings,
  originSentence,
  type Topic,
  taskLabel,
  whereabouts,
} from '../../analyze/check/findings.js';
import type { CheckReport, Origin } from '../../analyze/check/report.js';
import { formatCount, plural } from '../../format.js';
import type { Hole } from '../../read/dump.js';
import { printable } from '../../text.js';
import type { Colors } from '../colors.js';
import { magnitudeSections, summaryLines } from './summary-lines.js';
import { indented, originLines, taskLines } from './task-lines.js';

const LISTED_TASKS = 5;

const HOLE_VERBS: Record<Hole['cause'], string> = {
  dropped: 'dropped',
  overwritten: 'overwritten',
  filtered: 'filtered out',
  skipped: 'skipped',
  damaged: 'damaged',
};

/** What stands under each finding. */
const DETAILS: Record<Topic, (report: CheckReport, colors: Colors) => string[]> = {
  nan: nanDetails,
  inf: infDetails,
  ending: unfinishedDetails,
  failed: failureDetails,
  damaged: (report) => [
    ...reasons(report, 'damaged'),
    ...(report.verified || report.kind === 'file'
      ? []
      : ['Only the index was read. "tensordump check --verify" tests every record.']),
  ],
  dropped: (report) => reasons(report, 'dropped'),
  verdict: ({ recorded, kind, holes, notes }) =>
    recorded === 0 && kind === 'run' && holes.length + notes.length === 0
      ? ['The program ran no model on a supported runtime, and made no call of record or beginTask.']
      : [],
};

/** The report for people: the answer on the first line, and each further finding in a section of its own. */
export function reportLines(report: CheckReport, colors: Colors): string[] {
  const paints: Record<Finding['severity'], (text: string) => string> = {
    error: colors.red,
    warning: colors.yellow,
    fine: colors.green,
  };
  const sections = findings(report).map(({ topic, severity, text }) => [
    colors.bold(paints[severity](text)),
    ...indented(DETAILS[topic](report, colors)),
  ]);
  const all = [...sections, ...magnitudeSections(report, colors), summaryLines(report, colors)];
  return all.flatMap((section, i) => (i > 0 ? ['', ...section] : section));
}

function reasons({ holes }: CheckReport, wanted: Hole['cause']): string[] {
  return holes
    .filter(({ cause }) => cause === wanted)
    .map(({ reason, count }) => `${count === null ? '' : `${plural(count, 'tensor')}: `}${printable(reason)}`);
}

function nanDetails(report: CheckReport, colors: Colors): string[] {
  const { nanOrigin, bornLater, tensorsWithNaN } = report;
  if (!nanOrigin) return [];
  const { kind, task, fromInf, missingBefore } = nanOrigin;
  const lines = originLines(nanOrigin, colors);
  const aside = (sentence: string, origin: Origin) =>
    lines.push('', colors.bold(printable(sentence)), ...indented(originLines(origin, colors)));
  if (fromInf) {
    aside(`It comes from an ${originSentence('Inf', fromInf, report)}`, fromInf);
    const { via } = fromInf;
    const named = via.length > 6 ? [...via.slice(0, 3), `${formatCount(via.length - 5)} more`, ...via.slice(-2)] : via;
    if (via.length > 0) lines.push(`  passed on in ${printable(named.join(' → '))}`);
  }
  if (bornLater) aside(`Later, another ${originSentence('NaN', bornLater, report)}`, bornLater);

  const missing = missingBefore.map((cause) => HOLE_VERBS[cause]).join(' or ');
  const remarks = [
    missing && colors.yellow(`The true origin may be earlier: tensors before it were ${missing}.`),
    !missing && kind === 'fed' && 'No recorded operation made it: look at the code that prepares this input.',
    !missing &&
      kind === 'seen' &&
      task &&
      task.inputs.length === 0 &&
      "The task's inputs were not recorded, so it may only have passed the NaN on.",
    tensorsWithNaN > 1 && `${plural(tensorsWithNaN - 1, 'more tensor holds', 'more tensors hold')} a NaN.`,
  ].filter((remark) => typeof remark === 'string' && remark !== '') as string[];
  return remarks.length > 0 ? [...lines, '', ...remarks] : lines;
}

function infDetails({ infOrigin, infLedToNaN, firstNaN }: CheckReport, colors: Colors): string[] {
  if (!infOrigin) return [];
  const { posInf, min, max } = infOrigin.tensor.stats;
  const isMask = posInf === 0 && (min ?? 0) === 0 && (max ?? 0) === 0 && infOrigin.cause === null;
  const verdict =
    infLedToNaN === null
      ? 'The dump does not show whether it led to the NaN.'
      : firstNaN
        ? 'It did not lead to the NaN.'
        : 'It led to no NaN.';
  return [...(firstNaN ? [] : originLines(infOrigin, colors)), `${isMask ? 'It looks like a mask. ' : ''}${verdict}`];
}

function unfinishedDetails(report: CheckReport, colors: Colors): string[] {
  const [newest, ...older] = report.unfinished.slice(-LISTED_TASKS).reverse();
  if (!newest) return [];
  const unlisted = report.unfinished.length - LISTED_TASKS;
  return [
    ...taskLines(newest, colors),
    ...older.flatMap((task) => [
      '',
      colors.bold(printable(`Also open: ${taskLabel(task)}${whereabouts(task, report)}`)),
      ...indented(taskLines(task, colors)),
    ]),
    ...(unlisted > 0 ? ['', `--json lists the ${plural(unlisted, 'older task')} too.`] : []),
  ];
}

function failureDetails(report: CheckReport, colors: Colors): string[] {
  const [first, ...later] = report.failed.first.slice(0, LISTED_TASKS);
  const unlisted = report.failed.count - 1 - later.length;
  return [
    ...first.error.trim().split('\n').slice(1, 10).map(printable),
    ...taskLines(first, colors),
    ...later.flatMap((task) => [
      '',
      colors.bold(printable(failureSentence(task, report))),
      ...indented(taskLines(task, colors)),
    ]),
    ...(unlisted > 0 ? ['', `${plural(unlisted, 'more task')} failed.`] : []),
  ];
}
