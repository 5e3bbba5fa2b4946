// The columns of the table of tensors.
import type { ComponentChildren } from 'preact';
import { formatShape } from '../../format.js';
import type { Overview, Row, SortKey } from '../protocol.js';
import { Faults, figure, Name, shortName } from './parts.js';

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

function nameCell({ name, role, rank, side, module, partnerName = name }: Row, { ranks }: Overview) {
  // A name such as `val_123` says nothing of where it is.
  const place = module !== null && !/[/]/.test(name) && !name.startsWith(module) && module;
  return (
    <div class="row">
      {side && <span class="tag">B</span>}
      {ranks.length > 1 && <span class="tag">rank {rank}</span>}
      {role === 'input' && <span class="tag">in</span>}
      <span class="what">
        <Name text={shortName(name)} title={name} />
        {partnerName !== name ? (
          <span class="muted footnote">
            <Name text={`= ${partnerName}`} />
          </span>
        ) : (
          place && (
            <span class="muted footnote">
              <Name text={place} />
            </span>
          )
        )}
      </span>
    </div>
  );
}

function errorCell({ match, unpaired, side }: Row) {
  if (unpaired) return <span class="muted footnote">only {side ? 'B' : 'A'}</span>;
  return <span class={match?.equal === false ? 'badge differs' : ''}>{figure(match?.error, 2)}</span>;
}

export const COLUMNS: readonly Column[] = [
  { key: 'at', title: '#', cell: ({ at }) => at },
  {
    key: 'step',
    title: 'step',
    cell: ({ step }) => step,
    shown: ({ steps }) => steps !== null && steps.last > steps.first,
  },
  { key: 'name', title: 'name', cell: nameCell },
  { key: 'size', title: 'shape', cell: ({ shape }) => formatShape(shape) },
  ...(['min', 'max', 'mean', 'std'] as const).map(statistic),
  { key: 'error', title: 'error', cell: errorCell, shown: ({ b }) => b !== null },
  { key: 'faults', title: 'faults', cell: ({ stats }) => <Faults stats={stats} /> },
];
