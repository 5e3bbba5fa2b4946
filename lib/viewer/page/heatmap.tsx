import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { outranks, pool } from '../pool.js';
import type { Plane } from '../protocol.js';
import type { Palette } from './palette.js';
import { DRAG_PIXELS } from './plot.js';
import type { GridCell } from './slices.js';
import { color } from './theme.js';

const TALLEST = 200;
const LARGEST_CELL = { width: 84, height: 28 };
/** Cells of at least this size have their numbers written in them. */
const LABELLED_CELL = { width: 52, height: 16 };
/** From this size on, cells have lines between them. */
const RULED_CELL = 14;
/** A NaN or an infinity is drawn at least this large, so that one cell among thousands is seen. */
const FAULT_PIXELS = 3;

const ARROWS: Readonly<Record<string, readonly [number, number]>> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/** A cell, and where on the screen it is pointed at. */
export interface Pointed extends GridCell {
  x: number;
  y: number;
}

interface HeatmapProps {
  label: string;
  plane: Plane;
  values: Float32Array | Float64Array;
  palette: Palette;
  /** The short text for a cell that has room for one. */
  write(value: number): string;
  pointed: Pointed | null;
  onPoint(pointed: Pointed | null): void;
  onZoom?(a: GridCell, b: GridCell): void;
}

/** Cells are square, unless that would make the map a sliver or hide numbers that there is room for. */
function sizeFor({ rows, columns }: Plane, room: number): { width: number; height: number } {
  const side = Math.min(room / columns, TALLEST / rows);
  const canLabel = room / columns >= LABELLED_CELL.width && TALLEST / rows >= LABELLED_CELL.height;
  const width = canLabel ? Math.min(room, columns * LARGEST_CELL.width) : Math.max(side * columns, Math.min(room, 96));
  const height = Math.min(rows * LARGEST_CELL.height, Math.max(side * rows, 96));
  return { width: Math.floor(width), height: Math.floor(height) };
}

/** A pixel for each cell. Cells that must share a pixel of the canvas give it the greatest magnitude among them. */
function imageFor(canvas: HTMLCanvasElement, { plane: { rows, columns }, values, palette }: HeatmapProps) {
  const [width, height] = [Math.min(columns, canvas.width), Math.min(rows, canvas.height)];
  const pixelOf = (row: number, column: number) =>
    Math.floor((row * height) / rows) * width + Math.floor((column * width) / columns);
  const shown = pool(values.length, columns, width * height, pixelOf, (i, j) => outranks(values[i], values[j]));
  const image = new ImageData(width, height);
  const pixels = image.data.fill(255);
  for (let i = 0; i < shown.length; i++) pixels.set(palette.of(values[shown[i]]), 4 * i);
  const drawable = new OffscreenCanvas(width, height);
  drawable.getContext('2d')?.putImageData(image, 0, 0);
  return drawable;
}

function paint(canvas: HTMLCanvasElement, props: HeatmapProps): void {
  const { plane, values, palette, write } = props;
  const { rows, columns } = plane;
  const context = canvas.getContext('2d') as CanvasRenderingContext2D;
  const unit = devicePixelRatio;
  const [width, height] = [canvas.width / columns, canvas.height / rows];
  context.imageSmoothingEnabled = false;
  context.drawImage(imageFor(canvas, props), 0, 0, canvas.width, canvas.height);
  const isLabelled = width >= LABELLED_CELL.width * unit && height >= LABELLED_CELL.height * unit;
  const [markWidth, markHeight] = [width, height].map((size) => Math.max(size, FAULT_PIXELS * unit));
  Object.assign(context, { font: `${11 * unit}px system-ui, sans-serif`, textAlign: 'center', textBaseline: 'middle' });
  context.fillStyle = color('card');
  if (Math.min(width, height) >= RULED_CELL * unit) {
    for (let column = 1; column < columns; column++)
      context.fillRect(Math.round(column * width), 0, unit, canvas.height);
    for (let row = 1; row < rows; row++) context.fillRect(0, Math.round(row * height), canvas.width, unit);
  }
  values.forEach((value, i) => {
    if (!isLabelled && Number.isFinite(value)) return;
    const [x, y] = [((i % columns) + 0.5) * width, (Math.floor(i / columns) + 0.5) * height];
    if (isLabelled) {
      const [red, green, blue] = palette.of(value);
      context.fillStyle = 0.3 * red + 0.6 * green + 0.1 * blue > 140 ? '#000' : '#fff';
      context.fillText(write(value), x, y, width - 4 * unit);
    } else if (markWidth > width || markHeight > height) {
      context.fillStyle = `rgb(${palette.of(value).join()})`;
      context.fillRect(x - markWidth / 2, y - markHeight / 2, markWidth, markHeight);
    }
  });
}

