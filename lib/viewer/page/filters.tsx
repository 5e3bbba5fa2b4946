import { formatCount } from '../../format.js';
import { printable } from '../../text.js';
import type { Only, TableSettings } from '../protocol.js';
import type { PanelProps } from './parts.js';

const TITLES: Record<Only, string> = {
  faults: 'NaN or Inf',
  differing: 'Differs',
  compared: 'Compared',
  unpaired: 'Unpaired',
};

/** The table's filters, but for the search. `hidden` counts the shape bookkeeping that is not listed. */
export function Filters({ overview: { b, ranks }, url, navigate, hidden }: PanelProps & { hidden: number }) {
  const { only, rank, model, module, inStep, shapes } = url;
  const filter = (change: TableSettings) => navigate({ ...change, page: undefined });
  const chosen = (text: string, change: TableSettings) => (
    <button type="button" class="chosen clipped" aria-pressed title="Remove this filter" onClick={() => filter(change)}>
      {printable(text)} ✕
    </button>
  );
  return (
    <>
      {(b ? (Object.keys(TITLES) as Only[]) : (['faults'] as const)).map((own) => (
        <button
          key={own}
          type="button"
          aria-pressed={only === own}
          onClick={() => filter({ only: only === own ? undefined : own })}
        >
          {TITLES[own]}
        </button>
      ))}
      {(hidden > 0 || shapes) && (
        <button
          type="button"
          aria-pressed={!!shapes}
          title="Constants, and the few integers from which a graph works out its shapes"
          onClick={() => filter({ shapes: !shapes || undefined })}
        >
          Shapes {hidden > 0 && <span class="muted">{formatCount(hidden)} hidden</span>}
        </button>
      )}
      {ranks.length > 1 && (
        <select
          aria-label="Rank"
          value={rank ?? ''}
          onChange={({ currentTarget }) => filter({ rank: ranks[currentTarget.selectedIndex - 1] })}
        >
          <option value="">All ranks</option>
          {ranks.map((own) => (
            <option key={own} value={own}>
              rank {own}
            </option>
          ))}
        </select>
      )}
      {inStep !== undefined && chosen(`step ${inStep}`, { inStep: undefined })}
      {(module ?? model) !== undefined &&
        chosen(module ?? (model || 'no model'), { module: undefined, model: undefined })}
    </>
  );
}
