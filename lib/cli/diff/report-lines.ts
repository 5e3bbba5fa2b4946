import type { DiffReport, SideReport } from '../../analyze/diff/report.js';
import { formatCount, plural } from '../../format.js';
import { printable } from '../../text.js';
import type { Colors } from '../colors.js';
import { detailLines, figure, jumpLines, nameOf, pairTable, placeOf } from './pair-lines.js';

const SHOWN_PAIRS = 10;
const SHOWN_NAMES = 5;

/** The report for people: the answer first, then the pairs, then whatever qualifies it. */
export function* reportLines(report: DiffReport, all: boolean, colors: Colors): Generator<string> {
  const { firstDivergence: first, errorJump } = report;
  const paragraphs = [
    verdictLines(report, colors),
    errorJump && first ? jumpLines(errorJump, first, colors) : [],
    pairLines(report, all, colors),
    [
      ...sideLines('A', report.a, report.onlyInA, all),
      ...sideLines('B', report.b, report.onlyInB, all),
      ...remarks(report),
    ],
  ];
  const filled = paragraphs.map((lines) => [...lines]).filter((lines) => lines.length > 0);
  for (const [i, lines] of filled.entries()) yield* i > 0 ? ['', ...lines] : lines;
}

function* verdictLines(report: DiffReport, { red, green, bold }: Colors): Generator<string> {
  const { compared, firstDivergence: first, largestError: largest } = report;
  if (first) {
    yield `${red('First divergence:')} ${bold(nameOf(first))}${placeOf(first)}`;
    for (const line of detailLines(first)) yield `  ${line}`;
  } else if (compared === 0) {
    yield red('Nothing was compared.');
  } else {
    const errorless = report.byStatistics > 0 ? 'by their values or statistics' : 'exactly';
    const how = report.byStatistics === compared ? 'by their statistics' : largest ? 'within the tolerance' : errorless;
    const agree = `${plural(compared, 'pair')} ${compared === 1 ? 'agrees' : 'agree'} ${how}`;
    yield report.equal
      ? `${green('Equal:')} ${agree}.`
      : `${red('Not equal:')} ${agree}, but some tensors could not be compared.`;
    if (largest) yield `  The largest error is ${figure(largest.maxAbs)}, in ${nameOf(largest)}${placeOf(largest)}.`;
  }
}

function* pairLines({ pairs, pairsPerEntry, different, compared }: DiffReport, all: boolean, colors: Colors) {
  const shown = all ? pairs : pairs.filter(({ equal }) => !equal).slice(0, SHOWN_PAIRS);
  const listed = all || different > 1;
  if (different > 0) {
    const count = `${formatCount(different)} of ${plural(compared, 'pair')} ${different === 1 ? 'differs' : 'differ'}`;
    yield `${count}${listed && shown.length > 0 ? ':' : '.'}`;
  }
  if (!listed || shown.length === 0) return;
  yield* pairTable(shown, colors);
  if (pairsPerEntry > 1) yield colors.dim(`Each row is the worst of ${pairsPerEntry} pairs; see --max-pairs.`);
  if (!all && different > shown.length) yield colors.dim('--all lists every pair.');
}

function* sideLines(label: string, side: SideReport, names: readonly string[], all: boolean): Generator<string> {
  if (side.unpaired > 0) {
    const heading = `${plural(side.unpaired, 'tensor')} only in ${label}:`;
    const more = names.length > SHOWN_NAMES ? ', and more (--all lists them)' : '';
    if (all) yield* [heading, ...names.map((name) => `  ${printable(name)}`)];
    else yield `${heading} ${names.slice(0, SHOWN_NAMES).map(printable).join(', ')}${more}`;
  }
  if (side.status !== 'complete') yield `${label} did not complete: its status is ${side.status}.`;
  if (side.dropped > 0)
    yield `${label} dropped ${plural(side.dropped, 'tensor')}, so the runs may have parted earlier.`;
  if (side.overwritten > 0) yield `${label} no longer has its first ${plural(side.overwritten, 'tensor')}.`;
  if (side.damaged > 0)
    yield `${label} is damaged in ${plural(side.damaged, 'place')}; "tensordump check --verify" says more.`;
}

function* remarks({ byStatistics, compared, notes, a, b }: DiffReport): Generator<string> {
  if (byStatistics > 0) {
    const were = byStatistics === 1 ? 'was' : 'were';
    yield `${plural(byStatistics, 'pair')} ${were} compared by statistics only, because the values were not kept.`;
  }
  yield* notes.map(printable);
  if (compared === 0 && a.unpaired > 0 && b.unpaired > 0) {
    yield 'If the two name their tensors differently, use --match order or --names FILE.';
  }
}
