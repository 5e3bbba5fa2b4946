// The small pieces that several panels show.
import type { ComponentChildren, ComponentProps } from 'preact';
import { formatCount, formatNumber } from '../../format.js';
import type { JsonNumber } from '../../json.js';
import type { Stats } from '../../tensor/stats.js';
import { printable } from '../../text.js';
import type { Overview } from '../protocol.js';
import type { QueryFields } from '../query.js';
import type { Navigate, Select } from './url-state.js';

/** What every panel is given. `selected` is the index of the tensor that is shown. */
export interface PanelProps {
  overview: Overview;
  url: QueryFields;
  navigate: Navigate;
  select: Select;
  selected: number;
}

export const figure = (value: JsonNumber | null | undefined, digits = 4): string =>
  value === null || value === undefined ? '–' : formatNumber(Number(value), digits);

export const rangeOf = ({ min, max }: Pick<Stats, 'min' | 'max'>): string =>
  min === null ? 'no finite value' : min === max ? figure(min) : `${figure(min)} to ${figure(max)}`;

/** Those of the facts that apply, on one line. */
export const listOf = (...facts: unknown[]): string => facts.filter(Boolean).join(' · ');

/** Users' text. Characters that would hide or reorder the text around it are spelled out. */
export function Name({ text }: { text: string }) {
  const shown = printable(text);
  return (
    <bdi class="name clipped" title={shown}>
      {shown}
    </bdi>
  );
}

/** A name that leads to its tensor. */
export const Chip = ({ text, ...button }: { text: string } & ComponentProps<'button'>) => (
  <button type="button" class="chip" {...button}>
    <Name text={text} />
  </button>
);

export const IconButton = ({ label, ...button }: { label: string } & ComponentProps<'button'>) => (
  <button type="button" class="icon" aria-label={label} {...button} />
);

export function Faults({ stats: { nan, posInf, negInf } }: { stats: Stats }) {
  return (
    <>
      {nan > 0 && <span class="badge nan">{formatCount(nan)} NaN</span>}
      {posInf + negInf > 0 && <span class="badge inf">{formatCount(posInf + negInf)} Inf</span>}
    </>
  );
}

/** A legend. `tones` has the label of each of the theme's colours that is in use, and `children` come before them. */
export const Legend = ({ tones, children }: { tones: Record<string, string>; children?: ComponentChildren }) => (
  <span class="keys wrap muted">
    {children}
    {Object.entries(tones).map(([tone, label]) => (
      <span key={tone} class="key">
        <i style={{ background: `var(--${tone})` }} />
        {label}
      </span>
    ))}
  </span>
);

/** A note beside the pointer, on whichever side has the room. */
export function Tip({ x, y, children }: { x: number; y: number; children: ComponentChildren }) {
  const across = x < innerWidth / 2 ? { left: `${x + 14}px` } : { right: `${innerWidth - x + 14}px` };
  const down = y < innerHeight - 140 ? { top: `${y + 14}px` } : { bottom: `${innerHeight - y + 14}px` };
  return (
    <div class="card tip small" role="tooltip" style={{ ...across, ...down }}>
      {children}
    </div>
  );
}
