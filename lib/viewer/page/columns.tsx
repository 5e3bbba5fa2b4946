// The columns of the table of tensors.
import type { ComponentChildren } from 'preact';
import { formatShape } from '../../format.js';
import type { Overview, Row, SortKey } from '../protocol.js';
import { Faults, figure, Name, shortName } from './parts.js';

interface TensorColumn {
  key: SortKey;
  title: string;
  cell(row: Row, overview: Overview): ComponentChildren;
  shown?(overview: Overview): boolean;
}

const statistic = (key: 'min' | 'max' | 'mean' | 'std'): TensorColumn => ({
  key,
  title: key,
  cell: ({ stats }) => figure(stats[key], 3),
});

function nameCell({ name, role, rank, side, module, partnerName = name }: Row, { ranks }: Overview) {
  // A name such as `val_123` says nothing of where it is.
  const place = module !== null && !name.includes('/') && !name.startsWith(module) && module;
  const note = partnerName === name ? place : `= ${partnerName}`;
  return (
    <div class="row">
      {side && <span class="tag">B</span>}
      {ranks.length > 1 && <span class="tag">rank {rank}</span>}
      {role === 'input' && <span class="tag">in</span>}
      <span class="what">
        <Name text={shortName(name)} title={name} />
        {note && (
          <span class="muted footnote">
            <Name text={note} />
          </span>
        )}
      </span>
    </div>
  );
}

function errorCell({ match, unpaired, side }: Row) {
  if (unpaired) return <span class="muted footnote">only {side ? 'B' : 'A'}</span>;
  return <span class={match?.equal === false ? 'badge differs' : ''}>{figure(match?.error, 2)}</span>;
}

export const COLUMNS: readonly TensorColumn[] = [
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
