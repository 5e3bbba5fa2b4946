// The findings of `check`, as sentences.

import { formatCount, formatShape, plural, positionOf } from '../../format.js';
import { UNSEEN } from '../../native/nan-use.js';
import { shortMessage } from '../../onnx/messages.js';
import type { Disagreement } from '../../read/dump.js';
import type { NonFinite } from '../../tensor/stats.js';
import { disagreementSentence } from '../disagreement.js';
import { finding, labelList, limitSuffix, type Maybe, notLookedAt, taskLabel, whereabouts } from '../finding.js';
import { mayBeOptimizer } from '../reduce-command.js';
import { endingFinding, killedFinding } from './endings.js';
import { float16Finding } from './float16.js';
import type { CheckFacts, CheckFinding, CheckReport, InfOrigin, NaNOrigin, Origin, TaskReport } from './report.js';
import { cleanWatchSentence, onlyCounted, watchFinding } from './watch.js';

const LISTED = 5;

/** The answer in one line: the NaN that matters, or else what went wrong with the run, or else that all is well. */
export function headline(report: CheckReport): string {
  return report.findings[0].text;
}

/** What the report has to say, the most important first. Never empty. */
export function findingsOf(facts: CheckFacts): CheckFinding[] {
  const { nanOrigin, status, unfinished, failed, damaged, dropped, checked } = facts;
  const failure = failed.count > 0 && failureFinding(facts);
  const errors = [
    status !== 'complete' && endingFinding(facts),
    damaged > 0 && finding('damaged', 'error', `The dump is damaged in ${plural(damaged, 'place')}`),
    dropped > 0 &&
      finding('dropped', 'error', `${plural(dropped, 'tensor was', 'tensors were')} dropped, and not checked`),
  ];
  const killed = status === 'complete' && unfinished.length === 0 && killedFinding(facts);
  // A pool kills its workers as a matter of course, and a job does not.
  const isJob = facts.ranks.length > 1;
  const isLabelMissing = facts.label !== null && checked + failed.count + unfinished.length === 0;
  const [first, ...rest] = [
    isLabelMissing && missingLabelFinding(facts),
    nanOrigin && nanFinding(nanOrigin, facts),
    ...otherNaNFindings(facts),
    // The task that failed says more than the exit code that followed from it.
    ...(status === 'aborted' ? [failure, ...errors] : [...errors, failure]),
    status === 'complete' && unfinished.length > 0 && endingFinding(facts),
    isJob && killed,
    float16Finding(facts),
    // An output that the optimizer changed, or may have, is wrong. So "No NaN" must not be the answer.
    ...disagreementFindings(facts, mayBeOptimizer),
    !nanOrigin && !isLabelMissing && verdictFinding(facts),
    facts.label === null && watchFinding(facts),
    !isJob && killed,
    ...suspectFindings(facts),
    ...disagreementFindings(facts, (found) => !mayBeOptimizer(found)),
    ...infFindings(facts),
    discardFinding(facts),
  ].filter((found) => found !== false && found !== null);
  // The finding about drops or damage has just said so.
  const holes = checked + facts.watched === 0 ? [] : facts.holes.filter(({ cause }) => cause !== first.topic);
  const unseen = first.topic === 'verdict' ? Object.values(UNSEEN).filter((note) => facts.notes.includes(note)) : [];
  // Beside a NaN, the other steps that went wrong change nothing. Without one, they may have held it.
  const gaps = [...notLookedAt(holes), ...(nanOrigin ? [] : [...onlyCounted(facts), ...unseen])];
  return [{ ...first, text: first.text + limitSuffix(gaps) }, ...rest];
}

/** @internal */
export function originSentence(fault: NonFinite, origin: Origin, { processes }: CheckFacts): string {
  const { kind, tensor, index, task, cause } = origin;
  const element = tensor.name + (tensor.shape.length > 0 ? formatShape(positionOf(index, tensor.shape)) : '');
  const where = whereabouts({ ...tensor, between: task?.between }, processes);
  const label = task ? taskLabel(task) : tensor.task;
  if (kind === 'born') return `${fault} born in ${label}${where}, in ${element}${cause ? `: ${cause}` : ''}`;
  if (kind === 'fed') return `${fault} fed to ${label}${where}, in its input ${element}`;
  const role = tensor.partial ? 'a partial output' : `an ${tensor.role}`;
  return `${fault} first seen in ${element}${label === null ? '' : `, ${role} of ${label}`}${where}`;
}

