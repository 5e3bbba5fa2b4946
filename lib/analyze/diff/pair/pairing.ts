// Gives each selected tensor its partner on the other side, or the reason why it has none.
import { plural } from '../../../format.js';
import type { Dump } from '../../../read/dump.js';
import { groupBy } from '../../group.js';
import { type DiffOptions, filtersOf } from '../options.js';
import { bothSides, otherSide, SIDES, type Sides } from '../sides.js';
import { Catalog } from './catalog.js';
import { pairAcrossConversions } from './conversions.js';
import { excuseEvicted, excuseNotChosen } from './excuses.js';
import { modelsInA } from './models.js';
import { type NamePairs, NO_NAMES, resolveNames } from './name-columns.js';
import type { NameTable } from './names.js';
import { type Counting, Occurrences, type PairListener } from './occurrences.js';
import { type Candidates, digestsOf, matchProcesses } from './processes.js';
import { pairWithReference } from './reference.js';
import { type DiffRow, isSelected, link, Vocabulary } from './table.js';
import type { ModelScope, Track } from './track.js';

export interface Pairing {
  readonly catalogs: Sides<Catalog>;
  readonly names: NamePairs;
  /** The streams that were paired by their tensors, as a rank has several. */
  readonly matched: Sides<Track>[];
  /** Those that have the same names as a paired one, and were left over. */
  readonly spare: Sides<Set<Track>>;
  readonly notes: string[];
}

/** Two tensors can be partners only if they have the same group, such as a rank's model, and the same name. */
interface PairingRule extends Counting {
  readonly groupOf: Sides<(scope: ModelScope) => unknown>;
  /** The selected tensors of each name. */
  readonly namesakes: Iterable<Sides<DiffRow[]>>;
  /** Orders the occurrences in one stream. */
  readonly turnOf: (row: DiffRow) => number;
  /** The tensors of a stream pair only with those of one other stream. */
  readonly byProcess: boolean;
}

const LINK: PairListener = { paired: link, uncertain: (row) => row.settle('uncertain') };

export function pairDumps(dumps: Sides<Dump>, table: NameTable | undefined, options: DiffOptions): Pairing {
  const names = table ? resolveNames(table, dumps) : NO_NAMES;
  const filters = filtersOf(options, dumps);
  const aliases = new Map(names.pairs.map(([inA, inB]) => [inB, inA]));
  const vocabulary = new Vocabulary();
  const catalogs = bothSides(
    (side) => new Catalog(dumps[side], filters[side], vocabulary, side === 'b' ? aliases : undefined),
  );
  for (const side of SIDES) catalogs[side].table.other = catalogs[otherSide(side)].table;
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
  const renamed = new Map(Array.from(aliases, ([inB, inA]) => [inA, inB]));
  const nameOf = {
    a: ({ name }: DiffRow) => name,
    // A name in B that A has given to another is left without a partner.
    b: ({ name }: DiffRow) => aliases.get(name) ?? (renamed.has(name) ? null : name),
  };
  function* namesakes(): Generator<Sides<DiffRow[]>> {
    for (const name of a.table.vocabulary.names) {
      const inB = b.table.named(renamed.get(name) ?? name).filter((row) => isSelected(row) && nameOf.b(row) === name);
      yield { a: a.table.named(name).filter(isSelected), b: inB };
    }
  }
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
    namesakes: namesakes(),
    turnOf: ({ step }) => step,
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
  const isCounted = ({ selected, table, gaps }: Catalog) =>
    selected === table.length && gaps.every(({ cause }) => cause !== 'skipped');
  return {
    groupOf: bothSides(() => (scope) => byProcess && scope.rank),
    namesakes: [bothSides((side) => [...catalogs[side].table.where(isSelected)])],
    // An output that the replay did not reproduce is recorded late. It takes the turn of the replay's value.
    turnOf: (row) => (row.replay ?? row).position,
    byProcess,
    byStep: false,
    alike: true,
    byOrdinal: byProcess && isCounted(catalogs.a) && isCounted(catalogs.b),
    sameName: (inA, inB) => byProcess && inA.name === inB.name,
  };
}

const trackOf = ({ scope }: DiffRow): Track => scope.track;

const isOfOneStream = (rows: DiffRow[]): boolean => trackOf(rows[0]) === trackOf(rows[rows.length - 1]);

function pairBy(rule: PairingRule, { catalogs, matched, spare }: Pairing): void {
  const occurrences = new Occurrences(catalogs, rule);
  const groups = bothSides((side) => catalogs[side].table.scopes.map(rule.groupOf[side]));
  const inTurn = (rows: DiffRow[]) =>
    rows.sort((x, y) => trackOf(x).order - trackOf(y).order || rule.turnOf(x) - rule.turnOf(y));
  /** For each group, the names that several of its streams have. They wait until the streams are matched. */
  const waiting = new Map(groups.a.map((group) => [group, [] as Candidates[]]));
  for (const named of rule.namesakes) {
    const byGroup = bothSides((side) => groupBy(named[side], ({ scope }) => groups[side][scope.id]));
    for (const [group, rows] of byGroup.a) {
      const [inA, inB] = [inTurn(rows), inTurn(byGroup.b.get(group) ?? [])];
      if (inB.length === 0) continue;
      if (!rule.byProcess || (isOfOneStream(inA) && isOfOneStream(inB))) occurrences.pair(inA, inB, LINK);
      else waiting.get(group)?.push({ a: groupBy(inA, trackOf), b: groupBy(inB, trackOf) });
    }
  }

  let digests: Sides<Float32Array> | undefined;
  const partners = new Map<Track, Track>();
  for (const crowded of waiting.values()) {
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

function whyEmpty({ selected, table, dump, filter }: Catalog, label: string): string | undefined {
  if (selected > 0) return undefined;
  if (table.length === 0) return `${label} has no tensors.`;
  const ranks = [...new Set(dump.streams.map(({ rank }) => rank))].sort((x, y) => x - y);
  if (filter.rank !== undefined && ranks.length > 0 && !ranks.includes(filter.rank))
    return `${label} has no rank ${filter.rank}, only ${ranks.join(', ')}.`;
  const pids = [...new Set(dump.streams.map(({ pid }) => pid))];
  if (filter.pid !== undefined && !pids.includes(filter.pid))
    return `${label} has no process ${filter.pid}, only ${pids.join(', ')}.`;
  const models = [...new Set(table.scopes.flatMap(({ model }) => model ?? []))];
  if (filter.model !== undefined && models.length > 0 && !models.includes(filter.model))
    return `${label} has no model ${filter.model}, only ${models.join(', ')}.`;
  return `The filters leave none of the ${plural(table.length, 'tensor')} in ${label}.`;
}
