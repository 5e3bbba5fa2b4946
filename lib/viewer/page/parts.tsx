// The small pieces that several panels show.
import type { ComponentChildren, ComponentProps } from 'preact';
import { formatCount, formatNumber, plural } from '../../format.js';
import type { JsonNumber } from '../../json.js';
import type { Stats } from '../../tensor/stats.js';
import { printable } from '../../text.js';
import type { GroupSummary, Outline, Overview } from '../protocol.js';
import type { QueryFields } from '../query.js';
import type { Select } from './selection.js';
import type { Navigate } from './url-state.js';

/** What every panel is given. `selected` is the index of the tensor that is shown, or -1. */
export interface PanelProps {
  overview: Overview;
  url: QueryFields;
  navigate: Navigate;
  select: Select;
  selected: number;
}

export type OutlineProps = PanelProps & { outline: Outline };

export const figure = (value: JsonNumber | null | undefined, digits = 4): string =>
  value === null || value === undefined ? '–' : formatNumber(Number(value), digits);

/** As many digits as it takes to tell the two ends of a range apart. */
export const digitsBetween = (min: number, max: number): number =>
  [3, 5, 7, 9].find((count) => min === max || figure(min, count) !== figure(max, count)) ?? 17;

export const rangeOf = ({ min, max }: Pick<Stats, 'min' | 'max'>): string =>
  min === null ? 'no finite value' : min === max ? figure(min) : `${figure(min)} to ${figure(max)}`;

/** Those of the facts that apply, on one line. */
export const listOf = (...facts: unknown[]): string => facts.filter(Boolean).join(' · ');

/** Users' text. Characters that would hide or reorder the text around it are spelled out, and a path may break. */
export const breakable = (text: string) =>
  printable(text)
    .split(/(?<=[/:]|\D\.)/)
    .map((part, i) => [i > 0 && <wbr key={i} />, part]);

/** A long name is broken and not cut, as any part of it may be the one that tells it from the next. */
export const Name = ({ text, title = text }: { text: string; title?: string }) => (
  <bdi class="name" title={printable(title)}>
    {breakable(text)}
  </bdi>
);

/** ONNX exporters name a node's output after the node. The full name is in the tooltip and the panel. */
export const shortName = (name: string): string => name.replace(/(?<=.)_output_0$/, '');

/** A name that leads to its tensor. */
export const Chip = ({ text, ...button }: { text: string } & ComponentProps<'button'>) => (
  <button type="button" class="chip" {...button}>
    <Name text={shortName(text)} title={text} />
  </button>
);

/** The heading of a chart, with its legend or its controls. */
export const Caption = ({ title, children }: { title: string; children?: ComponentChildren }) => (
  <div class="caption row wrap">
    <h3>{title}</h3>
    {children}
  </div>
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

/** How many of some tensors are at fault. */
export function FaultCounts({ nan, inf }: Pick<GroupSummary, 'nan' | 'inf'>) {
  const badge = (count: number, tone: string, fault: string) =>
    count > 0 && (
      <span class={`badge ${tone}`} title={`${plural(count, 'tensor')} with ${fault}`}>
        {formatCount(count)} with {fault}
      </span>
    );
  return <>{nan > 0 ? badge(nan, 'nan', 'NaN') : badge(inf, 'inf', 'Inf')}</>;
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
