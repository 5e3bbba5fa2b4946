import type { DiffFinding, DiffReport, DiffTopic } from '../../analyze/diff/report.js';
import { differenceLines, differingCount, figure, pairLabel } from '../../analyze/diff/wording.js';
import { commandLine } from '../../analyze/reduce-command.js';
import { printable } from '../../text.js';
import type { Colors } from '../output.js';
import { jumpLines, pairTable } from './pair-lines.js';

const SHOWN_PAIRS = 10;

/** These explain the answer, and come before the list of pairs. */
const CAUSES: readonly DiffTopic[] = ['jump', 'disagreement'];

/** The report for people: the answer first, then its cause, then the pairs, then whatever qualifies it. */
export function* reportLines(report: DiffReport, all: boolean, colors: Colors): Generator<string> {
  const [verdict, ...rest] = report.findings;
  const linesOf = (finding: DiffFinding) => [...findingLines(finding, report, all, colors), ...caveatLines(finding)];
  const paragraphs = [
    [...verdictLines(verdict, report, colors), ...caveatLines(verdict)],
    ...CAUSES.map((cause) => rest.filter(({ topic }) => topic === cause).flatMap(linesOf)),
    [...pairLines(report, all, colors)],
    rest.filter(({ topic }) => !CAUSES.includes(topic)).flatMap(linesOf),
  ];
  for (const [i, lines] of paragraphs.filter((lines) => lines.length > 0).entries())
    yield* i > 0 ? ['', ...lines] : lines;
}

const caveatLines = ({ caveats, command }: DiffFinding): string[] =>
  [...caveats, ...(command ? [commandLine(command)] : [])].map((caveat) => `  ${caveat}`);

function* verdictLines({ text, severity }: DiffFinding, report: DiffReport, colors: Colors): Generator<string> {
  const { firstDivergence: first, largestError: largest } = report;
  const paint = { error: colors.red, warning: colors.yellow, fine: colors.green }[severity];
  yield (first ? text : `${text}.`).replace(/^[^:.]*[:.]/, (lead) => paint(lead));
  if (first) for (const line of differenceLines(first)) yield `  ${line}`;
  else if (largest) yield `  The largest error is ${figure(largest.maxAbs)}, in ${pairLabel(largest, report)}.`;
}

function findingLines({ topic, text, side }: DiffFinding, report: DiffReport, all: boolean, colors: Colors): string[] {
  const { errorJump, firstDivergence: first } = report;
  if (topic === 'jump' && errorJump && first) return [`${text}:`, ...jumpLines(errorJump, first, colors)];
  if (topic !== 'unpaired') return [`${text}.`];
  if (!all) return [text.replace(/, and more$/, '$& (--all lists them)')];
  const names = side === 'a' ? report.onlyInA : report.onlyInB;
  return [text.slice(0, text.indexOf(':') + 1), ...names.map((name) => `  ${printable(name)}`)];
}

function* pairLines(report: DiffReport, all: boolean, colors: Colors): Generator<string> {
  const { pairs, pairsPerEntry, different } = report;
  const shown = all ? pairs : pairs.filter(({ equal }) => !equal).slice(0, SHOWN_PAIRS);
  const listed = all || different > 1;
  if (different > 0) yield differingCount(report) + (listed && shown.length > 0 ? ':' : '.');
  if (!listed || shown.length === 0) return;
  yield* pairTable(shown, colors);
  if (pairsPerEntry > 1) yield colors.dim(`Each row is the worst of ${pairsPerEntry} pairs; see --max-pairs.`);
  if (!all && different > shown.length) yield colors.dim('--all lists every pair.');
}
