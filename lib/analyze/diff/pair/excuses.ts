// Finds the tensors that lack a partner for a known reason, once all others are paired.
import type { Catalog } from './catalog.js';
import type { ModelScope, Track } from './track.js';

/** Excuses the other side's tensors from before the point where what is left of this side begins. */
export function excuseEvicted(own: Catalog, other: Catalog): void {
  const evicted = new Set(own.tracks.filter(({ causes }) => causes.has('overwritten')));
  if (evicted.size === 0 || !other.hasSteps) return;

  // On the other side: the first position of each stream, and the first step of each model, that is not before it.
  const positions = new Map<Track, number>();
  const steps = new Map<ModelScope, number>();
  const traceless = new Set(evicted);
  for (const { scope, position, partner } of own.selected) {
    if (!partner || position < scope.track.resumesAt) continue;
    traceless.delete(scope.track);
    const isEvicted = evicted.has(scope.track);
    if (!positions.has(partner.scope.track)) positions.set(partner.scope.track, isEvicted ? partner.position : 0);
    if (!steps.has(partner.scope)) steps.set(partner.scope, isEvicted ? partner.step : 0);
  }

  for (const entry of other.selected) {
    const begins = positions.get(entry.scope.track) ?? (traceless.size > 0 ? Infinity : 0);
    const isEarlier = entry.position < begins || entry.step < (steps.get(entry.scope) ?? 0);
    if (isEarlier && !entry.partner) entry.excuse = 'evicted';
  }
}

/** If one process of this side was chosen, those of the other side that it was not paired with are not asked about. */
export function excuseNotChosen({ filter }: Catalog, other: Catalog): void {
  if ((filter.pid ?? filter.thread) === undefined) return;
  const paired = new Set(other.selected.filter(({ partner }) => partner).map(({ scope }) => scope.track));
  if (paired.size === 0) return;
  for (const entry of other.selected) if (!paired.has(entry.scope.track)) entry.excuse ??= 'notChosen';
}
