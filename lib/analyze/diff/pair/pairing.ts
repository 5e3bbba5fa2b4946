// Gives each selected entry its partner on the other side, or the reason why it has none.
import { plural } from '../../../format.js';
import type { Dump } from '../../../read/dump.js';
import { groupBy } from '../../group.js';
import { type DiffOptions, filtersOf } from '../options.js';
import { bothSides, otherSide, SIDES, type Side, type Sides } from '../sides.js';
import { Catalog } from './catalog.js';
import { pairAcrossConversions } from './conversions.js';
import { excuseEvicted, excuseNotChosen } from './excuses.js';
import { modelsInA } from './models.js';
import { type Names, NO_NAMES, resolveNames } from './name-columns.js';
import type { NameTable } from './names.js';
import { type Counting, Occurrences, type PairListener } from './occurrences.js';
import { type Candidates, digestsOf, matchProcesses } from './processes.js';
import { pairWithReference } from './reference.js';
import { type Entry, link, type ModelScope, type Track } from './track.js';

export interface Pairing {
  readonly catalogs: Sides<Catalog>;
  readonly names: Names;
  /** The streams that were paired by their tensors, as a rank has several. */
  readonly matched: Sides<Track>[];
  /** Those that have the same names as a paired one, and were left over. */
  readonly spare: Sides<Set<Track>>;
  readonly notes: string[];
}

/** Two tensors can be partners only if they have the same group, such as a rank's model, and the same name. */
interface PairingRule extends Counting {
  readonly groupOf: Sides<(scope: ModelScope) => unknown>;
  readonly nameOf: Sides<(entry: Entry) => string | null>;
  /** Orders the occurrences in one stream. */
  readonly turnOf: Sides<(entry: Entry) => number>;
  /** The tensors of a stream pair only with those of one other stream. */
  readonly byProcess: boolean;
}

const LINK: PairListener = {
  paired: link,
  uncertain(entry) {
    entry.excuse = 'uncertain';
  },
};

export function pairDumps(dumps: Sides<Dump>, table: NameTable | undefined, options: DiffOptions): Pairing {
  const names = table ? resolveNames(table, dumps) : NO_NAMES;
  const filters = filtersOf(options, dumps);
  const aliases = new Map(names.pairs.map(([inA, inB]) => [inB, inA]));
  const catalogs = { a: new Catalog(dumps.a, filters.a), b: new Catalog(dumps.b, filters.b, aliases) };
  const notes = [whyEmpty(catalogs.a, 'A'), whyEmpty(catalogs.b, 'B'), names.note].filter((note) => note !== undefined);
  const pairing: Pairing = { catalogs, names, notes, matched: [], spare: bothSides(() => new Set()) };

  pairBy(options.match === 'order' ? byOrder(catalogs) : byName(pairing, aliases, options), pairing);
  for (const side of SIDES) {
    excuseEvicted(catalogs[side], catalogs[otherSide(side)]);
    excuseNotChosen(catalogs[side], catalogs[otherSide(side)]);
  }
  if (options.match !== 'order' && !options.snapshot) pairByGraph(catalogs, options);
  return pairing;
}

/** Where names do not decide, or decide wrongly, a run's graph may. */
function pairByGraph(catalogs: Sides<Catalog>, options: DiffOptions): void {
  const [run, other] = catalogs.a.hasTasks ? [catalogs.a, catalogs.b] : [catalogs.b, catalogs.a];
  if (other.hasTasks) pairAcrossConversions(catalogs);
  else if (run.hasTasks && !other.hasSteps) pairWithReference(run, other, options);
}

/** Pairs by name and occurrence, and by rank, process, model and step where both sides have them. */
function byName(
  { catalogs, notes }: Pairing,
  aliases: ReadonlyMap<string, string>,
  { snapshot }: DiffOptions,
): PairingRule {
  const { a, b } = catalogs;
  const renamed = new Set(aliases.values());
  const nameOf = {
    a: ({ name }: Entry) => name,
    // A name in B that A has given to another is left without a partner.
    b: ({ name }: Entry) => aliases.get(name) ?? (renamed.has(name) ? null : name),
  };
  const models = modelsInA(catalogs, nameOf);
  for (const [inB, inA] of models ?? [])
    if (inA !== inB) notes.push(`The model "${inA ?? ''}" in A was paired with "${inB ?? ''}" in B.`);
  const ranks = new Set(Array.from(a.scopes, ({ rank }) => rank));
  const byRank = [...b.scopes].some(({ rank }) => ranks.has(rank));
  const hasSteps = a.hasSteps && b.hasSteps;
  // A request has whatever step it happened to get in each run.
  const byStep = hasSteps && a.filter.step === b.filter.step && (a.filter.label ?? b.filter.label) === undefined;
  return {
    groupOf: {
      a: ({ rank, model }) => JSON.stringify({ rank: byRank && rank, model: models && model }),
      b: ({ rank, model }) => JSON.stringify({ rank: byRank && rank, model: models?.get(model) }),
    },
    nameOf,
    turnOf: bothSides(() => (entry) => entry.step),
    byProcess: true,
    byStep,
    alike: byStep || (hasSteps && a.filter.step !== undefined && b.filter.step !== undefined),
    partial: !snapshot && a.dump.kind !== b.dump.kind,
    sameName: (inA, inB) => nameOf.a(inA) === nameOf.b(inB),
  };
}

