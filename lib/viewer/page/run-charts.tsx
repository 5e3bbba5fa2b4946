import { formatCount } from '../../format.js';
import { useAnswer } from './ask.js';
import { BucketPlot } from './bucket-plot.js';
import { Legend, type PanelProps } from './parts.js';

/** The whole run, or the part of it that was dragged over. */
export function RunCharts({ overview, url: { from, to }, navigate, select, selected }: PanelProps) {
  const isZoomed = from !== undefined && to !== undefined;
  const zoomed = useAnswer('chart', isZoomed ? { from, to } : null, overview.version);
  const chart = (isZoomed && zoomed.answer) || overview.chart;
  const shared = {
    chart,
    select,
    along: 'tensors' as const,
    current: Math.floor((selected - chart.from) / chart.width),
    onZoom: (first: number, end: number) => navigate({ from: first, to: end }, 'push'),
  };
  const title = `Value range by ${overview.a.kind === 'run' ? 'operation' : 'tensor'}`;
  return (
    <section class="card charts" aria-label="The whole run">
      <div class="caption row wrap">
        <h2>{title}</h2>
        <span class="hint muted small">
          {chart.width > 1 && `A bar holds the extremes of ${formatCount(chart.width)} tensors. `}
          Click to select, drag to zoom.
        </span>
        {isZoomed && (
          <button type="button" onClick={() => navigate({ from: undefined, to: undefined }, 'push')}>
            Show all
          </button>
        )}
        <Legend tones={{ bar: 'min to max', nan: 'NaN', inf: 'Inf' }} />
      </div>
      <BucketPlot {...shared} label={title} shows="range" height={overview.b ? 112 : 150} />
      {overview.b && (
        <>
          <div class="caption row wrap">
            <h2>Error against B</h2>
            <span class="hint muted small">The largest difference, over the typical size of B's values.</span>
            <Legend tones={{ bar: 'within tolerance', differs: 'differs' }} />
          </div>
          <BucketPlot {...shared} label="Error against B" shows="error" height={88} />
        </>
      )}
    </section>
  );
}
