import type { Histogram } from '../../analyze/histogram.js';
import { plural } from '../../format.js';
import type { Histograms, Row } from '../protocol.js';
import type { Asked } from './ask.js';
import { Caption, digitsBetween, figure, Legend } from './parts.js';
import { type Pen, Plot } from './plot.js';
import { symmetricLog } from './scales.js';

export function HistogramPlot({ histograms, dtype }: { histograms: Asked<'histogram'>; dtype: Row['dtype'] }) {
  const { answer, error, waiting } = histograms;
  const hasBins = answer && answer.a.counts.length + (answer.b?.counts.length ?? 0) > 0;
  return (
    <div aria-busy={waiting}>
      <Caption title={dtype.startsWith('complex') ? 'Histogram of magnitudes' : 'Histogram'}>
        {answer?.b && <Legend tones={{ bar: 'A', differs: 'B' }} />}
      </Caption>
      {hasBins && !error ? (
        <Bins {...answer} isBool={dtype === 'bool'} />
      ) : (
        <p class="notice">{error ?? (answer ? 'No value is finite.' : 'Counting…')}</p>
      )}
    </div>
  );
}

/** The least and the greatest value that a bin may hold. */
const boundsOf = ({ edges, whole }: Histogram, bin: number) => [edges[bin], edges[bin + 1] - (whole ? 1 : 0)];

function Bins({ a, b, isBool }: Histograms & { isBool: boolean }) {
  const sides = (b ? [a, b] : [a]).filter(({ counts }) => counts.length > 0);
  const bounds = sides.flatMap((side) => [boundsOf(side, 0)[0], boundsOf(side, side.counts.length - 1)[1]]);
  const [min, max] = [Math.min(...bounds), Math.max(...bounds)];
  // A whole number stands in the middle of its bar.
  const margin = sides.every(({ whole }) => whole) ? 0.5 : 0;
  const [first, last] = [min - margin, max + margin];
  // From 0 to 1, by halves, as the range of float64 values may overflow.
  const of = (value: number) => (min === max ? 0.5 : (value / 2 - first / 2) / (last / 2 - first / 2));
  const span = ({ edges }: Histogram, bin: number) => {
    const [left, right] = [of(edges[bin] - margin), of(edges[bin + 1] - margin)];
    return left === right ? [left - 0.02, right + 0.02] : [left, right];
  };
  const digits = margin ? 7 : digitsBetween(min, max);
  const text = (value: number, count: number) =>
    isBool && value <= 1 ? (value ? 'True' : 'False') : figure(value, count);
  const hasZero = min < max && of(0) > 0.2 && of(0) < 0.8;
  const middle = hasZero ? 0 : margin ? Math.floor((min + max) / 2) : min / 2 + max / 2;
  const ticks = [...new Set([min, middle, max])].map((value) => [of(value), text(value, digits)] as const);
  const y = symmetricLog(0, Math.max(...a.counts, ...(b?.counts ?? [])), 0);

  const draw = (pen: Pen) => {
    for (const side of sides) {
      side.counts.forEach((count, bin) => {
        if (count === 0) return;
        const [left, right] = span(side, bin).map(pen.x);
        const top = pen.y(count);
        if (side === a) pen.fill('bar', left, top, right - pen.unit, pen.y(0));
        else pen.fill('differs', left, top - pen.unit, right, top + pen.unit);
      });
    }
  };
  const line = (side: Histogram, x: number, letter: string) => {
    const bin = side.counts.findIndex((_, i) => x >= span(side, i)[0] && x <= span(side, i)[1]);
    if (bin < 0) return null;
    const [low, high] = boundsOf(side, bin);
    const range =
      low === high ? `of ${text(low, digits + 1)}` : `from ${text(low, digits + 1)} to ${text(high, digits + 1)}`;
    return <p>{`${b ? `${letter}: ` : ''}${plural(side.counts[bin], 'value')} ${range}`}</p>;
  };
  const tip = (x: number) => {
    const lines = [line(a, x, 'A'), b && line(b, x, 'B')];
    return lines.some(Boolean) && lines;
  };
  return (
    <Plot
      label="Histogram"
      height={112}
      x={{ of: (x) => x, range: [-0.03, 1.05], ticks }}
      y={{ ...y, range: [0, y.range[1]] }}
      draw={draw}
      inputs={[a, b, isBool]}
      tip={tip}
    />
  );
}
