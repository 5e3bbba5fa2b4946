import { useMemo, useState } from 'preact/hooks';
import { formatCount, formatFloat32 } from '../../format.js';
import type { Cells, Plane } from '../protocol.js';
import type { Asked } from './ask.js';
import { Heatmap, type Pointed } from './heatmap.js';
import { type Palette, paletteFor } from './palette.js';
import { figure, Legend, Tip } from './parts.js';
import { saved } from './saved.js';
import { type SliceChoice, Slicer } from './slicer.js';
import { between, positionText, sliceText } from './slices.js';
import { currentTheme } from './theme.js';

interface Grid {
  title: string;
  cells: Cells;
  values: Float32Array | Float64Array;
  palette: Palette;
}

function decode({ bits, base64 }: Cells): Grid['values'] {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return bits === 32 ? new Float32Array(bytes.buffer) : new Float64Array(bytes.buffer);
}

/** The two sides share their colours, and their difference has its own. */
function gridsOf({ a, b, difference }: Plane): Grid[] {
  const decoded = [a, b, difference].flatMap((cells) => (cells ? { cells, values: decode(cells) } : []));
  const shared = paletteFor(decoded.slice(0, 2).map(({ values }) => values));
  return decoded.map((grid, i) => ({
    ...grid,
    title: ['A', 'B', 'A − B'][i],
    palette: i < 2 ? shared : paletteFor([grid.values]),
  }));
}

/** The fewest digits that tell the value from its neighbours in its dtype. */
function exactly({ cells, values }: Grid, index: number): string {
  return cells.spelled?.[index] ?? (cells.bits === 32 ? formatFloat32 : String)(values[index]);
}

const nonFiniteTones = (values: Grid['values']) => ({
  ...(values.includes(Number.NaN) && { nan: 'NaN' }),
  ...(values.includes(Infinity) && { inf: '+Inf' }),
  ...(values.includes(-Infinity) && { 'minus-inf': '-Inf' }),
});

/** With as many digits as it takes to tell the two ends apart. */
function Ramp({ min, max, gradient }: Palette) {
  const digits = [3, 5, 7, 9].find((count) => min === max || figure(min, count) !== figure(max, count)) ?? 17;
  return (
    <span class="key">
      {figure(min, digits)}
      <i class="ramp" style={{ background: gradient }} />
      {max > min && figure(max, digits)}
    </span>
  );
}

/** A slice of the selected tensor as a heatmap, beside its partner's and their difference if it has one. */
export function Values({ asked, ...choice }: SliceChoice & { asked: Asked<'plane'> }) {
  const { answer: plane, error, waiting } = asked;
  return (
    <div class={plane?.b ? 'values paired' : 'values'} aria-busy={waiting}>
      <div class="caption row wrap">
        <h3>Values</h3>
        {plane && !error && saved && <span class="muted">[{sliceText(plane.slice, plane.shape)}]</span>}
        {plane && !saved && (!error || choice.slice !== undefined) && <Slicer plane={plane} {...choice} />}
      </div>
      {error ? (
        <p class="notice">
          {error}{' '}
          {choice.slice !== undefined && (
            <button type="button" onClick={() => choice.setSlice(undefined)}>
              Reset the slice
            </button>
          )}
        </p>
      ) : (
        plane && <Maps plane={plane} setSlice={choice.setSlice} />
      )}
    </div>
  );
}

function Maps({ plane, setSlice }: { plane: Plane } & Pick<SliceChoice, 'setSlice'>) {
  const grids = useMemo(() => gridsOf(plane), [plane, currentTheme()]);
  const [point, setPoint] = useState<Pointed | null>(null);
  const pointed = point && point.row < plane.rows && point.column < plane.columns ? point : null;
  const [down, across] = plane.block;
  const block = `${formatCount(down)} × ${formatCount(across)}`;
  return (
    <>
      <div class="maps">
        {grids.map(({ title, values, palette }) => (
          <figure key={title}>
            {plane.b && <figcaption class="footnote muted">{title}</figcaption>}
            <Heatmap
              label={plane.b ? `Heatmap of ${title}` : 'Heatmap'}
              {...{ plane, values, palette, pointed }}
              onPoint={setPoint}
              onZoom={saved ? undefined : (a, b) => setSlice(sliceText(between(plane, a, b), plane.shape))}
            />
            <Legend tones={nonFiniteTones(values)}>{values.some(Number.isFinite) && <Ramp {...palette} />}</Legend>
          </figure>
        ))}
      </div>
      {down * across > 1 && (
        <p class="muted footnote">
          {plane.samples
            ? `A cell shows one of its ${block} values, so a NaN may lie between.`
            : `A cell shows the most extreme of its ${block} values.`}
          {!saved && ' Drag to zoom in.'}
        </p>
      )}
      {pointed && (
        <Tip {...pointed}>
          <p class="muted">{positionText(plane, pointed)}</p>
          {grids.map((grid) => (
            <p key={grid.title} class="exact">
              {plane.b && <span class="muted">{grid.title}</span>}
              {exactly(grid, pointed.row * plane.columns + pointed.column)}
            </p>
          ))}
        </Tip>
      )}
    </>
  );
}
