import { formatCount } from '../../format.js';
import type { Chart, Ref } from '../protocol.js';
import { useAnswer } from './ask.js';
import { BucketPlot, floorOf } from './bucket-plot.js';
import { Legend, type PanelProps } from './parts.js';

const tonesOf = (chart: Chart) => ({
  bar: 'min to max',
  ...(chart.buckets.some(({ nan }) => nan > 0) && { nan: 'NaN' }),
  ...(chart.buckets.some(({ inf }) => inf > 0) && { inf: 'Inf' }),
  ...(floorOf(chart) > -Infinity && { mask: 'mask' }),
});

/** The whole run, or the part of it that was dragged over. */
export function RunCharts({ overview, url: { from, to, shapes }, navigate, select, selected }: PanelProps) {
  const isZoomed = from !== undefined && to !== undefined;
  const asked = useAnswer('chart', isZoomed || shapes ? { from, to, shapes } : null, overview.version);
  const chart = asked.answer ?? overview.chart;
  const shared = {
    chart,
    select: (ref: Ref) => select(ref),
    along: 'tensors' as const,
    current: selected < chart.from + chart.count ? Math.floor((selected - chart.from) / chart.width) : -1,
    onZoom: (first: number, end: number) => navigate({ from: first, to: end }),
  };
  const title = `Value range by ${overview.a.kind === 'run' ? 'operation' : 'tensor'}`;
  return (
    <section class="card charts" aria-label="The whole run" aria-busy={asked.waiting}>
      <div class="caption row wrap">
        <h2>{title}</h2>
        <span class="hint muted small">
          {chart.width > 1 && `${formatCount(chart.width)} tensors a bar. `}
          Click to select, drag to zoom.
        </span>
        {isZoomed && (
          <button type="button" onClick={() => navigate({ from: undefined, to: undefined })}>
            Show all
          </button>
        )}
        <Legend tones={tonesOf(chart)} />
      </div>
      <BucketPlot {...shared} label={title} shows="range" height={overview.b ? 100 : 140} />
      {overview.b && (
        <>
          <div class="caption row wrap">
            <h2>Error against B</h2>
            <span class="hint muted small">The largest difference, over the typical size of B's values.</span>
            <Legend tones={{ bar: 'within tolerance', differs: 'differs' }} />
          </div>
          <BucketPlot {...shared} label="Error against B" shows="error" height={80} />
        </>
      )}
    </section>
  );
}
