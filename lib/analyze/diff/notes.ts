import { plural } from '../../format.js';
import type { Catalog } from './catalog.js';

/** Says why a side has nothing to compare. */
export function emptyNotes({ selected, count, dump, filter }: Catalog, label: string): string[] {
  if (selected > 0) return [];
  if (count === 0) return [`${label} has no tensors.`];
  const ranks = [...new Set(dump.streams.map(({ rank }) => rank))].sort((x, y) => x - y);
  if (filter.rank !== undefined && ranks.length > 0 && !ranks.includes(filter.rank)) {
    return [`${label} has no rank ${filter.rank}, only ${ranks.join(', ')}.`];
  }
  const pids = [...new Set(dump.streams.map(({ pid }) => pid))];
  if (filter.pid !== undefined && !pids.includes(filter.pid)) {
    return [`${label} has no process ${filter.pid}, only ${pids.join(', ')}.`];
  }
  return [`The filters leave none of the ${plural(count, 'tensor')} in ${label}.`];
}
