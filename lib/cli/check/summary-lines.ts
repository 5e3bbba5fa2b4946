import { magnitudeLists } from '../../analyze/check/asides.js';
import type { CheckReport } from '../../analyze/check/report.js';
import { labelList, tensorLabel } from '../../analyze/finding.js';
import { groupBy } from '../../analyze/group.js';
import { describeBackend } from '../../backend.js';
import { formatCount, plural } from '../../format.js';
import { printable } from '../../text.js';
import type { Colors } from '../output.js';
import { type Cell, table } from '../table.js';
import { indented } from './task-lines.js';

const LISTED_STEPS = 5;
const LISTED_HOSTS = 8;
const PAIR = [{ title: '' }, { title: '' }];

export function magnitudeSections(report: CheckReport, colors: Colors): string[][] {
  return magnitudeLists(report).map(({ title, items }) => {
    const rows = items.map(({ tensor, figure }) => [printable(tensorLabel(tensor)), figure]);
    return [colors.bold(title), ...indented(table(PAIR, rows, colors))];
  });
}

/** The closing lines: how the run went, who took part, and what was left out on purpose. */
export function summaryLines(report: CheckReport, colors: Colors): string[] {
  const { kind, status, recorded, checked, label, steps, verified, damaged, holes, notes, ranks } = report;
  const span =
    steps && (steps.first === steps.last ? ` in step ${steps.first}` : ` in steps ${steps.first} to ${steps.last}`);
  const facts = [
    kind === 'run' && status,
    report.watched > 0 && `${plural(report.watched, 'step')} watched`,
    (label === null ? plural(recorded, 'tensor') : `${plural(checked, 'tensor')} under ${labelList([label])}`) +
      (span ?? ''),
    verified && damaged === 0 && 'verified',
  ];
  const rows = [[kind, facts.filter(Boolean).join(', ')]];
  rows.push(...report.backends.map((backend) => ['back end', describeBackend(backend)]));

  const hosts = [...new Set(ranks.flatMap((rank) => rank.hosts))];
  if (ranks.length > 1 || hosts.length > 1 || ranks[0]?.rank > 0) {
    const more = hosts.length > LISTED_HOSTS ? ` and ${formatCount(hosts.length - LISTED_HOSTS)} more` : '';
    rows.push(['ranks', `${rankRanges(ranks)} on ${hosts.slice(0, LISTED_HOSTS).join(', ')}${more}`]);
    const nans = ranks.flatMap(({ firstNaN }) => firstNaN ?? []).sort((a, b) => (a.step ?? 0) - (b.step ?? 0));
    for (const [step, struck] of [...groupBy(nans, ({ step }) => step ?? 0)].slice(0, LISTED_STEPS)) {
      rows.push(['', `first NaN at step ${step} on ${struck.length > 1 ? 'ranks' : 'rank'} ${rankRanges(struck)}`]);
    }
  }
  for (const { cause, reason, count } of holes) {
    if (cause !== 'dropped' && cause !== 'damaged')
      rows.push([cause, count === null ? reason : `${plural(count, 'tensor')}: ${reason}`]);
  }
  rows.push(...notes.map((note) => ['note', note]));
  const cells = rows.map(([title, text]): Cell[] => [[title, colors.dim], printable(text)]);
  return [...table(PAIR, cells, colors)];
}

/** Rising ranks as `0-3, 5`, in which one that is missing stands out. */
function rankRanges(members: readonly { rank: number }[]): string {
  const numbers = members.map(({ rank }) => rank);
  const starts = numbers.filter((number, i) => numbers[i - 1] !== number - 1);
  const ends = numbers.filter((number, i) => numbers[i + 1] !== number + 1);
  return starts.map((start, i) => (start === ends[i] ? start : `${start}-${ends[i]}`)).join(', ');
}