const ONLY_IN = {
  float16: {
    lead: 'A float16 device gives NaN here, though this run did not. ',
    caveat: "The CPU computes float16 nodes in float32, so the program's own outputs hold no NaN.",
  },
  replay: {
    lead: 'The model as it is written gives NaN, though this run did not. ',
    caveat: "The NaN is the replay's. The program's own outputs hold none.",
  },
  draws: {
    lead: "With the replay's random numbers the model gives NaN, though this run did not. ",
    caveat: "The program's own outputs hold no NaN, but other draws may give it one.",
  },
} as const;

function repeatsCaveat({ steps, labels }: NaNOrigin, { watched }: CheckFacts): Maybe<string> {
  const under = labels.length > 1 ? `, ${steps > labels.length ? 'first ' : ''}under ${labelList(labels)}` : '';
  return steps > 1 && `It begins in ${formatCount(steps)} ${watched > 0 ? 'of the kept ' : ''}steps${under}.`;
}

/** What the search for other origins has to add to the first NaN's finding. */
function otherNaNCaveats({ otherNaNs: { count, first, untraced } }: CheckFacts): Maybe<string>[] {
  return [
    count > LISTED &&
      `NaNs begin in ${formatCount(count)} other places. ${LISTED} follow, and --json lists ${first.length}.`,
    untraced > 0 &&
      `${plural(untraced, 'more step with a NaN was', 'more steps with a NaN were')} not traced, so there may be other origins.`,
  ];
}

function otherNaNFindings(facts: CheckFacts): CheckFinding[] {
  return facts.otherNaNs.first
    .slice(0, LISTED)
    .map((origin, item) => ({ ...nanFinding(origin, facts), topic: 'other-nan', item }));
}

function nanFinding(origin: NaNOrigin, facts: CheckFacts): CheckFinding {
  const { kind, task, tensor, missingBefore, swallowedBy, thinnedBy } = origin;
  const isDrawn = facts.disagreements.some(({ cause, model }) => cause === 'random' && model === tensor.model);
  const onlyIn = isDrawn && origin.onlyIn === 'replay' ? 'draws' : origin.onlyIn;
  const isFirst = origin === facts.nanOrigin;
  const missing = missingBefore.map((cause) => (cause === 'filtered' ? 'filtered out' : cause)).join(' or ');
  const rival = isFirst ? facts.bornLater : null;
  const later = rival?.task ? taskLabel(rival.task) : (rival?.tensor.name ?? 'a later task');
  const lead = (onlyIn ? ONLY_IN[onlyIn].lead : '') + (isFirst ? '' : 'Another ');
  const lacksInputs = kind === 'seen' && tensor.role === 'output' && !tensor.partial;
  return finding('nan', 'error', lead + originSentence('NaN', origin, facts), {
    ...origin,
    ...task,
    process: tensor.process,
    caveats: [
      onlyIn && ONLY_IN[onlyIn].caveat,
      isDrawn &&
        !onlyIn &&
        kind !== 'fed' &&
        "The inner values come from other random numbers than the program's, so its own NaN may have begun elsewhere.",
      origin.weightOf && `It is in a weight of the model, which ${origin.weightOf} reads first.`,
      missing && `The true origin may be earlier: tensors before it were ${missing}.`,
      lacksInputs &&
        `${task?.inputs.length ? 'Not all' : 'None'} of the task's inputs were recorded, so it may only have passed the NaN on.`,
      !missing && kind === 'fed' && 'No recorded operation made it: look at the code that prepares this input.',
      thinnedBy &&
        `${thinnedBy} discards some NaNs. The dump cannot tell whether those that are left were born here or in ${later}.`,
      origin.guessed &&
        'It was followed to later tasks by its statistics alone, which cannot tell it from any other NaN.',
      origin.mayBeDiscarded && 'The dump cannot tell whether a guard discards it.',
      swallowedBy && `${swallowedBy} swallows it: the result holds no NaN, but was computed from one.`,
      !isFirst && kind !== 'born' && 'The dump cannot tell whether the program made it from an earlier NaN.',
      repeatsCaveat(origin, facts),
      ...(isFirst ? otherNaNCaveats(facts) : []),
    ],
  });
}

