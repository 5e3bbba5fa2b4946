import { plural } from '../../format.js';
import type { Catalog } from './catalog.js';
import type { NamePair } from './names.js';

const SHOWN = 3;

/** Says why a side has nothing to compare. */
export function emptyNotes({ selected, count, dump, filter }: Catalog, label: string): string[] {
  if (selected > 0) return [];
  if (count === 0) return [`${label} has no tensors.`];
  const ranks = [...new Set(dump.streams.map(({ rank }) => rank))].sort((x, y) => x - y);
  if (filter.rank !== undefined && ranks.length > 0 && !ranks.includes(filter.rank)) {
    return [`${label} has no rank ${filter.rank}, only ${ranks.join(', ')}.`];
  }
  return [`The filters leave none of the ${plural(count, 'tensor')} in ${label}.`];
}

/** Points out the pairs of names that did nothing, since a slip in one would hide a tensor from the comparison. */
export function nameNotes(names: readonly NamePair[], catalogA: Catalog, catalogB: Catalog): string[] {
  if (names.length === 0 || catalogA.filter.name !== undefined) return [];
  const [a, b] = [namesIn(catalogA), namesIn(catalogB)];
  const isHeading = ([x, y]: NamePair) => ![a, b].some((side) => side.has(x) || side.has(y));
  const unused = names.filter(
    (pair, i) => !(a.has(pair[0]) && b.has(pair[1])) && (i > 0 || names.length === 1 || !isHeading(pair)),
  );
  if (unused.length === 0) return [];
  if (unused.some(([x, y]) => a.has(y) && b.has(x))) {
    return ["The pairs of names seem to be the wrong way round: give A's name first, and then B's."];
  }
  const missing = unused.slice(0, SHOWN).map(([x, y]) => (a.has(x) ? `B has no "${y}"` : `A has no "${x}"`));
  const more = unused.length > SHOWN ? ', and so on' : '';
  return [`${plural(unused.length, 'pair')} of names matched nothing: ${missing.join(', ')}${more}.`];
}

function namesIn(catalog: Catalog): { has(name: string): boolean } {
  const present = new Uint8Array(catalog.vocabulary.size);
  for (const position of catalog.positions()) present[catalog.nameAt(position)] = 1;
  return { has: (name) => present[catalog.vocabulary.idOf(name)] === 1 };
}
