import type { Catalog } from './catalog.js';
import { markEvicted } from './eviction.js';
import { type Model, modelsInA } from './models.js';
import type { NamePair } from './names.js';
import { type Counting, Occurrences, type Span } from './occurrences.js';
import { linker, NO_PARTNER, NOT_CHOSEN, noPartners, otherSide, type Partners, SIDES, type Sides } from './partners.js';
import { type Block, matchProcesses } from './processes.js';
import type { Side } from './report.js';
import type { Track } from './track.js';

export interface Pairing {
  readonly partners: Partners;
  /** The streams that were paired by their tensors, as a rank has several. */
  readonly matched: Sides<Track>[];
  /** Those that have the same names as a paired one, and were left over. */
  readonly spare: Sides<Set<Track>>;
}

type KeyAt = (position: number) => number;

/** A side's selected positions, sorted by name, group, stream and step, with the keys in A's terms. */
interface Sorted {
  readonly catalog: Catalog;
  readonly positions: Int32Array;
  readonly nameAt: KeyAt;
  readonly groupAt: KeyAt;
}

const NO_KEY: KeyAt = () => 0;

/** A stable counting sort, by keys from -1 to below `keys`. */
function dealt(positions: Int32Array, keyAt: (position: number) => number, keys: number): Int32Array {
  const next = new Int32Array(keys + 2);
  for (let i = 0; i < positions.length; i++) next[keyAt(positions[i]) + 2]++;
  for (let key = 1; key < next.length; key++) next[key] += next[key - 1];
  const result = new Int32Array(positions.length);
  for (let i = 0; i < positions.length; i++) result[next[keyAt(positions[i]) + 1]++] = positions[i];
  return result;
}

function byStream(catalog: Catalog, positions: Int32Array): Int32Array {
  const places = new Map(catalog.tracks.map((track, i) => [track, i]));
  if (places.size < 2) return positions;
  const ofScopes = catalog.scopes.map(({ track }) => places.get(track) as number);
  return dealt(positions, (position) => ofScopes[catalog.scopeAt(position)], places.size);
}

/** Where the stretch of positions that begins at `from` ends. */
function endOfBlock({ positions, nameAt, groupAt }: Sorted, from: number): number {
  const [name, group] = [nameAt(positions[from]), groupAt(positions[from])];
  let to = from + 1;
  while (to < positions.length && nameAt(positions[to]) === name && groupAt(positions[to]) === group) to++;
  return to;
}

/** The spans that have the same name and group on both sides. */
function* namesakes(a: Sorted, b: Sorted): Generator<Sides<Span>> {
  for (let i = 0, j = 0; i < a.positions.length && j < b.positions.length; ) {
    const [x, y] = [a.positions[i], b.positions[j]];
    const order = a.nameAt(x) - b.nameAt(y) || a.groupAt(x) - b.groupAt(y);
    const [toA, toB] = [order <= 0 ? endOfBlock(a, i) : i, order >= 0 ? endOfBlock(b, j) : j];
    if (order === 0) yield { a: { from: i, to: toA }, b: { from: j, to: toB } };
    i = toA;
    j = toB;
  }
}

function spansByStream({ catalog, positions }: Sorted, { from, to }: Span): Map<Track, Span> {
  const spans = new Map<Track, Span>();
  for (let i = from; i < to; i++) {
    const span = spans.get(catalog.trackAt(positions[i]));
    if (span) span.to++;
    else spans.set(catalog.trackAt(positions[i]), { from: i, to: i + 1 });
  }
  return spans;
}

const isOfOneStream = ({ catalog, positions }: Sorted, { from, to }: Span): boolean =>
  catalog.trackAt(positions[from]) === catalog.trackAt(positions[to - 1]);

/** With `apart`, the tensors of a stream pair only with those of one other stream. */
function pairSorted(a: Sorted, b: Sorted, counting: Counting, apart: boolean): Pairing {
  const catalogs = { a: a.catalog, b: b.catalog };
  const pairing: Pairing = { partners: noPartners(catalogs), matched: [], spare: { a: new Set(), b: new Set() } };
  const link = linker(pairing.partners);
  const occurrences = new Occurrences(catalogs, { a: a.positions, b: b.positions }, counting);
  const isLone = (spans: Sides<Span>) => !apart || (isOfOneStream(a, spans.a) && isOfOneStream(b, spans.b));
  function* crowded(): Generator<Block> {
    for (const spans of namesakes(a, b)) {
      if (isLone(spans)) continue;
      const group = a.groupAt(a.positions[spans.a.from]);
      yield { group, a: spansByStream(a, spans.a), b: spansByStream(b, spans.b) };
    }
  }

  let isAnyCrowded = false;
  for (const spans of namesakes(a, b)) {
    if (isLone(spans)) occurrences.pair(spans.a, spans.b, link);
    else isAnyCrowded = true;
  }
  if (isAnyCrowded) {
    const matches = matchProcesses(crowded, occurrences, catalogs);
    const known = new Map<Track, Track>();
    for (const [inA, inB] of [...matches.values()].flatMap((ofGroup) => [...ofGroup])) {
      if (known.get(inA) !== inB) pairing.matched.push({ a: inA, b: inB });
      known.set(inA, inB);
    }
    const taken = new Set(pairing.matched.map((tracks) => tracks.b));
    for (const block of crowded()) {
      for (const [track, inA] of block.a) {
        const partner = matches.get(block.group)?.get(track);
        const inB = partner && block.b.get(partner);
        if (inB) occurrences.pair(inA, inB, link);
        if (!known.has(track)) pairing.spare.a.add(track);
      }
      for (const track of block.b.keys()) if (!taken.has(track)) pairing.spare.b.add(track);
    }
  }
  for (const side of SIDES) {
    markEvicted(side, catalogs, pairing.partners);
    markNotChosen(side, catalogs, pairing.partners);
  }
  return pairing;
}

