import type { Histogram } from '../../analyze/histogram.js';
import { plural } from '../../format.js';
import type { Histograms } from '../protocol.js';
import type { Asked } from './ask.js';
import { figure, Legend } from './parts.js';
import { type Pen, Plot } from './plot.js';
import { symmetricLog } from './scales.js';

export function HistogramPlot({ histograms: { answer, error, waiting } }: { histograms: Asked<'histogram'> }) {
  const hasBins = answer && answer.a.counts.length + (answer.b?.counts.length ?? 0) > 0;
  return (
    <div aria-busy={waiting}>
      <div class="caption row wrap">
        <h3>Histogram</h3>
        {answer?.b && <Legend tones={{ bar: 'A', differs: 'B' }} />}
      </div>
      {hasBins && !error ? (
        <Bins {...answer} />
      ) : (
        <p class="notice">{error ?? (answer ? 'No value is finite.' : 'Counting…')}</p>
      )}
    </div>
  );
}

function Bins({ a, b }: Histograms) {
  const edges = [...a.edges, ...(b?.edges ?? [])];
  const [min, max] = [Math.min(...edges), Math.max(...edges)];
  // From 0 to 1, by halves, as the range of float64 values may overflow.
  const of = (value: number) => (min === max ? 0.5 : (value / 2 - min / 2) / (max / 2 - min / 2));
  const span = ({ edges }: Histogram, bin: number) => {
    const [left, right] = [of(edges[bin]), of(edges[bin + 1])];
    return left === right ? [left - 0.02, right + 0.02] : [left, right];
  };
  const hasZero = min < max && of(0) > 0.2 && of(0) < 0.8;
  const ticks = [...new Set([min, hasZero ? 0 : min / 2 + max / 2, max])].map(
    (value) => [of(value), figure(value, 3)] as const,
  );
  const y = symmetricLog(0, Math.max(...a.counts, ...(b?.counts ?? [])), 0);

  const draw = (pen: Pen) => {
    for (const side of b ? [a, b] : [a]) {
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
    const [low, high] = [side.edges[bin], side.edges[bin + 1] - (side.whole ? 1 : 0)];
    const range = low === high ? `of ${figure(low)}` : `from ${figure(low)} to ${figure(high)}`;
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
      tip={tip}
    />
  );
}
