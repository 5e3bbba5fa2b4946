import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { formatNumber } from '../../format.js';
import { Tip } from './parts.js';
import type { Scale, Ticks } from './scales.js';
import { color, currentTheme } from './theme.js';

const FONT = '11px system-ui, sans-serif';
/** A press that moves less than this many pixels is a click. */
export const DRAG_PIXELS = 6;
/** Of a digit in `FONT`, in pixels, and at most. */
const DIGIT_WIDTH = 7;
const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((it) => it * 10 ** power)).flat();

/** Draws in the canvas's own pixels, of which `unit` make one of the page. */
export interface Pen {
  x(value: number): number;
  y(value: number): number;
  readonly box: uPlot.BBox;
  readonly unit: number;
  /** At least one unit wide and high. */
  fill(tone: string, left: number, top: number, right: number, bottom: number, alpha?: number): void;
  write(text: string, left: number, top: number): void;
}

interface PlotProps {
  label: string;
  height: number;
  x: Scale;
  y: Scale;
  /** The text under a whole number of the x axis, if that has no ticks of its own. */
  xLabel?(value: number): string;
  draw(pen: Pen): void;
  /** What `draw` depends on. It is drawn again when one of these or the theme changes. */
  inputs: readonly unknown[];
  /** `pixel` is how much of the x axis one pixel covers. */
  tip(x: number, pixel: number): ComponentChildren;
  onPick?(x: number, pixel: number): void;
  onZoom?(from: number, to: number): void;
}

function penOf(plot: uPlot, { x, y }: PlotProps): Pen {
  const { ctx, bbox } = plot;
  const unit = uPlot.pxRatio;
  const use = (tone: string, alpha: number) => Object.assign(ctx, { fillStyle: color(tone), globalAlpha: alpha });
  return {
    x: (value) => plot.valToPos(x.of(value), 'x', true),
    // What the scale leaves out, such as a mask, ends at the edge.
    y: (value) => Math.max(bbox.top, Math.min(bbox.top + bbox.height, plot.valToPos(y.of(value), 'y', true))),
    box: bbox,
    unit,
    fill(tone, left, top, right, bottom, alpha = 1) {
      use(tone, alpha);
      const [l, t, r, b] = [left, top, right, bottom].map(Math.round);
      ctx.fillRect(l, t, Math.max(unit, r - l), Math.max(unit, b - t));
    },
    write(text, left, top) {
      use('muted', 1);
      Object.assign(ctx, { font: FONT.replace('11', String(10 * unit)), textAlign: 'left', textBaseline: 'bottom' });
      ctx.fillText(text, left, top);
    },
  };
}

/** uPlot centres a label on its tick, and lets the canvas cut it. These move inward, and never touch each other. */
function writeUnder(plot: uPlot, ticks: Ticks): void {
  const { ctx, bbox } = plot;
  const unit = uPlot.pxRatio;
  const font = FONT.replace('11', String(11 * unit));
  Object.assign(ctx, { font, fillStyle: color('muted'), globalAlpha: 1, textAlign: 'left', textBaseline: 'top' });
  let room = ctx.canvas.width;
  for (const [at, label] of ticks.toReversed()) {
    const { width } = ctx.measureText(label);
    const left = Math.max(0, Math.min(ctx.canvas.width - width, plot.valToPos(at, 'x', true) - width / 2));
    if (left + width > room) continue;
    ctx.fillText(label, left, bbox.top + bbox.height + 5 * unit);
    room = left - 6 * unit;
  }
}