/** If one process of this side was chosen, those of the other side that it was not paired with are not asked about. */
function markNotChosen(side: Side, catalogs: Sides<Catalog>, partners: Partners): void {
  const isChosen = ({ filter }: Catalog) => (filter.pid ?? filter.thread) !== undefined;
  const [other, marks] = [catalogs[otherSide(side)], partners[otherSide(side)]];
  if (!isChosen(catalogs[side])) return;
  const positions = other.positions();
  const paired = new Set<Track>();
  for (const position of positions) if (marks[position] >= 0) paired.add(other.trackAt(position));
  if (paired.size === 0) return;
  for (const position of positions)
    if (marks[position] === NO_PARTNER && !paired.has(other.trackAt(position))) marks[position] = NOT_CHOSEN;
}

/** An output that the replay did not reproduce is recorded late. It takes the turn of the replay's value. */
function inOrder(catalog: Catalog): Int32Array {
  const turnOf = (position: number) => catalog.replays.get(position) ?? position;
  const positions = catalog.positions();
  return byStream(catalog, catalog.replays.size > 0 ? positions.sort((x, y) => turnOf(x) - turnOf(y)) : positions);
}

/** Pairs the nth with the nth: process by process if both sides have as many in each rank, and else all in a row. */
export function pairByOrder({ a, b }: Sides<Catalog>): Pairing {
  const ranksOf = ({ scopes }: Catalog) =>
    String([...new Map(scopes.map(({ track, rank }) => [track, rank])).values()].sort((x, y) => x - y));
  const apart = ranksOf(a) === ranksOf(b);
  const sorted = (catalog: Catalog): Sorted => ({
    catalog,
    positions: inOrder(catalog),
    nameAt: NO_KEY,
    groupAt: apart ? (position) => catalog.scopes[catalog.scopeAt(position)].rank : NO_KEY,
  });
  const isCounted = ({ selected, count, gaps }: Catalog) =>
    selected === count && gaps.every(({ cause }) => cause !== 'skipped');
  const counting: Counting = {
    byStep: false,
    alike: true,
    byOrdinal: apart && isCounted(a) && isCounted(b),
    sameName: (x, y) => apart && a.nameAt(x) === b.nameAt(y),
  };
  return pairSorted(sorted(a), sorted(b), counting, apart);
}

/**
 * Pairs by name and occurrence, and by rank, process, model and step where both sides have them. `whole` says that a
 * file has all of the run that it was made from.
 */
export function pairByName(
  { a, b }: Sides<Catalog>,
  names: readonly NamePair[],
  whole: boolean,
  notes: string[],
): Pairing {
  // A name in B that A has given to another is left without a partner.
  const renamed = new Map(names.map(([name]) => [a.vocabulary.idOf(name), -1]));
  for (const [inA, inB] of names) renamed.set(a.vocabulary.idOf(inB), a.vocabulary.idOf(inA));
  const namesInA = new Int32Array(a.vocabulary.size).map((_, id) => renamed.get(id) ?? id);
  const nameInA = (position: number) => a.nameAt(position);
  const nameInB = (position: number) => namesInA[b.nameAt(position)];

  const ranks = new Set(a.scopes.map(({ rank }) => rank));
  const byRank = b.scopes.some(({ rank }) => ranks.has(rank));
  const byStep = a.hasSteps && b.hasSteps && a.filter.step === b.filter.step;
  const models = modelsInA({ catalog: a, nameAt: nameInA }, { catalog: b, nameAt: nameInB }, notes);
  const keyOf = (rank: number, model: Model | undefined) =>
    JSON.stringify({ rank: byRank && rank, model: models && model });
  const groups = new Map(a.scopes.map(({ rank, model }, id) => [keyOf(rank, model), id]));
  const groupsOfA = a.scopes.map(({ rank, model }) => groups.get(keyOf(rank, model)) as number);
  const groupsOfB = b.scopes.map(({ rank, model }) => groups.get(keyOf(rank, models?.get(model))) ?? -1);
  const groupInA = (position: number) => groupsOfA[a.scopeAt(position)];
  const groupInB = (position: number) => groupsOfB[b.scopeAt(position)];

  // Dealing is far quicker than sorting, and leaves nothing to sort unless steps overlap.
  const sorted = (catalog: Catalog, nameAt: KeyAt, groupAt: KeyAt): Sorted => {
    const positions = dealt(
      dealt(byStream(catalog, catalog.positions()), groupAt, a.scopes.length),
      nameAt,
      namesInA.length,
    );
    const compare = (x: number, y: number) =>
      nameAt(x) - nameAt(y) ||
      groupAt(x) - groupAt(y) ||
      catalog.trackAt(x).order - catalog.trackAt(y).order ||
      catalog.stepAt(x) - catalog.stepAt(y) ||
      x - y;
    if (!positions.every((position, i) => i === 0 || compare(positions[i - 1], position) < 0)) positions.sort(compare);
    return { catalog, positions, nameAt, groupAt };
  };
  const counting: Counting = {
    byStep,
    alike: byStep || (a.hasSteps && b.hasSteps && a.filter.step !== undefined && b.filter.step !== undefined),
    partial: !whole && a.dump.kind !== b.dump.kind,
    sameName: (x, y) => nameInA(x) === nameInB(y),
  };
  return pairSorted(sorted(a, nameInA, groupInA), sorted(b, nameInB, groupInB), counting, true);
}
