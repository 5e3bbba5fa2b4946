import type { Dump } from '../read/dump.js';
import { type DumpSource, dumpOf } from '../read/open.js';
import { Catalog } from './diff/catalog.js';
import { type NamePair, namePairs } from './diff/names.js';
import { emptyNotes, nameNotes } from './diff/notes.js';
import { type DiffOptions, validateOptions } from './diff/options.js';
import { describePair } from './diff/pair.js';
import { NO_PARTNER, pairByName, pairByOrder } from './diff/pairing.js';
import type { DiffReport, SideReport } from './diff/report.js';
import { Vocabulary } from './diff/vocabulary.js';
import { walk } from './diff/walk.js';

const MOST_NAMES = 10_000;

/**
 * Finds where two runs, or a run and a reference, part. `b` is the reference. Returns what `tensordump diff --json`
 * prints. A dump that is given open is left open.
 */
export function diffDumps(a: DumpSource, b: DumpSource, options: DiffOptions = {}): DiffReport {
  validateOptions(options);
  const names = options.names === undefined ? [] : namePairs(options.names);
  const opened: Dump[] = [];
  const open = (source: DumpSource): Dump => {
    const dump = dumpOf(source, 'diffDumps', options);
    if (dump !== source) opened.push(dump);
    return dump;
  };
  try {
    return report(open(a), open(b), names, options);
  } finally {
    for (const dump of opened) dump.close();
  }
}

function report(dumpA: Dump, dumpB: Dump, names: readonly NamePair[], options: DiffOptions): DiffReport {
  const { name, task, role, model, step, rank } = options;
  const { stepA = step, stepB = step, rankA = rank, rankB = rank } = options;
  const vocabulary = new Vocabulary();
  const aliases = new Map(names.map(([inA, inB]) => [inB, inA]));
  const a = new Catalog(dumpA, { name, task, role, model, step: stepA, rank: rankA }, vocabulary);
  const b = new Catalog(dumpB, { name, task, role, model, step: stepB, rank: rankB }, vocabulary, aliases);
  const notes = [...emptyNotes(a, 'A'), ...emptyNotes(b, 'B'), ...nameNotes(names, a, b)];
  const partners = options.match === 'order' ? pairByOrder(a, b) : pairByName(a, b, names, notes);
  const { tally, errorJump, damaged } = walk({ a, b }, partners, options);

  const [sideA, onlyInA] = describeSide(a, partners.a, damaged.a);
  const [sideB, onlyInB] = describeSide(b, partners.b, damaged.b);
  const whole = (side: SideReport) =>
    side.dropped + side.damaged + (dumpA.kind === dumpB.kind ? side.unpaired : 0) === 0;
  const equal = tally.compared > 0 && tally.different === 0 && whole(sideA) && whole(sideB);
  return {
    equal,
    ok: equal && sideA.status === 'complete' && sideB.status === 'complete',
    compared: tally.compared,
    different: tally.different,
    byStatistics: tally.byStatistics,
    onlyInA,
    onlyInB,
    firstDivergence: tally.first && describePair(tally.first),
    errorJump,
    largestError: tally.largest && describePair(tally.largest),
    a: sideA,
    b: sideB,
    notes,
    pairs: tally.entries,
    pairsPerEntry: tally.perEntry,
  };
}

function describeSide(catalog: Catalog, partners: Int32Array, unreadable: number): [SideReport, string[]] {
  const names = new Set<number>();
  let unpaired = 0;
  for (const position of catalog.positions()) {
    if (partners[position] !== NO_PARTNER) continue;
    unpaired++;
    if (names.size < MOST_NAMES) names.add(catalog.nameAt(position));
  }
  const { path, kind } = catalog.dump;
  const { status, dropped, overwritten } = catalog.summary;
  const damaged = catalog.damaged + unreadable;
  return [
    { path, kind, status, tensors: catalog.selected, unpaired, dropped, overwritten, damaged },
    [...names].map((id) => catalog.vocabulary.nameOf(id)),
  ];
}
