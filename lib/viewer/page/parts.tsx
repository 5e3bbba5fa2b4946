// The small pieces that several panels show.
import type { ComponentChildren } from 'preact';
import { formatCount, formatNumber } from '../../format.js';
import type { JsonNumber } from '../../json.js';
import type { Stats } from '../../tensor/stats.js';
import { printable } from '../../text.js';
import type { Overview } from '../protocol.js';
import type { Go, Place, Select } from './place.js';

/** What every panel is given. `selected` is the place of the tensor that is shown. */
export interface PanelProps {
  overview: Overview;
  place: Place;
  go: Go;
  select: Select;
  selected: number;
}

export const figure = (value: JsonNumber | null | undefined, digits = 4): string =>
  value === null || value === undefined ? '–' : formatNumber(Number(value), digits);

export const rangeOf = ({ min, max }: Pick<Stats, 'min' | 'max'>): string =>
  min === null ? 'no finite value' : min === max ? figure(min) : `${figure(min)} to ${figure(max)}`;

/** Users' text. Characters that would hide or reorder the text around it are spelled out. */
export function Name({ text }: { text: string }) {
  const shown = printable(text);
  return (
    <bdi class="name" title={shown}>
      {shown}
    </bdi>
  );
}

export function Faults({ stats: { nan, posInf, negInf } }: { stats: Stats }) {
  return (
    <>
      {nan > 0 && <span class="badge nan">{formatCount(nan)} NaN</span>}
      {posInf + negInf > 0 && <span class="badge inf">{formatCount(posInf + negInf)} Inf</span>}
    </>
  );
}

/** `tone` is the name of a colour of the theme. */
export function Key({ tone, children }: { tone: string; children: ComponentChildren }) {
  return (
    <span class="key">
      <i style={{ background: `var(--${tone})` }} />
      {children}
    </span>
  );
}

/** A note beside the pointer, on whichever side has the room. */
export function Tip({ x, y, children }: { x: number; y: number; children: ComponentChildren }) {
  const across = x < innerWidth / 2 ? { left: `${x + 14}px` } : { right: `${innerWidth - x + 14}px` };
  const down = y < innerHeight - 140 ? { top: `${y + 14}px` } : { bottom: `${innerHeight - y + 14}px` };
  return (
    <div class="tip" role="tooltip" style={{ ...across, ...down }}>
      {children}
    </div>
  );
}
