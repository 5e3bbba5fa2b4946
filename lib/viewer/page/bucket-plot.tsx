import { useMemo } from 'preact/hooks';
import { formatCount, plural } from '../../format.js';
import type { Chart, GroupSummary, Ref } from '../protocol.js';
import { maskFloor } from './masks.js';
import { figure, Name, rangeOf } from './parts.js';
import { type Pen, Plot } from './plot.js';
import { scaleForErrors, scaleForRanges } from './scales.js';

const WIDEST_BAR = 22;
const AIM_PIXELS = 2;
/** Steps are set apart where each has at least this many pixels. */
const STEP_PIXELS = 64;

interface BucketPlotProps {
  chart: Chart;
  label: string;
  height: number;
  shows: 'range' | 'error';
  /** `steps` for a chart of one tensor. */
  along: 'tensors' | 'steps';
  /** The index of the bucket that holds the selected tensor. */
  current: number;
  select(ref: Ref): void;
  onZoom?(from: number, to: number): void;
}

function BucketTip({ bucket }: { bucket: GroupSummary }) {
  const { pick, nan, inf, differing, error, count: size } = bucket;
  const some = (count: number, one: string, many: string) => (size > 1 ? `${formatCount(count)} ${many}` : one);
  return (
    <>
      {pick.name === undefined ? <p>Tensor {formatCount(pick.at)}</p> : <Name text={pick.name} />}
      <p class="muted">
        {[pick.step !== null && `step ${pick.step}`, size > 1 && `and ${plural(size - 1, 'other')}`]
          .filter(Boolean)
          .join(', ')}
      </p>
      <p>{size > 0 ? rangeOf(bucket) : 'shape bookkeeping'}</p>
      {error !== null && <p>error {figure(error, 3)}</p>}
      {nan > 0 && <span class="badge nan">{some(nan, 'NaN', 'with NaN')}</span>}
      {inf > 0 && <span class="badge inf">{some(inf, 'Inf', 'with Inf')}</span>}
      {differing > 0 && <span class="badge differs">{some(differing, 'differs', 'differ')}</span>}
    </>
  );
}

function drawRange(pen: Pen, bucket: GroupSummary, left: number, right: number, floor: number): void {
  const { min, max, nan, inf, pick, count } = bucket;
  const fault = nan > 0 ? 'nan' : inf > 0 ? 'inf' : null;
  if (min === null || max === null) return;
  pen.fill(fault ?? (min < floor ? 'mask' : 'bar'), left, pen.y(max), right, pen.y(min));
  if (count === 1 && min >= floor && typeof pick.mean === 'number' && right - left >= 3 * pen.unit) {
    const y = pen.y(pick.mean);
    pen.fill('text', left, y - pen.unit / 2, right, y + pen.unit / 2, 0.7);
  }
}

/** Marks along the top, which are never thinner than a few pixels however many tensors there are. */
function drawFaults(pen: Pen, buckets: readonly GroupSummary[], edge: (i: number) => number): void {
  const { box, unit } = pen;
  for (const [line, fault] of (['nan', 'inf'] as const).entries()) {
    const top = box.top + 5 * line * unit;
    buckets.forEach((bucket, i) => {
      if (bucket[fault] === 0) return;
      const [left, right] = [edge(i), edge(i + 1)];
      const spread = Math.max(0, 2 * unit - (right - left) / 2);
      pen.fill(fault, left, box.top, right, box.top + box.height, 0.1);
      pen.fill(fault, left - spread, top, right + spread, top + 4 * unit);
    });
  }
}

function drawSteps(pen: Pen, buckets: readonly GroupSummary[], edge: (i: number) => number, isNamed: boolean): void {
  const starts = buckets.flatMap(({ pick }, i) => (pick.step === buckets[i - 1]?.pick.step ? [] : i));
  if (starts.length < 2 || starts.length * STEP_PIXELS * pen.unit > pen.box.width) return;
  const bottom = pen.box.top + pen.box.height;
  starts.forEach((i, n) => {
    const left = edge(i);
    pen.fill('line', left, pen.box.top, left, bottom);
    if (isNamed && edge(starts[n + 1] ?? buckets.length) - left >= STEP_PIXELS * pen.unit)
      pen.write(`step ${buckets[i].pick.step}`, left + 4 * pen.unit, bottom);
  });
}

