// The findings of `check`, as sentences.
import { formatCount, formatShape, plural, positionOf } from '../../format.js';
import { UNSEEN } from '../../native/nan-use.js';
import { shortMessage } from '../../onnx/messages.js';
import type { Disagreement, Status } from '../../read/dump.js';
import { processOf } from '../describe.js';
import { disagreementSentence } from '../disagreement.js';
import { finding, limitSuffix, type Maybe, memberName, notLookedAt, taskLabel, whereabouts } from '../finding.js';
import { mayBeOptimizer } from '../reduce-command.js';
import { float16Finding } from './float16.js';
import type { CheckFacts, CheckFinding, CheckReport, InfOrigin, NaNOrigin, Origin, TaskReport } from './report.js';
import type { Fault } from './scan.js';
import { cleanWatchSentence, onlyCounted, watchFinding } from './watch.js';

const LISTED = 5;

const ENDINGS: Record<Status, string> = {
  complete: 'The run completed',
  running: 'The run is still going',
  aborted: 'The run was aborted',
  killed: 'The run was killed',
  failed: 'The dump could not be written to the end',
};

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
  const [first, ...rest] = [
    nanOrigin && nanFinding(nanOrigin, facts),
    // The task that failed says more than the exit code that followed from it.
    ...(status === 'aborted' ? [failure, ...errors] : [...errors, failure]),
    status === 'complete' && unfinished.length > 0 && endingFinding(facts),
    isJob && killed,
    float16Finding(facts),
    // An output that the optimizer changed, or may have, is wrong. So "No NaN" must not be the answer.
    ...disagreementFindings(facts, mayBeOptimizer),
    !nanOrigin && verdictFinding(facts),
    watchFinding(facts),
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
export function originSentence(fault: Fault, origin: Origin, { processes }: CheckFacts): string {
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

function nanFinding(origin: NaNOrigin, facts: CheckFacts): CheckFinding {
  const { kind, task, tensor, missingBefore, swallowedBy, thinnedBy } = origin;
  const isDrawn = facts.disagreements.some(({ cause, model }) => cause === 'random' && model === tensor.model);
  const onlyIn = isDrawn && origin.onlyIn === 'replay' ? 'draws' : origin.onlyIn;
  const missing = missingBefore.map((cause) => (cause === 'filtered' ? 'filtered out' : cause)).join(' or ');
  const later = facts.bornLater?.task ? taskLabel(facts.bornLater.task) : facts.bornLater?.tensor.name;
  const lacksInputs = kind === 'seen' && tensor.role === 'output' && !tensor.partial;
  return finding('nan', 'error', (onlyIn ? ONLY_IN[onlyIn].lead : '') + originSentence('NaN', origin, facts), {
    ...origin,
    ...task,
    process: tensor.process,
    caveats: [
      onlyIn && ONLY_IN[onlyIn].caveat,
      isDrawn &&
        !onlyIn &&
        kind !== 'fed' &&
        "The inner values come from other random numbers than the program's, so its own NaN may have begun elsewhere.",
      missing && `The true origin may be earlier: tensors before it were ${missing}.`,
      lacksInputs &&
        `${task?.inputs.length ? 'Not all' : 'None'} of the task's inputs were recorded, so it may only have passed the NaN on.`,
      !missing && kind === 'fed' && 'No recorded operation made it: look at the code that prepares this input.',
      thinnedBy &&
        `${thinnedBy} discards some NaNs. The dump cannot tell whether those that are left were born here or in ${later}.`,
      origin.guessed && 'The tasks after it were given copies, which the dump cannot tell from any other NaN.',
      origin.mayBeDiscarded && 'The dump cannot tell whether a guard discards it.',
      swallowedBy && `${swallowedBy} swallows it: the result holds no NaN, but was computed from one.`,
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

function infEffect(ledToNaN: boolean | null, { nanOrigin, discarded }: CheckFacts): string {
  if (ledToNaN === null)
    return nanOrigin ? 'The dump cannot tell whether it led to the NaN.' : 'No NaN was found in what was looked at.';
  if (nanOrigin) return `It ${ledToNaN ? 'too led' : 'did not lead'} to the NaN.`;
  return `It led to no NaN${discarded.count > 0 ? ' that matters' : ''}.`;
}

function infCaveats({ mask, ledToNaN, tensor, count, kind }: InfOrigin, facts: CheckFacts): Maybe<string>[] {
  // In a run of `replay --precision float16` there is no CPU's run to tell it from.
  const isHalf = !facts.float16.advice && !mask && kind === 'born' && tensor.replayed && tensor.dtype === 'float16';
  return [
    `${mask ? 'It looks like a mask. ' : ''}${infEffect(ledToNaN, facts)}`,
    isHalf && 'A float16 device meets it. The CPU computes float16 nodes in float32, so this run may not have.',
    !mask && count > 1 && `It came ${plural(count, 'time')}.`,
  ];
}

/** Each overflow that the NaN's finding does not show, and one mask for all. */
function infFindings(facts: CheckFacts): CheckFinding[] {
  const { nanOrigin, infs } = facts;
  const shown = [nanOrigin, nanOrigin?.fromInf].map((origin) => origin && JSON.stringify(origin.tensor));
  const listed = infs.first.map((origin, item) => ({ origin, item }));
  const isNews = ({ tensor, ledToNaN, kind, mask }: InfOrigin) =>
    !shown.includes(JSON.stringify(tensor)) &&
    (!ledToNaN || (kind === 'born' && !mask && tensor.name !== nanOrigin?.fromInf?.tensor.name));
  const news = listed.filter(({ origin }) => isNews(origin));
  const [overflows, masks] = [false, true].map((mask) => news.filter(({ origin }) => origin.mask === mask));
  return [...overflows.slice(0, LISTED), ...masks.slice(0, 1)].map(({ origin, item }) => {
    const about = { ...origin.task, process: origin.tensor.process, caveats: infCaveats(origin, facts) };
    return { ...finding('inf', origin.mask ? 'fine' : 'warning', originSentence('Inf', origin, facts), about), item };
  });
}

function suspectFindings({ suspects }: CheckFacts): CheckFinding[] {
  return suspects.slice(0, LISTED).map(({ message, tensor: { process } }, item) => ({
    ...finding('suspect', 'warning', `Suspect: ${message}`, { process }),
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
  if (first.length > 0) return finding('failed', 'warning', failureSentence(first[0], facts), first[0]);
  return finding('failed', 'warning', `${plural(count, 'task')} failed, but the dump no longer shows which`);
}

export function failureSentence(task: TaskReport & { error: string }, { processes }: CheckFacts): string {
  const [cause] = shortMessage(task.error.trim(), task.name).split('\n');
  return `${taskLabel(task)} failed${whereabouts(task, processes)}: ${cause}`;
}

/** `rank 1 was killed at step 3` */
function membersSentence(named: CheckFacts['processes'], { processes }: CheckFacts): string {
  const who = named.slice(0, LISTED).map((member) => {
    const name = memberName({ ...member, process: member }, processes) || `process ${member.pid}`;
    const last = member.lastStep === null ? '' : ` at step ${member.lastStep}`;
    return `${name} ${member.status === 'failed' ? '' : 'was '}${member.status}${last}`;
  });
  return who.join(', ') + (named.length > LISTED ? `, and ${formatCount(named.length - LISTED)} more` : '');
}

function killedFinding(facts: CheckFacts): CheckFinding | null {
  const killed = facts.processes.filter(({ status }) => status === 'killed');
  if (killed.length === 0) return null;
  return finding('ending', 'warning', `${ENDINGS.complete}, but ${membersSentence(killed, facts)}`, {
    process: processOf(killed[0]),
  });
}

function endingFinding(facts: CheckFacts): CheckFinding {
  const { status, reason, unfinished, processes } = facts;
  const ending = ENDINGS[status] + (reason ? ` (${reason})` : '');
  // The one that was killed says more than those that its launcher then took down.
  const struck = (['failed', 'killed', 'aborted'] as const)
    .map((end) => processes.filter((member) => member.status === end))
    .find((members) => members.length > 0);
  const named = status === 'complete' || struck?.length === processes.length ? [] : (struck ?? []);
  const members = named.length > 0 ? `: ${membersSentence(named, facts)}` : '';
  const severity = status === 'complete' ? 'warning' : 'error';
  // The newest is the innermost, which is the one that hangs.
  const task = unfinished.at(-1);
  const process = task?.process ?? processOf(named[0] ?? null);
  if (!task) return finding('ending', severity, ending + members, { process });
  const others = unfinished.length > 1 ? `, with ${plural(unfinished.length - 1, 'other task')} open` : '';
  const open = `${taskLabel(task)}${whereabouts(task, processes)}`;
  const text =
    status === 'complete' ? `${ending}, but ${open} never ended${others}` : `${ending} inside ${open}${others}`;
  return finding('ending', severity, text + members, { ...task, process });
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
  const tensors = plural(checked, 'tensor');
  const withInf = tensorsWithInf > 0 ? `; ${plural(tensorsWithInf, 'holds', 'hold')} an Inf` : '';
  if (discarded.count > 0)
    return `No NaN that matters in ${tensors}; guards discard ${formatCount(discarded.count)}${withInf}`;
  return `No NaN ${withInf ? '' : 'or Inf '}in ${tensors}${withInf}`;
}