/** Pairs the nth with the nth: process by process if both sides have as many in each rank, and else all in a row. */
function byOrder(catalogs: Sides<Catalog>): PairingRule {
  const ranksOf = ({ scopes }: Catalog) =>
    String([...new Map(Array.from(scopes, ({ track, rank }) => [track, rank])).values()].sort((x, y) => x - y));
  const byProcess = ranksOf(catalogs.a) === ranksOf(catalogs.b);
  const isCounted = ({ selected, entries, gaps }: Catalog) =>
    selected.length === entries.length && gaps.every(({ cause }) => cause !== 'skipped');
  return {
    groupOf: bothSides(() => (scope) => byProcess && scope.rank),
    nameOf: bothSides(() => () => ''),
    // An output that the replay did not reproduce is recorded late. It takes the turn of the replay's value.
    turnOf: bothSides((side) => (entry) => (catalogs[side].replays.get(entry) ?? entry).position),
    byProcess,
    byStep: false,
    alike: true,
    byOrdinal: byProcess && isCounted(catalogs.a) && isCounted(catalogs.b),
    sameName: (inA, inB) => byProcess && inA.name === inB.name,
  };
}

const trackOf = ({ scope }: Entry): Track => scope.track;

function pairBy(rule: PairingRule, { catalogs, matched, spare }: Pairing): void {
  const occurrences = new Occurrences(catalogs, rule);
  const groups = bothSides((side) => {
    const { scopes, selected } = catalogs[side];
    const keys = new Map(Array.from(scopes, (scope) => [scope, rule.groupOf[side](scope)]));
    const distinct = [...new Set(keys.values())];
    // Most dumps have one group, which needs no copy.
    return distinct.length === 1
      ? new Map([[distinct[0], selected]])
      : groupBy(selected, ({ scope }) => keys.get(scope));
  });
  const inTurn = (side: Side, entries: Entry[]) =>
    entries.sort((x, y) => trackOf(x).order - trackOf(y).order || rule.turnOf[side](x) - rule.turnOf[side](y));
  const isOfOneStream = (entries: Entry[]) => trackOf(entries[0]) === trackOf(entries[entries.length - 1]);
  let digests: Sides<Float32Array> | undefined;
  const partners = new Map<Track, Track>();

  for (const [group, ofGroup] of groups.a) {
    const namedInB = groupBy(groups.b.get(group) ?? [], rule.nameOf.b);
    const crowded: Candidates[] = [];
    for (const [name, named] of groupBy(ofGroup, rule.nameOf.a)) {
      const [inA, inB] = [inTurn('a', named), inTurn('b', namedInB.get(name) ?? [])];
      if (inB.length === 0) continue;
      if (!rule.byProcess || (isOfOneStream(inA) && isOfOneStream(inB))) occurrences.pair(inA, inB, LINK);
      else crowded.push({ a: groupBy(inA, trackOf), b: groupBy(inB, trackOf) });
    }
    if (crowded.length === 0) continue;

    digests ??= bothSides((side) => digestsOf(catalogs[side]));
    for (const [a, b] of matchProcesses(crowded, occurrences, digests)) {
      if (partners.get(a) !== b) matched.push({ a, b });
      partners.set(a, b);
      for (const named of crowded) occurrences.pair(named.a.get(a) ?? [], named.b.get(b) ?? [], LINK);
    }
    for (const side of SIDES)
      for (const named of crowded) for (const track of named[side].keys()) spare[side].add(track);
  }
  for (const side of SIDES) for (const tracks of matched) spare[side].delete(tracks[side]);
}

function whyEmpty({ selected, entries, dump, filter }: Catalog, label: string): string | undefined {
  if (selected.length > 0) return undefined;
  if (entries.length === 0) return `${label} has no tensors.`;
  const ranks = [...new Set(dump.streams.map(({ rank }) => rank))].sort((x, y) => x - y);
  if (filter.rank !== undefined && ranks.length > 0 && !ranks.includes(filter.rank))
    return `${label} has no rank ${filter.rank}, only ${ranks.join(', ')}.`;
  const pids = [...new Set(dump.streams.map(({ pid }) => pid))];
  if (filter.pid !== undefined && !pids.includes(filter.pid))
    return `${label} has no process ${filter.pid}, only ${pids.join(', ')}.`;
  return `The filters leave none of the ${plural(entries.length, 'tensor')} in ${label}.`;
}
