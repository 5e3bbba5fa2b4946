import type { ComponentChildren } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { formatCount, formatShape } from '../../format.js';
import { PAGE_ROWS } from '../order.js';
import type { Listing, Overview, Row, SortKey } from '../protocol.js';
import { useAnswer } from './ask.js';
import { useKeys } from './keys.js';
import { Faults, figure, IconButton, Name, type PanelProps } from './parts.js';
import { saved } from './saved.js';

interface Column {
  key: SortKey;
  title: string;
  cell(row: Row, overview: Overview): ComponentChildren;
  shown?(overview: Overview): boolean;
}

const statistic = (key: 'min' | 'max' | 'mean' | 'std'): Column => ({
  key,
  title: key,
  cell: ({ stats }) => figure(stats[key], 3),
});

const COLUMNS: readonly Column[] = [
  { key: 'at', title: '#', cell: ({ at }) => at },
  {
    key: 'step',
    title: 'step',
    cell: ({ step }) => step,
    shown: ({ steps }) => steps !== null && steps.last > steps.first,
  },
  {
    key: 'name',
    title: 'name',
    cell: ({ name, role, rank }, { ranks }) => (
      <div class="row">
        {ranks > 1 && <span class="tag">rank {rank}</span>}
        {role === 'input' && <span class="tag">in</span>}
        <span class="tail clipped">
          <Name text={name} />
        </span>
      </div>
    ),
  },
  { key: 'size', title: 'shape', cell: ({ shape }) => formatShape(shape) },
  ...(['min', 'max', 'mean', 'std'] as const).map(statistic),
  {
    key: 'error',
    title: 'error',
    cell: ({ match }) => <span class={match?.equal === false ? 'badge differs' : ''}>{figure(match?.error, 2)}</span>,
    shown: ({ b }) => b !== null,
  },
  { key: 'faults', title: 'NaN, Inf', cell: ({ stats }) => <Faults stats={stats} /> },
];

/** One page of the tensors. It shows the page with the selected one until the user turns to another. */
export function TensorTable({ overview, url, navigate, select, selected }: PanelProps) {
  const { search, only, sort, descending } = url;
  const listing: Listing = { search, only, sort, descending };
  const context = JSON.stringify([listing, selected]);
  const [turned, setTurned] = useState<{ context: string; page: number; selects?: 0 | -1 }>();
  const turn = turned?.context === context ? turned : undefined;
  // After a sort the table shows its first page, until another tensor is selected.
  const [sortedAt, setSortedAt] = useState<number>();
  const position = turn ? { page: turn.page } : sortedAt === selected ? { page: 0 } : { around: selected };
  const { answer, error, waiting } = useAnswer('rows', { ...listing, ...position }, overview.version);
  const { rows = [], page = 0, total = 0 } = answer ?? {};
  const hasPage = (number: number) => number >= 0 && number * PAGE_ROWS < total;
  const turnTo = (number: number, selects?: 0 | -1) => hasPage(number) && setTurned({ context, page: number, selects });

  const field = useRef<HTMLInputElement>(null);
  const move = (by: 1 | -1) => {
    const index = rows.findIndex(({ at }) => at === selected);
    const next: Row | undefined = rows[index < 0 ? 0 : index + by];
    if (next) select(next, 'replace');
    else turnTo(page + by, by > 0 ? 0 : -1);
  };
  useKeys({
    j: () => move(1),
    k: () => move(-1),
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    n: () => turnTo(page + 1),
    p: () => turnTo(page - 1),
    '/': () => field.current?.select(),
  });
  useEffect(() => {
    const row = !waiting && turn?.selects !== undefined && rows.at(turn.selects);
    if (row) select(row, 'replace');
  }, [waiting]);

  const scroller = useRef<HTMLDivElement>(null);
  useEffect(() => revealSelected(scroller.current), [rows[0]?.at, rows.some(({ at }) => at === selected) && selected]);

  const sortBy = (key: SortKey) => {
    const isCurrent = key === (sort ?? 'at');
    const down = isCurrent ? !descending : !['at', 'step', 'name', 'min'].includes(key);
    setSortedAt(key === 'at' && !down ? undefined : selected);
    navigate({ sort: key, descending: down || undefined });
  };
  const toggle = (value: Listing['only']) => navigate({ only: only === value ? undefined : value });
  const filter = (value: Listing['only'], title: string) => (
    <button type="button" aria-pressed={only === value} onClick={() => toggle(value)}>
      {title}
    </button>
  );
  const columns = COLUMNS.filter(({ shown }) => shown?.(overview) ?? true);
  const first = page * PAGE_ROWS;
  return (
    <section class="card tensors" aria-label="Tensors" aria-busy={waiting}>
      <div class="toolbar wrap">
        <input
          ref={field}
          type="search"
          placeholder="Search names"
          aria-label="Search tensors and tasks"
          spellcheck={false}
          value={search ?? ''}
          onInput={({ currentTarget }) => navigate({ search: currentTarget.value || undefined })}
          onKeyDown={({ key, currentTarget }) => {
            if (key === 'Enter' && !waiting && rows[0]) select(rows[0]);
            if (key === 'Enter' || key === 'Escape' || key === 'ArrowDown') currentTarget.blur();
          }}
        />
        {filter('faults', 'NaN or Inf')}
        {overview.b && filter('differing', 'Differs')}
        <span class="pager row">
          <span class="muted small">
            {total > 0 && `${formatCount(first + 1)}–${formatCount(first + rows.length)} of ${formatCount(total)}`}
          </span>
          <IconButton label="Previous page" disabled={!hasPage(page - 1)} onClick={() => turnTo(page - 1)}>
            ‹
          </IconButton>
          <IconButton label="Next page" disabled={!hasPage(page + 1)} onClick={() => turnTo(page + 1)}>
            ›
          </IconButton>
        </span>
      </div>
      <div ref={scroller} class="scroller">
        <table class="small">
          <thead>
            <tr>
              {columns.map(({ key, title }) => (
                <th
                  key={key}
                  data-column={key}
                  aria-sort={key !== (sort ?? 'at') ? undefined : descending ? 'descending' : 'ascending'}
                >
                  <button type="button" onClick={() => sortBy(key)}>
                    {title}
                  </button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => (
              <tr key={row.at} aria-current={row.at === selected} onClick={() => select(row)}>
                {columns.map(({ key, cell }) => (
                  <td key={key} data-column={key}>
                    {cell(row, overview)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
        {(error || (answer && total === 0)) && <p class="notice">{error ?? 'No tensor matches.'}</p>}
      </div>
      {saved && saved.rows.length < overview.tensors && (
        <p class="footnote muted">
          This report lists the {formatCount(saved.rows.length)} tensors around the findings, of{' '}
          {formatCount(overview.tensors)}.
        </p>
      )}
    </section>
  );
}

/** Scrolls the table alone: `scrollIntoView` would move a narrow page too. */
function revealSelected(scroller: HTMLElement | null): void {
  if (!scroller) return;
  const row = scroller.querySelector<HTMLElement>('[aria-current=true]');
  const { scrollTop, clientHeight } = scroller;
  const [top, height] = [row?.offsetTop ?? 0, row?.offsetHeight ?? 0];
  if (!row || top - height < scrollTop || top + height > scrollTop + clientHeight)
    scroller.scrollTop = top - height * Math.floor(clientHeight / 2 / (height || 1));
}
