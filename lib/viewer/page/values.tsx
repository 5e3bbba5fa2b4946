import { useMemo, useState } from 'preact/hooks';
import { formatCount, formatShape } from '../../format.js';
import { printable } from '../../text.js';
import type { Plane } from '../protocol.js';
import type { Asked } from './ask.js';
import { briefly, decode, exactly, type Grid, gridsOf, isComplex } from './grids.js';
import { Heatmap, type Pointed } from './heatmap.js';
import type { Palette } from './palette.js';
import { Caption, digitsBetween, figure, Legend, Tip } from './parts.js';
import { saved } from './saved.js';
import { type SliceChoice, Slicer } from './slicer.js';
import { between, positionIn, sliceText } from './slices.js';
import { currentTheme } from './theme.js';

const tonesOf = ({ values, palette }: Grid) => ({
  ...(values.includes(Number.NaN) && { nan: 'NaN' }),
  ...(values.includes(Infinity) && { inf: '+Inf' }),
  ...(values.includes(-Infinity) && { 'minus-inf': '-Inf' }),
  ...(values.some((value) => value < palette.floor && value > -Infinity) && { mask: 'mask' }),
});

function Ramp({ min, max, gradient }: Palette) {
  const digits = digitsBetween(min, max);
  return (
    <span class="key">
      {figure(min, digits)}
      <i class="ramp" style={{ background: gradient }} />
      {max > min && figure(max, digits)}
    </span>
  );
}

/** A slice of a tensor as a heatmap, beside its partner's and their difference if it has one of its shape. */
export function Values({ asked, side, ...choice }: SliceChoice & { asked: Asked<'plane'>; side?: 'A' | 'B' }) {
  const { answer: plane, error, waiting } = asked;
  const title = plane && isComplex(plane.a) ? 'Magnitudes' : 'Values';
  const hasSlicer = !saved && (!error || choice.slice !== undefined);
  return (
    <div class={plane?.b ? 'values paired' : 'values'} aria-busy={waiting}>
      <Caption title={side ? `${title} of ${side}` : title}>
        {plane && !error && saved && <span class="muted">[{sliceText(plane.slice, plane.shape)}]</span>}
        {plane && hasSlicer && <Slicer plane={plane} hasKeys={side !== 'B'} {...choice} />}
      </Caption>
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

function notesOf({ block: [down, across], isSampled, focus, b }: Plane): string {
  const block = `its ${formatCount(down)} × ${formatCount(across)} values`;
  const chosen = b ? `the one of ${block} that differs most` : `the most extreme of ${block}`;
  const notes = [
    focus &&
      focus.position.length > 0 &&
      `${focus.cell ? 'Marked: ' : 'In another slice: '}${formatShape(focus.position)}, ${printable(focus.reason)}.`,
    down * across > 1 && `A cell shows ${isSampled ? `one of ${block}, so a NaN may lie between` : chosen}.`,
    down * across > 1 && !saved && 'Drag to zoom in.',
  ];
  return notes.filter(Boolean).join(' ');
}

function Maps({ plane, setSlice }: { plane: Plane } & Pick<SliceChoice, 'setSlice'>) {
  const grids = useMemo(() => gridsOf(plane), [plane, currentTheme()]);
  const picks = useMemo(() => plane.picks && decode(plane.picks), [plane]);
  const [point, setPoint] = useState<Pointed | null>(null);
  const pointed = point && point.row < plane.rows && point.column < plane.columns ? point : null;
  const cell = pointed ? pointed.row * plane.columns + pointed.column : 0;
  return (
    <>
      <div class="maps">
        {grids.map((grid) => (
          <figure key={grid.title}>
            {plane.b && <figcaption class="footnote muted">{grid.title}</figcaption>}
            <Heatmap
              label={plane.b ? `Heatmap of ${grid.title}` : 'Heatmap'}
              {...{ plane, values: grid.values, palette: grid.palette, pointed }}
              write={(value) => briefly(grid.cells, value)}
              onPoint={setPoint}
              onZoom={saved ? undefined : (a, b) => setSlice(sliceText(between(plane, a, b), plane.shape))}
            />
            <Legend tones={tonesOf(grid)}>{grid.values.some(Number.isFinite) && <Ramp {...grid.palette} />}</Legend>
          </figure>
        ))}
      </div>
      <p class="notes muted footnote">{notesOf(plane)}</p>
      {pointed && (
        <Tip {...pointed}>
          <p class="muted">{formatShape(positionIn(plane, pointed, picks?.[cell] ?? 0))}</p>
          {grids.map((grid) => (
            <p key={grid.title} class="exact">
              {plane.b && <span class="muted">{grid.title}</span>}
              {exactly(grid, cell)}
            </p>
          ))}
        </Tip>
      )}
    </>
  );
}
