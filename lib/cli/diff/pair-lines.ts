import type { ErrorJump, PairReport } from '../../analyze/diff/report.js';
import { nameOf } from '../../analyze/diff/wording.js';
import type { JsonElement } from '../../analyze/values.js';
import { formatCosine, formatCount, formatNumber, formatShape, plural, positionOf } from '../../format.js';
import type { JsonNumber } from '../../json.js';
import { describeDrift } from '../../native/drift.js';
import { sizeOf } from '../../tensor/dtypes.js';
import { printable } from '../../text.js';
import type { Colors } from '../colors.js';
import { type Cell, type Column, table } from '../table.js';

export const figure = (value: JsonNumber | null, digits = 3): string =>
  formatNumber(value === null ? null : Number(value), digits);

function element(value: JsonElement | null): string {
  if (Array.isArray(value)) return `(${value.map(element).join(', ')}i)`;
  return typeof value === 'string' ? value : Number.isSafeInteger(value) ? String(value) : formatNumber(value, 7);
}

/** What is wrong with a pair that is not equal. */
export function* detailLines(pair: PairReport): Generator<string> {
  const { a, b, differing, drift, worst, tolerance, statistic } = pair;
  if (!pair.sameShape) {
    yield `the shapes differ: ${formatShape(a.shape)} in A, ${formatShape(b.shape)} in B`;
    if (differing === 0 && !drift) yield 'the values agree in row-major order';
  }
  if (statistic) yield `statistic ${statistic.name}: ${element(statistic.a)} in A, ${element(statistic.b)} in B`;
  if ((differing || drift) && worst) {
    const dtype = a.dtype === b.dtype ? a.dtype : `${a.dtype} against ${b.dtype}`;
    const verb = differing === 1 ? 'differs' : 'differ';
    const how = drift
      ? describeDrift(drift)
      : `${formatCount(differing ?? 0)} of ${plural(sizeOf(a.shape), 'value')} ${verb}`;
    yield `${how}, in ${dtype} ${formatShape(a.shape)}`;
    yield `worst at ${formatShape(positionOf(worst.index, a.shape))}: ${element(worst.a)} in A, ${element(worst.b)} in B`;
    yield `max abs ${figure(pair.maxAbs)}, max rel ${figure(pair.maxRel)}, cosine ${formatCosine(pair.cosine)}, SNR ${figure(pair.snr)} dB`;
  }
  if (tolerance && (differing || drift || statistic))
    yield `tolerance: atol ${figure(tolerance.atol)}, rtol ${figure(tolerance.rtol)}`;
}

/** The figures of a jump. */
export function* jumpLines({ inputs, output }: ErrorJump, first: PairReport, colors: Colors): Generator<string> {
  const rows = [
    ...inputs.map(({ name, error }) => ['  input', printable(name), `error ${figure(error)}`]),
    ['  output', nameOf(output), output.sameShape ? `error ${figure(output.error)}` : 'another shape'],
  ];
  yield* table([{ title: '' }, { title: '' }, { title: '' }], rows, colors);
  if (output.order !== first.order) for (const line of detailLines(output)) yield `  ${line}`;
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
