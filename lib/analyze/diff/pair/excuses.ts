// Finds the tensors that lack a partner for a known reason, once all others are paired.
import type { Catalog } from './catalog.js';
import { isPaired, isSelected, isUnpaired } from './table.js';
import type { ModelScope, Track } from './track.js';

/** Excuses the other side's tensors from before the point where what is left of this side begins. */
export function excuseEvicted(own: Catalog, other: Catalog): void {
  const evicted = new Set(own.tracks.filter(({ causes }) => causes.has('overwritten')));
  if (evicted.size === 0 || !other.hasSteps) return;

  // On the other side: the first position of each stream, and the first step of each model, that is not before it.
  const positions = new Map<Track, number>();
  const steps = new Map<ModelScope, number>();
  const traceless = new Set(evicted);
  for (const { scope, position, partner } of own.table.where(isPaired)) {
    if (!partner || position < scope.track.resumesAt) continue;
    traceless.delete(scope.track);
    const isEvicted = evicted.has(scope.track);
    if (!positions.has(partner.scope.track)) positions.set(partner.scope.track, isEvicted ? partner.position : 0);
    if (!steps.has(partner.scope)) steps.set(partner.scope, isEvicted ? partner.step : 0);
  }

  for (const row of other.table.where((it) => isSelected(it) && !it.partner)) {
    const begins = positions.get(row.scope.track) ?? (traceless.size > 0 ? Infinity : 0);
    if (row.position < begins || row.step < (steps.get(row.scope) ?? 0)) row.settle('evicted');
  }
}

/** If one process of this side was chosen, those of the other side that it was not paired with are not asked about. */
export function excuseNotChosen({ filter }: Catalog, other: Catalog): void {
  if ((filter.pid ?? filter.thread) === undefined) return;
  const paired = new Set(Array.from(other.table.where(isPaired), ({ scope }) => scope.track));
  if (paired.size === 0) return;
  for (const row of other.table.where(isUnpaired)) if (!paired.has(row.scope.track)) row.settle('notChosen');
}