export function Heatmap(props: HeatmapProps) {
  const { label, plane, values, palette, pointed, onPoint, onZoom } = props;
  const { rows, columns } = plane;
  const canvas = useRef<HTMLCanvasElement>(null);
  const holder = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState(0);
  const [anchor, setAnchor] = useState<Pointed | null>(null);
  const { width, height } = sizeFor(plane, room);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setRoom(contentRect.width));
    observer.observe(holder.current as Element);
    setRoom(holder.current?.clientWidth ?? 0);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (canvas.current?.width) paint(canvas.current, props);
  }, [values, palette, width, height]);

  const box = () => (canvas.current as Element).getBoundingClientRect();
  const clamped = (row: number, column: number): GridCell => ({
    row: Math.max(0, Math.min(rows - 1, Math.floor(row))),
    column: Math.max(0, Math.min(columns - 1, Math.floor(column))),
  });
  const under = ({ clientX: x, clientY: y }: PointerEvent): Pointed => {
    const { left, top } = box();
    return { x, y, ...clamped(((y - top) / height) * rows, ((x - left) / width) * columns) };
  };
  const step = (event: KeyboardEvent) => {
    if (!Object.hasOwn(ARROWS, event.key)) return;
    event.preventDefault();
    const [down, across] = ARROWS[event.key];
    const cell = pointed ? clamped(pointed.row + down, pointed.column + across) : clamped(0, 0);
    const { left, top } = box();
    const [x, y] = [((cell.column + 0.5) / columns) * width, ((cell.row + 0.5) / rows) * height];
    onPoint({ ...cell, x: left + x, y: top + y });
  };
  const outline = (a: GridCell, b: GridCell) => ({
    left: `${(Math.min(a.column, b.column) / columns) * width}px`,
    top: `${(Math.min(a.row, b.row) / rows) * height}px`,
    width: `${((Math.abs(a.column - b.column) + 1) / columns) * width}px`,
    height: `${((Math.abs(a.row - b.row) + 1) / rows) * height}px`,
  });

  return (
    <div ref={holder} class="heatmap">
      <canvas
        ref={canvas}
        width={Math.round(width * devicePixelRatio)}
        height={Math.round(height * devicePixelRatio)}
        style={{ width: `${width}px`, height: `${height}px` }}
        aria-label={label}
        tabIndex={0}
        onKeyDown={step}
        onBlur={() => onPoint(null)}
        onPointerMove={(event) => onPoint(under(event))}
        onPointerLeave={() => onPoint(null)}
        onPointerCancel={() => setAnchor(null)}
        onPointerDown={(event) => {
          if (!onZoom || event.button !== 0) return;
          event.currentTarget.setPointerCapture(event.pointerId);
          setAnchor(under(event));
        }}
        onPointerUp={(event) => {
          const end = under(event);
          if (anchor && Math.hypot(end.x - anchor.x, end.y - anchor.y) >= DRAG_PIXELS) onZoom?.(anchor, end);
          setAnchor(null);
        }}
      />
      {plane.focus?.cell && <div class="focus" style={outline(plane.focus.cell, plane.focus.cell)} />}
      {pointed && <div class="outline" style={outline(anchor ?? pointed, pointed)} />}
    </div>
  );
}
