// What `check` says of a run, a process or a task that did not come to its end.
import { formatCount, plural } from '../../format.js';
import type { Status } from '../../read/dump.js';
import { type Process, processOf } from '../describe.js';
import { finding, labelList, memberName, taskLabel, whereabouts } from '../finding.js';
import type { CheckFacts, CheckFinding } from './report.js';

const LISTED = 5;

const ENDINGS: Record<Status, string> = {
  complete: 'The run completed',
  running: 'The run is still going',
  aborted: 'The run was aborted',
  killed: 'The run was killed',
  failed: 'The dump could not be written to the end',
};

type Member = CheckFacts['processes'][number];

const hasDied = ({ status }: Member): boolean => status === 'killed' || status === 'aborted';

const isOf = (member: Member, process: Process | null | undefined): boolean =>
  member.host === process?.host && member.pid === process.pid && member.thread === process.thread;

/** `rank 1 was killed` */
function fateOf(member: Member, { processes }: CheckFacts): string {
  const name = memberName({ ...member, process: member }, processes) || `process ${member.pid}`;
  return `${name} ${member.status === 'failed' ? '' : 'was '}${member.status}`;
}

/** `rank 1 was killed at step 3` */
function membersSentence(named: readonly Member[], facts: CheckFacts): string {
  const who = named
    .slice(0, LISTED)
    .map((member) => fateOf(member, facts) + (member.lastStep === null ? '' : ` at step ${member.lastStep}`));
  return who.join(', ') + (named.length > LISTED ? `, and ${formatCount(named.length - LISTED)} more` : '');
}

/** A sentence for each other process that died, with the requests that it had open. */
function otherDeaths(shown: Process | null, facts: CheckFacts): string[] {
  const sentences = facts.processes.flatMap((member) => {
    if (!hasDied(member) || isOf(member, shown)) return [];
    const open = facts.unfinished.filter(({ process }) => isOf(member, process));
    const labels = [...new Set(open.flatMap(({ label }) => label ?? []))];
    // If the run did not complete, its finding has named the processes already.
    const isNews =
      labels.length > 0 || (facts.status === 'complete' && (open.length > 0 || member.status === 'killed'));
    const tasks = open.length > 0 ? `, with ${plural(open.length, 'task')} open` : '';
    return isNews
      ? `Also, ${fateOf(member, facts)}${tasks}${labels.length > 0 ? ` under ${labelList(labels)}` : ''}.`
      : [];
  });
  const more = sentences.length - LISTED;
  return more > 0
    ? [...sentences.slice(0, LISTED), `${plural(more, 'more process', 'more processes')} died.`]
    : sentences;
}

export function killedFinding(facts: CheckFacts): CheckFinding | null {
  const killed = facts.processes.filter(({ status }) => status === 'killed');
  if (killed.length === 0) return null;
  return finding('ending', 'warning', `${ENDINGS.complete}, but ${membersSentence(killed, facts)}`, {
    process: processOf(killed[0]),
  });
}

export function endingFinding(facts: CheckFacts): CheckFinding {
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
  const caveats = otherDeaths(process, facts);
  if (status !== 'complete')
    return finding('ending', severity, `${ending} inside ${open}${others}${members}`, { ...task, process, caveats });

  const dead = processes.find((member) => hasDied(member) && isOf(member, process));
  const what = dead
    ? `${fateOf(dead, facts)} inside ${taskLabel(task)}${whereabouts({ ...task, rank: 0 }, [])}`
    : `${open} never ended`;
  if (dead?.status === 'killed')
    caveats.unshift('The process crashed, or was sent a signal. The dump does not show which.');
  return finding('ending', severity, `${ending}, but ${what}${others}`, { ...task, process, caveats });
}
