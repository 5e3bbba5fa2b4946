import { isDeepStrictEqual } from 'node:util';
import { listedFailures, nanAsides, nanOriginOf } from '../../analyze/check/asides.js';
import { discardSentence, failureSentence } from '../../analyze/check/findings.js';
import { causeSentence } from '../../analyze/check/float16.js';
import type { CheckFinding, CheckReport, CheckTopic, FailedTask } from '../../analyze/check/report.js';
import { exportedFrom, locationOf, taskLabel, whereabouts } from '../../analyze/finding.js';
import { commandLine } from '../../analyze/reduce-command.js';
import { formatCount, plural } from '../../format.js';
import { ONNX_RUN } from '../../native/nan-use.js';
import type { Hole } from '../../read/dump.js';
import { printable, shellWord } from '../../text.js';
import { type Colors, SEVERITY_COLORS } from '../output.js';
import { magnitudeSections, summaryLines } from './summary-lines.js';
import { indented, originLines, suspectLines, taskLines } from './task-lines.js';

const LISTED_TASKS = 5;

/** What stands under each finding, before its caveats. */
const DETAILS: Record<CheckTopic, (report: CheckReport, colors: Colors, finding: CheckFinding) => string[]> = {
  nan: nanDetails,
  'other-nan': nanDetails,
  inf: ({ infs, nanOrigin }, colors, { item = 0 }) =>
    nanOrigin && infs.first[item].mask ? [] : originLines(infs.first[item], colors),
  discarded: (report) =>
    report.discarded.first.slice(1, LISTED_TASKS).map((it) => printable(discardSentence(it, report))),
  suspect: ({ suspects }, colors, { item = 0 }) => suspectLines(suspects[item], colors),
  disagreement: () => [],
  watch: () => [],
  float16: keepDetails,
  ending: unfinishedDetails,
  failed: failureDetails,
  damaged: (report) => [
    ...reasons(report, 'damaged'),
    ...(report.verified || report.kind === 'file'
      ? []
      : ['Only the index was read. "tensordump check --verify" tests every record.']),
  ],
  dropped: (report) => reasons(report, 'dropped'),
  verdict: ({ recorded, watched, kind, holes, notes }) =>
    recorded + watched === 0 && kind === 'run' && holes.length + notes.length === 0
      ? [
          'No model was captured, and the program made no call of record or beginTask.',
          'A model is captured under "tensordump run" or "node --import tensordump/register", or after attach().',
        ]
      : [],
};

/** The report for people: the answer on the first line, and each further finding in a section of its own. */
export function reportLines(report: CheckReport, colors: Colors): string[] {
  const sections = report.findings.map((finding) => {
    const { topic, severity, text, caveats, location, command } = finding;
    const details = [...(location ? [location] : []), ...DETAILS[topic](report, colors, finding)];
    const isAboutNaN = nanOriginOf(report, finding) !== null;
    const remarks = isAboutNaN ? [...caveats.map(colors.yellow), ...(topic === 'nan' ? spread(report) : [])] : caveats;
    const gap = remarks.length > 0 && (isAboutNaN || details.includes('')) && details.at(-1) !== '' ? [''] : [];
    const next = command ? ['', commandLine(command)] : [];
    return [
      colors.bold(colors[SEVERITY_COLORS[severity]](text)),
      ...indented([...details, ...gap, ...remarks, ...next]),
    ];
  });
  const all = [...sections, ...magnitudeSections(report, colors), summaryLines(report, colors)];
  return all.flatMap((section, i) => (i > 0 ? ['', ...section] : section));
}

function reasons({ holes }: CheckReport, wanted: Hole['cause']): string[] {
  return holes
    .filter(({ cause }) => cause === wanted)
    .map(({ reason, count }) => `${count === null ? '' : `${plural(count, 'tensor')}: `}${printable(reason)}`);
}

/** A paragraph under a finding: a sentence in bold, and its details. */
const aside = (sentence: string, details: string[], colors: Colors): string[] => [
  '',
  colors.bold(printable(sentence)),
  ...indented(details),
];

