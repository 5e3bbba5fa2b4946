import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { formatCount } from '../../format.js';
import { PAGE_ROWS } from '../order.js';
import type { Only, Row, Saved, SortKey } from '../protocol.js';
import { settingsOf } from '../query.js';
import { useAnswer } from './ask.js';
import { COLUMNS } from './columns.js';
import { Filters } from './filters.js';
import { useKeys } from './keys.js';
import { IconButton, type PanelProps } from './parts.js';
import { listedIn, saved } from './saved.js';
import { revealCurrent } from './scrolling.js';
import type { Gesture } from './url-state.js';

/** One page of the tensors. It shows the page with the selected one until the user turns to another. */
export function TensorTable(panel: PanelProps) {
  const { overview, url, navigate, select, selected } = panel;
  const { search, sort = 'at', descending } = url;
  const position = url.page === undefined ? { around: Math.max(0, selected) } : { page: url.page };
  const { answer, error, waiting } = useAnswer('rows', { ...settingsOf(url), ...position }, overview.version);
  const { rows = [], page = 0, total = 0, hidden = 0 } = answer ?? {};
  const hasPage = (number: number) => number >= 0 && number * PAGE_ROWS < total;
  const turnBy = (by: number) =>
    navigate((now) => (hasPage((now.page ?? page) + by) ? { page: (now.page ?? page) + by } : {}), 'page');

  // The first or last row of a page that is still to come.
  const [awaited, setAwaited] = useState<{ row: 0 | -1; gesture?: Gesture }>();
  useLayoutEffect(() => {
    if (!awaited || waiting) return;
    const row = rows.at(awaited.row);
    if (row) select(row, awaited.gesture);
    setAwaited(undefined);
  }, [awaited, waiting]);
  const move = (by: 1 | -1) => {
    const own = rows.findIndex(({ at }) => at === selected);
    const isInOrder = sort === 'at' && !descending && url.page === undefined;
    const beside = by > 0 ? rows.find(({ at }) => at > selected) : rows.findLast(({ at }) => at < selected);
    const next: Row | undefined = own >= 0 ? rows[own + by] : (isInOrder && beside) || rows[0];
    if (next) return select(next, 'move');
    if (!hasPage(page + by)) return;
    navigate({ page: page + by }, 'move');
    setAwaited({ row: by > 0 ? 0 : -1, gesture: 'move' });
  };
  const field = useRef<HTMLInputElement>(null);
  useKeys({
    j: () => move(1),
    k: () => move(-1),
    ArrowDown: () => move(1),
    ArrowUp: () => move(-1),
    n: () => turnBy(1),
    p: () => turnBy(-1),
    '/': () => field.current?.select(),
  });

  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(
    () => revealCurrent(scroller.current),
    [rows[0]?.at, rows.some(({ at }) => at === selected) && selected],
  );

  const sortBy = (key: SortKey) => {
    const down = key === sort ? !descending : !['at', 'step', 'name', 'min'].includes(key);
    navigate({ sort: key, descending: down || undefined, page: key === 'at' && !down ? undefined : 0 });
  };
  const columns = COLUMNS.filter(({ shown }) => shown?.(overview) ?? true);
  // Preact skips an element that it has seen, and a selection changes no cell.
  const cells = useMemo(
    () =>
      rows.map((row) =>
        columns.map(({ key, cell }) => (
          <td key={key} data-column={key}>
            {cell(row, overview)}
          </td>
        )),
      ),
    [JSON.stringify(rows), overview],
  );
  const first = page * PAGE_ROWS;
  return (
    <section class="card tensors" aria-label="Tensors" aria-busy={waiting}>
      <div class="toolbar wrap small">
        <input
          ref={field}
          type="search"
          placeholder="Search names"
          aria-label="Search tensors and tasks"
          spellcheck={false}
          value={search ?? ''}
          onInput={({ currentTarget: { value } }) =>
            navigate({ search: value || undefined, page: value ? 0 : undefined }, 'search')
          }
          onKeyDown={({ key, currentTarget }) => {
            if (key === 'Enter') {
              navigate({ page: 0 }, 'amend');
              setAwaited({ row: 0 });
            }
            if (key === 'Enter' || key === 'Escape' || key === 'ArrowDown') currentTarget.blur();
          }}
        />
        <span class="pager row">
          <span class="muted">
            {total > 0 && `${formatCount(first + 1)}–${formatCount(first + rows.length)} of ${formatCount(total)}`}
          </span>
          <IconButton label="Previous page" disabled={!hasPage(page - 1)} onClick={() => turnBy(-1)}>
            ‹
          </IconButton>
          <IconButton label="Next page" disabled={!hasPage(page + 1)} onClick={() => turnBy(1)}>
            ›
          </IconButton>
        </span>
        <div class="filters wrap">
          <Filters {...panel} hidden={hidden} />
        </div>
      </div>
      <div ref={scroller} class="scroller">
        <table class="small">
          <thead>
            <tr>
              {columns.map(({ key, title }) => (
                <th
                  key={key}
                  data-column={key}
                  aria-sort={key !== sort ? undefined : descending ? 'descending' : 'ascending'}
                >
                  <button type="button" onClick={() => sortBy(key)}>
                    {title}
                  </button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row, i) => (
              <tr key={row.at} aria-current={row.at === selected} onClick={() => select(row)}>
                {cells[i]}
              </tr>
            ))}
          </tbody>
        </table>
        {(error || (answer && total === 0)) && <p class="notice">{error ?? 'No tensor matches.'}</p>}
      </div>
      {saved && <LeftOut report={saved} only={url.only} />}
    </section>
  );
}

/** A report's counts are of its own rows, so it says how many the dump has. */
function LeftOut({ report, only }: { report: Saved; only?: Only }) {
  const [listed, total] = [listedIn(report, only), report.totals[only ?? 'all']];
  if (listed === total) return null;
  return (
    <p class="left-out footnote muted">
      This report lists {formatCount(listed)} of the dump's {formatCount(total)} {only ? 'such tensors' : 'tensors'}.
    </p>
  );
}
