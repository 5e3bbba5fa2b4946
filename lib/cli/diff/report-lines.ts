import { isCopy } from '../../analyze/diff/ops.js';
import type { DiffFinding, DiffReport, DiffTopic, PairReport } from '../../analyze/diff/report.js';
import { differenceLines, differingCount, figure, pairLabel } from '../../analyze/diff/wording.js';
import { commandLine } from '../../analyze/reduce-command.js';
import { printable } from '../../text.js';
import { type Colors, SEVERITY_COLORS } from '../output.js';
import { jumpLines, pairTable, sourceTable } from './pair-lines.js';

const SHOWN_ROWS = 10;

/** These explain the answer, and come before the list of pairs. Each list is a paragraph. */
const CAUSES: readonly DiffTopic[][] = [
  ['jump'],
  ['modules', 'logits'],
  ['divergence'],
  ['parting', 'random', 'alignment'],
  ['disagreement'],
  ['backend'],
];

/** The report for people: the answer first, then its cause, then the pairs, then whatever qualifies it. */
export function* reportLines(report: DiffReport, all: boolean, colors: Colors): Generator<string> {
  const [verdict, ...rest] = report.findings;
  const linesOf = (finding: DiffFinding) => [...findingLines(finding, report, all, colors), ...caveatLines(finding)];
  const [headline, ...details] = linesOf(verdict);
  const paint = colors[SEVERITY_COLORS[verdict.severity]];
  const [jump, ...causes] = CAUSES.map((topics) => rest.filter(({ topic }) => topics.includes(topic)).flatMap(linesOf));
  const paragraphs = [
    [headline.replace(/^.*?[:.](?= |$)/, (lead) => paint(lead)), ...details],
    jump,
    [...sourceLines(report, all, colors)],
    ...causes,
    [...pairLines(report, all, colors)],
    rest.filter(({ topic }) => !CAUSES.flat().includes(topic)).flatMap(linesOf),
  ];
  for (const [i, lines] of paragraphs.filter((lines) => lines.length > 0).entries())
    yield* i > 0 ? ['', ...lines] : lines;
}

const caveatLines = ({ caveats, command }: DiffFinding): string[] =>
  [...caveats, ...(command ? [commandLine(command)] : [])].map((caveat) => `  ${caveat}`);

function findingLines({ topic, text, side }: DiffFinding, report: DiffReport, all: boolean, colors: Colors): string[] {
  const { errorJump, firstDivergence: first, largestError: largest } = report;
  if (topic === 'divergence' && first) return [text, ...differenceLines(first).map((line) => `  ${line}`)];
  if (topic === 'verdict' && largest && !first)
    return [`${text}.`, `  The largest error is ${figure(largest.maxAbs)}, in ${pairLabel(largest, report)}.`];
  if (topic === 'jump' && errorJump && first) return [`${text}:`, ...jumpLines(errorJump, first, colors)];
  if (topic !== 'unpaired') return [`${text}.`];
  if (!all) return [text.replace(/, and more$/, '$& (--all lists them)')];
  const names = side === 'a' ? report.onlyInA : report.onlyInB;
  return [text.slice(0, text.indexOf(':') + 1), ...names.map((name) => `  ${printable(name)}`)];
}

function* sourceLines({ errorSources }: DiffReport, all: boolean, colors: Colors): Generator<string> {
  if (errorSources.length < 2) return;
  const shown = all ? errorSources : errorSources.slice(0, SHOWN_ROWS);
  yield 'The operations that add the most error:';
  yield* sourceTable(shown, colors);
  if (shown.some(({ certain }) => !certain))
    yield colors.dim('~ is an estimate: it may only pass on the error that came in.');
}

function* pairLines(report: DiffReport, all: boolean, colors: Colors): Generator<string> {
  const { pairs, pairsPerEntry, different, firstDivergence: first } = report;
  // A copy repeats the figures of the value before it, unless it is where the error begins.
  const isNews = ({ equal, op, order, a }: PairReport) =>
    !equal && (!isCopy(op) || order === first?.order || !a.replayed);
  // Hooks save one value under several names: as a module's output, its parent's, and the next one's input.
  const isRepeat = ({ a, b, step }: PairReport, before?: PairReport) =>
    before?.step === step && !before.equal && (a.name === before.a.name) !== (b.name === before.b.name);
  const shown = all
    ? pairs
    : pairs.filter((pair, i) => isNews(pair) && !isRepeat(pair, pairs[i - 1])).slice(0, SHOWN_ROWS);
  const listed = all || different > 1;
  if (different > 0) yield differingCount(report) + (listed && shown.length > 0 ? ':' : '.');
  if (!listed || shown.length === 0) return;
  yield* pairTable(shown, colors);
  if (pairsPerEntry > 1) yield colors.dim(`Each row is the worst of ${pairsPerEntry} pairs; see --max-pairs.`);
  if (!all && different > shown.length) yield colors.dim('--all lists every pair.');
}