function nanDetails(report: CheckReport, colors: Colors, finding: CheckFinding): string[] {
  const nanOrigin = nanOriginOf(report, finding);
  if (!nanOrigin) return [];
  const asides = nanAsides(nanOrigin, report).flatMap(({ origin, sentence }) => {
    if (origin !== nanOrigin.fromInf) return aside(sentence, originLines(origin, colors), colors);
    const exported = printable(exportedFrom(origin.task ?? {}));
    const { via } = nanOrigin.fromInf;
    const named = via.length > 6 ? [...via.slice(0, 3), `${formatCount(via.length - 5)} more`, ...via.slice(-2)] : via;
    return [
      ...aside(sentence, [...(exported ? [exported] : []), ...originLines(origin, colors)], colors),
      ...(via.length > 0 ? [`  passed on in ${printable(named.join(' → '))}`] : []),
    ];
  });
  return [...originLines(nanOrigin, colors), ...asides];
}

function spread({ tensorsWithNaN, nanOrigin, otherNaNs: { count, untraced } }: CheckReport): string[] {
  if (count + untraced > 0 || nanOrigin?.steps !== 1) {
    const origins = count > 0 ? `, from ${untraced > 0 ? 'at least ' : ''}${formatCount(count + 1)} origins` : '';
    return [`In all, ${formatCount(tensorsWithNaN)} tensors hold a NaN${origins}.`];
  }
  return tensorsWithNaN > 1 ? [`${plural(tensorsWithNaN - 1, 'more tensor holds', 'more tensors hold')} a NaN.`] : [];
}

/** The lines under a task that has no finding of its own. */
function locatedLines(task: CheckReport['unfinished'][number], colors: Colors): string[] {
  const location = locationOf(task);
  return [...(location ? [location] : []), ...taskLines(task, colors)];
}

/** With no options, `replay` takes the step of the first finding. */
function replayAdvice({ step, label }: CheckReport['unfinished'][number], { findings }: CheckReport): string {
  const options = findings[0].topic === 'ending' ? '' : ` --step ${step}${label ? ` --label ${shellWord(label)}` : ''}`;
  return printable(
    `"tensordump replay${options}" runs this step again. If a node crashes or hangs then, it names the node.`,
  );
}

function unfinishedDetails(report: CheckReport, colors: Colors): string[] {
  const [newest, ...older] = report.unfinished.slice(-LISTED_TASKS).reverse();
  if (!newest) return [];
  const unlisted = report.unfinished.length - LISTED_TASKS;
  return [
    ...taskLines(newest, colors),
    // A replay that came no further than this has a note that says why.
    ...(newest.op === ONNX_RUN && report.notes.length === 0 ? [replayAdvice(newest, report)] : []),
    ...older.flatMap((task) =>
      aside(`Also open: ${taskLabel(task)}${whereabouts(task, report.processes)}`, locatedLines(task, colors), colors),
    ),
    ...(unlisted > 0 ? ['', `--json lists the ${plural(unlisted, 'older task')} too.`] : []),
  ];
}

function failureDetails(report: CheckReport, colors: Colors): string[] {
  const { first: tasks } = report.failed;
  const [first, ...later] = listedFailures(report);
  if (!first) return [];
  // The outermost task that the error went through has the request's own inputs.
  const callerLines = (task: FailedTask): string[] => {
    const after = tasks
      .slice(tasks.indexOf(task) + 1)
      .filter(({ process }) => isDeepStrictEqual(process, task.process));
    const next = after.findIndex(({ passedOn }) => !passedOn);
    const caller = (next < 0 ? after : after.slice(0, next)).at(-1);
    return caller ? [printable(`inside ${taskLabel(caller)}`), ...indented(taskLines(caller, colors))] : [];
  };
  return [
    ...first.error.trim().split('\n').slice(1, 10).map(printable),
    ...taskLines(first, colors),
    ...callerLines(first),
    ...later.flatMap((task) =>
      aside(failureSentence(task, report), [...locatedLines(task, colors), ...callerLines(task)], colors),
    ),
  ];
}

/** The list is Python, with one name a line. */
function keepDetails({ float16: { keep, advice } }: CheckReport): string[] {
  if (!keep?.length || !advice) return [];
  const [, ...later] = advice.causes.slice(0, LISTED_TASKS);
  const unlisted = advice.causes.length - LISTED_TASKS;
  return [
    ...later.map(causeSentence),
    ...(unlisted > 0 ? [`--json lists ${plural(unlisted, 'more such node')}.`] : []),
    '',
    'node_block_list = [',
    ...keep.map((name) => `    ${JSON.stringify(name)},`),
    ']',
    '',
  ].map(printable);
}