function optionsFor(latest: { current: PlotProps }, width: number): uPlot.Options {
  let under: Ticks = [];
  const axis = (key: 'x' | 'y'): uPlot.Axis => ({
    font: FONT,
    stroke: () => color('muted'),
    ticks: { show: false },
    grid: { show: key === 'y', stroke: () => color('grid'), width: 1 },
    gap: 4,
    splits(_plot, _axis, min, max, step) {
      const first = Math.ceil(min / step);
      const round = () => Array.from({ length: Math.floor(max / step) - first + 1 }, (_, i) => (first + i) * step);
      return latest.current[key].ticks?.map(([at]) => at) ?? round();
    },
  });
  const draw = (plot: uPlot) => {
    plot.ctx.save();
    latest.current.draw(penOf(plot, latest.current));
    writeUnder(plot, under);
    plot.ctx.restore();
  };
  const zoom = (plot: uPlot) => {
    const { left, width: dragged } = plot.select;
    if (dragged >= DRAG_PIXELS) latest.current.onZoom?.(plot.posToVal(left, 'x'), plot.posToVal(left + dragged, 'x'));
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  };
  return {
    width,
    height: latest.current.height,
    padding: [6, 14, 0, 0],
    legend: { show: false },
    cursor: {
      y: false,
      points: { show: false },
      drag: { x: !!latest.current.onZoom, setScale: false, dist: DRAG_PIXELS },
    },
    scales: { x: { time: false, range: () => latest.current.x.range }, y: { range: () => latest.current.y.range } },
    axes: [
      {
        ...axis('x'),
        values(_plot, splits) {
          const { x, xLabel } = latest.current;
          under = x.ticks ?? splits.map((at) => [at, xLabel?.(at) ?? '']);
          return splits.map(() => '');
        },
        size: 20,
        space: (plot) => (plot.width < 500 ? 48 : 70),
        incrs: WHOLE_STEPS,
      },
      {
        ...axis('y'),
        values: (_plot, splits) =>
          latest.current.y.ticks?.map(([, label]) => label) ?? splits.map((at) => formatNumber(at)),
        size: (_plot, labels) => Math.max(50, ...(labels ?? []).map(({ length }) => length * DIGIT_WIDTH + 6)),
        space: 24,
      },
    ],
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { draw: [draw], setSelect: [zoom] },
  };
}

const pixelOf = (plot: uPlot): number => plot.posToVal(1, 'x') - plot.posToVal(0, 'x');

/** Axes, a cursor and zooming from uPlot, around marks that the caller draws. */
export function Plot(props: PlotProps) {
  const holder = useRef<HTMLDivElement>(null);
  const chart = useRef<uPlot | null>(null);
  const latest = useRef(props);
  latest.current = props;
  const [pointer, setPointer] = useState<{ x: number; y: number; value: number } | null>(null);

  useLayoutEffect(() => {
    const element = holder.current as HTMLDivElement;
    const plot = new uPlot(optionsFor(latest, element.clientWidth), [[], []], element);
    chart.current = plot;
    const valueAt = ({ clientX }: MouseEvent) => plot.posToVal(clientX - plot.over.getBoundingClientRect().left, 'x');
    // uPlot swallows the click that ends a drag.
    plot.over.onclick = (event) => latest.current.onPick?.(valueAt(event), pixelOf(plot));
    plot.over.onmousemove = (event) => setPointer({ x: event.clientX, y: event.clientY, value: valueAt(event) });
    plot.over.onmouseleave = () => setPointer(null);
    const observer = new ResizeObserver(() =>
      plot.setSize({ width: element.clientWidth, height: latest.current.height }),
    );
    observer.observe(element);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    chart.current?.setData([props.x.range, props.y.range]);
    // uPlot asks for labels only when a range changes, and two tensors may have the same ranges with other labels.
    chart.current?.redraw(false, true);
  }, [...props.inputs, currentTheme()]);

  const tip = pointer && chart.current && props.tip(pointer.value, pixelOf(chart.current));
  return (
    <>
      <div
        ref={holder}
        class={props.onPick ? 'plot pickable' : 'plot'}
        style={{ height: `${props.height}px` }}
        role="img"
        aria-label={props.label}
      />
      {tip && <Tip {...pointer}>{tip}</Tip>}
    </>
  );
}
