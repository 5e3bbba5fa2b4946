// What `check` and `diff` have to say. The commands, the closing lines of `run`, the matchers and the viewer all print
// these, so they cannot differ.
import { relative } from 'node:path';
import { plural } from '../format.js';
import type { Hole, SourceLine } from '../read/dump.js';
import { printable } from '../text.js';
import type { Operation } from './dataflow.js';
import type { Process } from './describe.js';

/** Its texts are safe to print on a terminal. */
export interface Finding<Topic extends string = string> {
  readonly topic: Topic;
  /** Only an `error` makes a report not `ok`. */
  readonly severity: 'error' | 'warning' | 'fine';
  readonly text: string;
  /** What limits the claim. Whoever shows the text shows these with it. */
  readonly caveats: readonly string[];
  /** The user's own line and label, as in `at src/app.ts:12, under the label "a7"`. Shown with the text too. */
  readonly location?: string;
  /** A command that takes it further, ready for a shell: a call of `tensordump reduce`. */
  readonly command?: string;
  /** Null if it is about the whole run, or about a file. */
  readonly process: Process | null;
}

export type Maybe<Value> = Value | false | null | undefined;

/** A path below the working folder as a relative one, and any other as it is. */
export function nearbyPath(path: string): string {
  // A page's scripts have addresses.
  if (/^https?:/.test(path)) return path;
  const nearby = relative('', path);
  return nearby.startsWith('..') || nearby.startsWith('-') ? path : nearby;
}

interface ExportedFrom {
  module?: string | null;
  python?: SourceLine | null;
}

/** Where a node of an exported model came from, as in `in the module encoder.fc, from /src/net.py:12`. May be empty. */
export function exportedFrom({ module, python }: ExportedFrom): string {
  return [module && `in the module ${module}`, python && `from ${python.file}:${python.line}`]
    .filter(Boolean)
    .join(', ');
}

interface About extends ExportedFrom {
  process?: Process | null;
  caveats?: readonly Maybe<string>[];
  source?: SourceLine | null;
  label?: string | null;
}

/** A finding's `location`. May be empty. */
export function locationOf({ source, label, module, python }: About): string {
  const exported = exportedFrom({ module, python });
  const parts = [
    exported,
    source && `${exported && 'run '}at ${nearbyPath(source.file)}:${source.line}`,
    label && `under ${labelList([label])}`,
  ];
  return printable(parts.filter(Boolean).join(', '));
}

/** Makes the texts printable, and leaves out the caveats that do not apply. */
export function finding<Topic extends string>(
  topic: Topic,
  severity: Finding['severity'],
  text: string,
  about: About = {},
): Finding<Topic> {
  const { process = null, caveats = [] } = about;
  const said = caveats.flatMap((caveat) => (caveat ? printable(caveat) : []));
  const location = locationOf(about);
  return { topic, severity, text: printable(text), caveats: said, ...(location && { location }), process };
}

const LISTED_LABELS = 5;

/** `the labels "a7", "a9"` */
export function labelList(labels: readonly string[]): string {
  const listed = labels.slice(0, LISTED_LABELS).map((label) => JSON.stringify(label));
  const more = labels.length > LISTED_LABELS ? ` and ${labels.length - LISTED_LABELS} more` : '';
  return `the ${labels.length > 1 ? 'labels' : 'label'} ${listed.join(', ')}${more}`;
}

/** What stands under a finding's text wherever that is shown. */
export const remarksOf = ({ location, caveats }: Finding): readonly string[] =>
  location ? [location, ...caveats] : caveats;

/** Where an operation lies among the steps of a model, if it is in none of them. */
export interface Between {
  readonly model: string;
  /** Either may be null, if the dump has no such step near it. */
  readonly after: number | null;
  readonly before: number | null;
}

/** When something happened, and in which process. */
interface Occasion {
  readonly step: number | null;
  readonly rank: number;
  readonly process?: Process | null;
  readonly between?: Between | null;
}