export function discardSentence(origin: CheckFacts['discarded']['first'][number], facts: CheckFacts): string {
  return `${origin.guard ?? 'A guard'} discards a ${originSentence('NaN', origin, facts)}`;
}

function discardFinding(facts: CheckFacts): CheckFinding | null {
  const { count, first } = facts.discarded;
  if (first.length === 0) return null;
  const others = count > 1 ? `, and ${formatCount(count - 1)} more` : '';
  const text = discardSentence(first[0], facts) + others;
  const hasNoEdges = facts.processes.some(({ format }) => format === 1);
  const caveats = [hasNoEdges && 'A dump of format 1 does not show whether the program got that value too.'];
  return finding('discarded', 'fine', text, { process: first[0].tensor.process, caveats });
}

/** Says which NaN is meant, unless it is the only one and is in the Inf's own step. */
function nameOfNaN({ tensor: nan, steps }: NaNOrigin, inf: Origin['tensor'], facts: CheckFacts): string {
  const where = (tensor: Origin['tensor']) => whereabouts(tensor, facts.processes);
  const isPlain = facts.otherNaNs.count === 0 && steps === 1 && where(nan) === where(inf) && nan.label === inf.label;
  return isPlain ? 'the NaN' : `the NaN${where(nan)}${nan.label === null ? '' : `, under ${labelList([nan.label])}`}`;
}

function infEffect({ ledToNaN, tensor }: InfOrigin, facts: CheckFacts): string {
  const { nanOrigin, discarded } = facts;
  const nan = nanOrigin && nameOfNaN(nanOrigin, tensor, facts);
  if (ledToNaN === null)
    return nan ? `The dump cannot tell whether it led to ${nan}.` : 'No NaN was found in what was looked at.';
  if (nan) return `It ${ledToNaN ? 'too led' : 'did not lead'} to ${nan}.`;
  return `It led to no NaN${discarded.count > 0 ? ' that matters' : ''}.`;
}

function infCaveats(origin: InfOrigin, facts: CheckFacts): Maybe<string>[] {
  const { mask, tensor, count, kind } = origin;
  // In a run of `replay --precision float16` there is no CPU's run to tell it from.
  const isHalf = !facts.float16.advice && !mask && kind === 'born' && tensor.replayed && tensor.dtype === 'float16';
  return [
    `${mask ? 'It looks like a mask. ' : ''}${infEffect(origin, facts)}`,
    isHalf && 'A float16 device meets it. The CPU computes float16 nodes in float32, so this run may not have.',
    !mask && count > 1 && `It came ${plural(count, 'time')}.`,
  ];
}

/** Each Inf that the NaN's finding does not show, and one mask for all. */
function infFindings(facts: CheckFacts): CheckFinding[] {
  const { nanOrigin, infs } = facts;
  const nans = [nanOrigin, ...facts.otherNaNs.first.slice(0, LISTED)];
  const shown = nans.flatMap((nan) => [nan, nan?.fromInf]).map((origin) => origin && JSON.stringify(origin.tensor));
  const listed = infs.first.map((origin, item) => ({ origin, item }));
  const isNews = ({ tensor, ledToNaN, kind, mask }: InfOrigin) =>
    !shown.includes(JSON.stringify(tensor)) &&
    (!ledToNaN || (kind === 'born' && !mask && tensor.name !== nanOrigin?.fromInf?.tensor.name));
  const news = listed.filter(({ origin }) => isNews(origin));
  const [faults, masks] = [false, true].map((mask) => news.filter(({ origin }) => origin.mask === mask));
  // A model may take the log of 0 on purpose, as T5 does for its positions, but it never means to overflow.
  faults.sort((a, b) => Number(b.origin.cause === 'overflow') - Number(a.origin.cause === 'overflow'));
  return [...faults.slice(0, LISTED), ...masks.slice(0, 1)].map(({ origin, item }) => {
    const { task, tensor, source, label } = origin;
    const about = { ...task, process: tensor.process, source, label, caveats: infCaveats(origin, facts) };
    return { ...finding('inf', origin.mask ? 'fine' : 'warning', originSentence('Inf', origin, facts), about), item };
  });
}