/** Ranges that reach below this hold a mask, and run off the axis. */
export const floorOf = ({ buckets }: Chart): number =>
  maskFloor([buckets.flatMap(({ min, max }) => [min ?? [], max ?? []].flat())]);

/** A bar for each bucket: the range of its values, or its error. */
export function BucketPlot({ chart, shows, along, current, select, onZoom, ...plot }: BucketPlotProps) {
  const { from, count, width, buckets } = chart;
  // Each tensor is centred on its number.
  const start = from - 0.5;
  const indexAt = (x: number) => Math.max(0, Math.min(buckets.length - 1, Math.floor((x - start) / width)));
  const floor = useMemo(() => floorOf(chart), [chart]);
  const y = useMemo(
    () =>
      shows === 'range' ? scaleForRanges(buckets, floor) : scaleForErrors(buckets.map(({ error }) => Number(error))),
    [chart],
  );
  const heightOf = ({ min, max, error, nan, inf, count }: GroupSummary) => {
    if (shows === 'error') return Number(error ?? -1);
    return nan > 0 ? Infinity : inf > 0 ? Number.MAX_VALUE : count > 0 ? Math.max(-(min ?? 0), max ?? 0) : -1;
  };
  // Where bars are thinner than the pointer is exact, it means the one that stands out.
  const near = (x: number, pixel: number) => {
    const reach = width < AIM_PIXELS * pixel ? AIM_PIXELS * pixel : 0;
    const candidates = buckets.slice(indexAt(x - reach), indexAt(x + reach) + 1);
    return candidates.reduce((best, own) => (heightOf(own) > heightOf(best) ? own : best), buckets[indexAt(x)]);
  };

  const draw = (pen: Pen) => {
    const { box, unit } = pen;
    const edge = (i: number) => pen.x(start + Math.min(count, i * width));
    const bottom = box.top + box.height;
    if (along === 'tensors') drawSteps(pen, buckets, edge, shows === 'range');
    if (shows === 'range') drawFaults(pen, buckets, edge);
    buckets.forEach((bucket, i) => {
      const room = edge(i + 1) - edge(i);
      const gap = room < 3 * unit ? 0 : Math.max(unit, room * 0.25, room - WIDEST_BAR * unit) / 2;
      // Bars that stand apart get one width, wherever the pixels fall.
      const left = Math.round(edge(i) + gap);
      const right = gap > 0 ? left + Math.round(room - 2 * gap) : edge(i + 1);
      if (shows === 'range') drawRange(pen, bucket, left, right, floor);
      else if (bucket.error !== null) {
        const top = Math.min(bottom - unit, pen.y(Number(bucket.error)));
        pen.fill(bucket.differing > 0 ? 'differs' : 'bar', left, top, right, bottom);
      }
    });
    if (!buckets[current]) return;
    const middle = (edge(current) + edge(current + 1)) / 2;
    const half = Math.max(3 * unit, Math.min((edge(current + 1) - edge(current)) / 2, WIDEST_BAR * unit));
    pen.fill('text', middle - half, box.top, middle + half, bottom, 0.14);
    pen.fill('text', middle - half, bottom - unit, middle + half, bottom + 2 * unit);
  };

  return (
    <Plot
      {...plot}
      x={{ of: (value) => value, range: [start, start + Math.max(1, count)] }}
      y={y}
      xLabel={(x) => (along === 'tensors' ? formatCount(x + 0) : String(buckets[indexAt(x)]?.pick.step ?? x + 0))}
      draw={draw}
      inputs={[chart, current]}
      tip={(x, pixel) => buckets.length > 0 && <BucketTip bucket={near(x, pixel)} />}
      onPick={(x, pixel) => buckets.length > 0 && select(near(x, pixel).pick)}
      onZoom={
        onZoom &&
        ((first, last) => onZoom(Math.max(from, Math.round(first)), Math.min(from + count, Math.round(last) + 1)))
      }
    />
  );
}