/** A process or thread of a run. A `StreamInfo` is one. */
export type Member = Process & { readonly rank: number };

function when({ step, between }: Occasion): string {
  if (!between) return step === null ? '' : ` at step ${step}`;
  const { model, after, before } = between;
  if (after !== null && before !== null) return ` between steps ${after} and ${before} of ${model}`;
  return after === null ? ` before step ${before} of ${model}` : ` after step ${after} of ${model}`;
}

/** ` on rank 1`, ` in process 4021`, ` in thread 2 of process 4021`: as much as tells it from the run's other members. */
export function byWhom({ rank, process }: Omit<Occasion, 'step'>, members: readonly Member[]): string {
  const onRank = rank > 0 || members.some((member) => member.rank !== rank) ? ` on rank ${rank}` : '';
  const peers = members.filter((member) => member.rank === rank);
  if (!process || peers.length < 2) return onRank;
  const { host, pid, thread } = process;
  const onHost = peers.some((peer) => peer.host !== host) ? ` on ${host}` : '';
  return ` in ${thread > 0 ? `thread ${thread} of ` : ''}process ${pid}${onHost}${onRank}`;
}

/** The same with no preposition, as in `rank 1` or `process 4021`. May be empty. */
export const memberName = (member: Omit<Occasion, 'step'>, members: readonly Member[]): string =>
  byWhom(member, members).replace(/^ (in|on) /, '');

/** ` at step 3 on rank 1` */
export const whereabouts = (occasion: Occasion, members: readonly Member[]): string =>
  when(occasion) + byWhom(occasion, members);

export type Gap = Pick<Hole, 'cause' | 'reason' | 'count'>;

/** Sampling leaves out whole steps. Any other hole may be in the middle of a task. */
export const isSampling = ({ cause, reason }: Gap): boolean => cause === 'filtered' && reason.startsWith('steps');

export const isNameFilter = (gap: Gap): boolean => gap.cause === 'filtered' && !isSampling(gap);

const LOSSES: Record<Exclude<Hole['cause'], 'filtered'>, string> = {
  overwritten: 'evicted',
  dropped: 'dropped',
  skipped: 'skipped',
  damaged: 'damaged',
};

/** A phrase for each kind of hole, such as "steps were filtered by every 7" or "1,200 tensors were evicted". */
export function notLookedAt(holes: readonly Gap[]): string[] {
  const filters = holes.filter(({ cause }) => cause === 'filtered').map(({ reason }) => reason);
  const losses = Object.entries(LOSSES).flatMap(([cause, verb]) => {
    const found = holes.filter((hole) => hole.cause === cause);
    const count = found.reduce((total, hole) => total + (hole.count ?? 0), 0);
    return found.length === 0
      ? []
      : `${count > 0 ? plural(count, 'tensor was', 'tensors were') : 'some tensors were'} ${verb}`;
  });
  return [...new Set(filters), ...losses];
}

/** What a headline ends in if its claim is limited. */
export const limitSuffix = (limits: readonly string[]): string =>
  limits.length > 0 ? printable(`. Not all was looked at: ${limits.join('; ')}`) : '';

/** `y of dense`, or only the name where that already tells the task. */
export function tensorLabel({ name, task }: { name: string; task: string | null }): string {
  return task === null || name.startsWith(task) ? name : `${name} of ${task}`;
}

/** `Conv_3 (Conv)`, with the op left out where the name is the op. */
export function taskLabel({ name, op, phase }: { name: string; op?: string | null; phase?: string | null }): string {
  const remarks = [op !== name && op, phase === 'backward' && phase].filter(Boolean);
  return remarks.length > 0 ? `${name} (${remarks.join(', ')})` : name;
}

/** @internal */
export const operationLabel = ({ begin }: Operation): string => taskLabel({ ...begin.details, name: begin.name });
