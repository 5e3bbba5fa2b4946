import { KINDS, type Kind } from './kinds.js';
import { Random } from './random.js';
import type { Variant } from './variants.js';

/** Gives each variant `count` different kinds of fault, so that all kinds come up about equally often. */
export function deal(variants: Variant[], count: number, seed: number): Map<Variant, Kind[]> {
  const random = new Random(`${seed} deal`);
  const uses = new Map(KINDS.map((kind) => [kind, 0]));
  const usesOf = (kind: Kind) => uses.get(kind) ?? 0;
  const hands = new Map<Variant, Kind[]>();
  for (const variant of variants) {
    const fitting = random.shuffled(KINDS).filter(({ fits }) => fits?.(variant) ?? true);
    const hand = fitting.sort((a, b) => usesOf(a) - usesOf(b)).slice(0, count);
    for (const kind of hand) uses.set(kind, usesOf(kind) + 1);
    hands.set(variant, hand);
  }
  return hands;
}
