import type { Dump } from '../read/dump.js';
import { withEvidenceApart } from '../read/evidence.js';
import type { DumpSource } from '../read/open.js';
import { replayedName } from '../replayed.js';
import { processOf } from './describe.js';
import { Catalog } from './diff/catalog.js';
import { isDifference } from './diff/findings/verdict.js';
import { findingsOf } from './diff/findings.js';
import { NO_NAMES, resolveNames } from './diff/name-columns.js';
import { type NameTable, readNames } from './diff/names.js';
import { emptyNotes } from './diff/notes.js';
import { type DiffOptions, filtersOf, validateOptions } from './diff/options.js';
import { uncomparedOutputs } from './diff/outputs.js';
import { describePair } from './diff/pair.js';
import { pairByName, pairByOrder } from './diff/pairing.js';
import { EVICTED, NO_PARTNER, NOT_CHOSEN, otherSide, SIDES, type Sides, UNCERTAIN } from './diff/partners.js';
import type { DiffReport, SideReport } from './diff/report.js';
import { openSides } from './diff/sides.js';
import { Vocabulary } from './diff/vocabulary.js';
import { walk } from './diff/walk.js';

const MOST_NAMES = 10_000;

/**
 * Finds where two runs, or a run and a reference, part. `b` is the reference. Returns what `tensordump diff --json`
 * prints. A dump that is given open is left open.
 */
export function diffDumps(a: DumpSource, b: DumpSource, options: DiffOptions = {}): DiffReport {
  validateOptions(options);
  const table = options.names === undefined ? undefined : readNames(options.names);
  const sides = openSides(a, b, options);
  try {
    return report({ a: withEvidenceApart(sides.a), b: withEvidenceApart(sides.b) }, table, options);
  } finally {
    sides.close();
  }
}

function report(dumps: Sides<Dump>, table: NameTable | undefined, options: DiffOptions): DiffReport {
  const { snapshot = false } = options;
  const names = table ? resolveNames(table, dumps) : NO_NAMES;
  const filters = filtersOf(options, dumps);
  const vocabulary = new Vocabulary();
  const aliases = new Map(names.pairs.map(([inA, inB]) => [inB, inA]));
  const catalogs = {
    a: new Catalog(dumps.a, filters.a, vocabulary),
    b: new Catalog(dumps.b, filters.b, vocabulary, aliases),
  };
  const notes = [...emptyNotes(catalogs.a, 'A'), ...emptyNotes(catalogs.b, 'B'), ...(names.note ? [names.note] : [])];
  const pairing =
    options.match === 'order' ? pairByOrder(catalogs) : pairByName(catalogs, names.pairs, snapshot, notes);
  const { tally, damaged, suspicion, isBesideReplay } = walk(catalogs, pairing.partners, options);

  const [[a, onlyInA], [b, onlyInB]] = SIDES.map((side) =>
    describeSide(catalogs[side], pairing.partners[side], damaged[side]),
  );
  const jump = tally.first && suspicion?.between === 0 ? suspicion : null;
  let first = tally.first && describePair(tally.first);
  // Then it is an output of the model's whole run, and the node that also gives it is innocent.
  if (first && isBesideReplay) first = { ...first, task: first.a.model ?? first.b.model };
  // An If only hands on what the last node of its branch made.
  else if (first && jump?.output.name === replayedName(first.name)) first = { ...first, task: jump.task };
  const facts = {
    compared: tally.compared,
    different: tally.different,
    byStatistics: tally.byStatistics,
    replayed: tally.replayed,
    nanPairs: tally.nanPairs,
    onlyInA,
    onlyInB,
    firstDivergence: first,
    errorJump: jump && { task: jump.task, op: jump.op, inputs: jump.inputs, output: jump.output },
    largestError: tally.largest && describePair(tally.largest),
    a,
    b,
    notes,
    pairs: tally.entries,
    pairsPerEntry: tally.perEntry,
  };

  const reference = snapshot || a.kind === b.kind ? null : a.kind === 'file' ? 'a' : 'b';
  const run = reference && facts[reference].unpaired > 0 ? otherSide(reference) : null;
  const findings = findingsOf({
    report: facts,
    catalogs,
    pairing,
    names,
    suspicion,
    isBesideReplay,
    ownOutputs: tally.ownOutputs,
    firstAllNaN: tally.firstAllNaN && describePair(tally.firstAllNaN),
    reference,
    uncompared: run ? uncomparedOutputs(catalogs[run], pairing.partners[run]) : [],
    isSnapshot: snapshot,
  });
  return {
    equal: !findings.some(isDifference),
    ok: findings.every(({ severity }) => severity !== 'error'),
    findings,
    ...facts,
  };
}

function describeSide(catalog: Catalog, partners: Int32Array, unreadable: number): [SideReport, string[]] {
  const names = new Set<number>();
  const marked = { [NO_PARTNER]: 0, [EVICTED]: 0, [UNCERTAIN]: 0, [NOT_CHOSEN]: 0 } as Record<number, number>;
  for (const position of catalog.positions()) {
    const mark = partners[position];
    if (mark < 0) marked[mark]++;
    if (mark === NO_PARTNER && names.size < MOST_NAMES) names.add(catalog.nameAt(position));
  }
  const { path, kind, streams } = catalog.dump;
  const { status, dropped, overwritten } = catalog.summary;
  const side: SideReport = {
    path,
    kind,
    status,
    processes: streams.map(({ host, pid, thread, rank }) => ({ host, pid, thread, rank })),
    tensors: catalog.selected,
    unpaired: marked[NO_PARTNER],
    partnerEvicted: marked[EVICTED],
    uncertain: marked[UNCERTAIN],
    notChosen: marked[NOT_CHOSEN],
    dropped,
    overwritten,
    damaged: catalog.damaged + unreadable,
    disagreements: catalog.disagreements.map(({ stream, rank: _, ...rest }) => ({
      ...rest,
      process: processOf(stream),
    })),
  };
  return [side, [...names].map((id) => catalog.vocabulary.nameOf(id))];
}
