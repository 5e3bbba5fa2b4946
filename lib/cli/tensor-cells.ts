import type { TensorRow } from '../analyze/describe.js';
import { formatCount } from '../format.js';
import type { Stats } from '../tensor/stats.js';
import type { Colors } from './output.js';
import type { Cell } from './table.js';

/** `2 NaN, 1 -Inf`, or nothing for a finite tensor. */
export function faultsCell({ nan, posInf, negInf }: Stats, colors: Colors): Exclude<Cell, string> {
  const counts = Object.entries({ NaN: nan, Inf: posInf, '-Inf': negInf }).filter(([, count]) => count > 0);
  return [
    counts.map(([kind, count]) => `${formatCount(count)} ${kind}`).join(', '),
    nan > 0 ? colors.red : colors.yellow,
  ];
}

export function tensorRemarks({ partial, marked, stored }: Pick<TensorRow, 'partial' | 'marked' | 'stored'>): string[] {
  return [partial && 'partial', marked && 'marked', !stored && 'statistics only'].filter((remark) => remark !== false);
}