function suspectFindings({ suspects }: CheckFacts): CheckFinding[] {
  return suspects.slice(0, LISTED).map(({ message, tensor: { process, label } }, item) => ({
    ...finding('suspect', 'warning', `Suspect: ${message}`, { process, label }),
    item,
  }));
}

function disagreementFindings(facts: CheckFacts, isWanted: (found: Disagreement) => boolean): CheckFinding[] {
  const { disagreements, processes, nanOrigin } = facts;
  const findings = disagreements.flatMap((found, item) => {
    // The NaN's finding has said as much.
    const isSaid = found.cause === nanOrigin?.onlyIn && found.model === nanOrigin.tensor.model;
    if (isSaid || !isWanted(found)) return [];
    const text = disagreementSentence(found, whereabouts(found, processes));
    const caveats = [found.steps > 1 && `So it is in ${plural(found.steps - 1, 'more step')}.`];
    return { ...finding('disagreement', 'warning', text, { process: found.process, caveats }), item };
  });
  return findings.slice(0, LISTED);
}

function failureFinding(facts: CheckFacts): CheckFinding {
  const { count, first } = facts.failed;
  const caveats = [facts.errors > 1 && `There were ${formatCount(facts.errors)} errors in all.`];
  if (first.length > 0) return finding('failed', 'warning', failureSentence(first[0], facts), { ...first[0], caveats });
  return finding('failed', 'warning', `${plural(count, 'task')} failed, but the dump no longer shows which`);
}

export function failureSentence(task: TaskReport & { error: string }, { processes }: CheckFacts): string {
  const [cause] = shortMessage(task.error.trim(), task.name).split('\n');
  return `${taskLabel(task)} failed${whereabouts(task, processes)}: ${cause}`;
}

function missingLabelFinding({ label, watched }: CheckFacts): CheckFinding {
  return finding('verdict', 'error', `Nothing in the dump has the label ${JSON.stringify(label)}`, {
    caveats: [watched > 0 && 'Level watch keeps no healthy step, and only a few of those that go wrong in one way.'],
  });
}

/** The answer if no NaN matters. */
function verdictFinding(facts: CheckFacts): CheckFinding {
  const { checked, watched, wentWrong, keptSteps, holes, suspects } = facts;
  const text = verdictSentence(facts) + (suspects.length > 0 ? `, but ${plural(suspects.length, 'suspect')}` : '');
  if (checked === 0 && (watched === 0 || wentWrong > 0)) return finding('verdict', 'error', text);
  return finding('verdict', holes.length + suspects.length > 0 || wentWrong > keptSteps ? 'warning' : 'fine', text);
}

function verdictSentence(facts: CheckFacts): string {
  const { checked, recorded, tensorsWithInf, kind, holes, discarded } = facts;
  if (checked === 0 && facts.watched > 0 && facts.wentWrong === 0) return cleanWatchSentence(facts);
  if (checked === 0) {
    if (kind === 'file') return 'There are no tensors to check';
    const [hole] = holes;
    return `Nothing was ${recorded > 0 ? 'checked' : 'recorded'}${hole ? `: ${hole.reason}` : ', so nothing was checked'}`;
  }
  const tensors = plural(checked, 'tensor') + (facts.label === null ? '' : ` under ${labelList([facts.label])}`);
  const withInf = tensorsWithInf > 0 ? `; ${plural(tensorsWithInf, 'holds', 'hold')} an Inf` : '';
  if (discarded.count > 0)
    return `No NaN that matters in ${tensors}; guards discard ${formatCount(discarded.count)}${withInf}`;
  return `No NaN ${withInf ? '' : 'or Inf '}in ${tensors}${withInf}`;
}
