import { formatCount, formatPercent } from '../../format.js';
import type { ChannelErrors } from '../protocol.js';
import { Caption } from './parts.js';
import { type Pen, Plot } from './plot.js';

/** Each channel's part of a pair's squared error, in which an outlier channel stands out. */
export function ChannelPlot({ errors, size, waiting }: { errors: ChannelErrors; size: number; waiting: boolean }) {
  const { axis, count, width, bars, values } = errors;
  const worst = bars.reduce((most, bar) => (bar.share > most.share ? bar : most));
  const barAt = (x: number) => bars[Math.max(0, Math.min(bars.length - 1, Math.floor((x + 0.5) / width)))];
  const sentence = ({ index, share }: typeof worst) => `Channel ${index} holds ${formatPercent(share)}`;
  const draw = (pen: Pen) => {
    for (const [i, { share }] of bars.entries()) {
      const [left, right] = [i * width, Math.min(count, (i + 1) * width)].map((edge) => pen.x(edge - 0.5));
      const gap = right - left > 4 * pen.unit ? pen.unit : 0;
      if (share > 0) pen.fill('differs', left, pen.y(share), right - gap, pen.y(0));
    }
  };
  const ticks = [0, worst.share].map((share) => [share, formatPercent(share)] as const);
  return (
    <div aria-busy={waiting}>
      <Caption title="Error by channel" />
      <Plot
        label="Error by channel"
        height={96}
        x={{ of: (x) => x, range: [-0.5, count - 0.5] }}
        y={{ of: (y) => y, range: [0, worst.share * 1.1], ticks }}
        xLabel={(x) => formatCount(x + 0)}
        draw={draw}
        inputs={[errors]}
        tip={(x) => <p>{sentence(barAt(x))}</p>}
      />
      <p class="channels muted footnote">
        {sentence(worst)}, of {formatCount(count)} on axis {axis}
        {values < size && `, in the first ${formatCount(values)} values`}.
      </p>
    </div>
  );
}
