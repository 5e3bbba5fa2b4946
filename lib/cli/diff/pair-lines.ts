import type { ErrorJump, ErrorSource, PairReport } from '../../analyze/diff/report.js';
import { differenceLines, figure, nameOf, nodeLabel } from '../../analyze/diff/wording.js';
import { formatCosine, formatCount, formatPercent, formatShape, positionOf } from '../../format.js';
import { printable } from '../../text.js';
import type { Colors } from '../output.js';
import { type Cell, type Column, table } from '../table.js';

/** The figures of a jump. */
export function* jumpLines({ inputs, output }: ErrorJump, first: PairReport, colors: Colors): Generator<string> {
  const rows = [
    ...inputs.map(({ name, error }) => ['  input', printable(name), `error ${figure(error)}`]),
    ['  output', nameOf(output), output.sameShape ? `error ${figure(output.error)}` : 'another shape'],
  ];
  yield* table([{ title: '' }, { title: '' }, { title: '' }], rows, colors);
  if (output.order !== first.order) for (const line of differenceLines(output)) yield `  ${line}`;
}

const COLUMNS: readonly Column[] = [
  { title: 'step', align: 'right' },
  { title: 'name' },
  { title: 'shape' },
  ...['differing', 'max abs', 'max rel', 'cosine', 'SNR dB'].map((title) => ({ title, align: 'right' as const })),
  { title: 'worst at' },
];

export function pairTable(pairs: readonly PairReport[], colors: Colors): Iterable<string> {
  const rows = pairs.map((pair): Cell[] => {
    const { a, b, worst, statistic } = pair;
    const differing = pair.drift
      ? pair.drift.kind
      : pair.differing === null
        ? (statistic?.name ?? '-')
        : formatCount(pair.differing);
    return [
      String(pair.step ?? '-'),
      [nameOf(pair), pair.equal ? String : colors.red],
      formatShape(a.shape) + (pair.sameShape ? '' : ` against ${formatShape(b.shape)}`),
      differing,
      figure(pair.maxAbs),
      figure(pair.maxRel),
      formatCosine(pair.cosine),
      figure(pair.snr),
      worst ? formatShape(positionOf(worst.index, a.shape)) : '',
    ];
  });
  return table(COLUMNS, rows, colors);
}

const SOURCE_COLUMNS: readonly Column[] = [
  ...['share', 'added', 'error in', 'error out'].map((title) => ({ title, align: 'right' as const })),
  { title: 'operation' },
];

export function sourceTable(sources: readonly ErrorSource[], colors: Colors): Iterable<string> {
  const rows = sources.map((source) => [
    (source.certain ? '' : '~') + formatPercent(source.share),
    ...[source.added, source.inputError, source.outputError].map((error) => figure(error)),
    printable(nodeLabel(source)),
  ]);
  return table(SOURCE_COLUMNS, rows, colors);
}
