import type { Catalog } from './catalog.js';
import { EVICTED, NO_PARTNER, otherSide, type Partners, type Sides, UNCERTAIN } from './partners.js';
import type { Side } from './report.js';
import type { Track } from './track.js';

/** Marks the other side's tensors from before the point where what is left of this side begins. */
export function markEvicted(side: Side, catalogs: Sides<Catalog>, partners: Partners): void {
  const [own, other] = [catalogs[side], catalogs[otherSide(side)]];
  const evicted = new Set(own.tracks.filter(({ causes }) => causes.has('overwritten')));
  if (evicted.size === 0 || !other.hasSteps) return;

  // On the other side: the first position of each stream, and the first step of each model, that is not before it.
  const positions = new Map<Track, number>();
  const steps = new Map<number, number>();
  const traceless = new Set(evicted);
  for (const position of own.positions()) {
    const [track, partner] = [own.trackAt(position), partners[side][position]];
    if (partner < 0 || position < track.resumesAt) continue;
    traceless.delete(track);
    const [otherTrack, scope] = [other.trackAt(partner), other.scopeAt(partner)];
    if (!positions.has(otherTrack)) positions.set(otherTrack, evicted.has(track) ? partner : 0);
    if (!steps.has(scope)) steps.set(scope, evicted.has(track) ? other.stepAt(partner) : 0);
  }

  const marks = partners[otherSide(side)];
  for (const position of other.positions()) {
    if (marks[position] !== NO_PARTNER && marks[position] !== UNCERTAIN) continue;
    const begins = positions.get(other.trackAt(position)) ?? (traceless.size > 0 ? Infinity : 0);
    const isEarlier = position < begins || other.stepAt(position) < (steps.get(other.scopeAt(position)) ?? 0);
    if (isEarlier) marks[position] = EVICTED;
  }
}
