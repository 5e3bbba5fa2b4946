import { withEvidenceApart } from '../read/evidence.js';
import type { DumpSource } from '../read/open.js';
import { processOf } from './describe.js';
import { align } from './diff/align/align.js';
import { Comparer } from './diff/compare/comparer.js';
import { describePair } from './diff/compare/pair.js';
import type { Suspicion } from './diff/explain/blame.js';
import { explain } from './diff/explain/explain.js';
import type { DiffFacts } from './diff/findings/facts.js';
import { findingsOf, isDifference } from './diff/findings/verdict.js';
import { openSides } from './diff/open.js';
import { type DiffOptions, validateOptions } from './diff/options.js';
import type { Catalog } from './diff/pair/catalog.js';
import { readNames } from './diff/pair/names.js';
import { pairDumps } from './diff/pair/pairing.js';
import { type Excuse, isUnpaired } from './diff/pair/table.js';
import type { DiffReport, SideReport } from './diff/report.js';
import { bothSides } from './diff/sides.js';

const MOST_NAMES = 10_000;

/**
 * Finds where two runs, or a run and a reference, part. `b` is the reference. Returns what `tensordump diff --json`
 * prints. A dump that is given open is left open.
 */
export function diffDumps(a: DumpSource, b: DumpSource, options: DiffOptions = {}): DiffReport {
  validateOptions(options);
  const names = options.names === undefined ? undefined : readNames(options.names);
  const opened = openSides(a, b, options);
  try {
    const dumps = bothSides((side) => withEvidenceApart(opened[side]));
    const pairing = pairDumps(dumps, names, options);
    const alignment = options.align ? align(pairing.catalogs, options) : null;
    const comparer = new Comparer(pairing.catalogs, options, alignment);
    const tally = comparer.compareAll();
    const explanation = explain(tally.first, comparer, options);
    options.onDetails?.({
      unpaired: bothSides((side) => Array.from(pairing.catalogs[side].table.where(isUnpaired), (row) => row.position)),
      shares: explanation.ranking.shares,
    });
    const isSnapshot = options.snapshot ?? false;
    const labels = isSnapshot ? { a: 'the dump', b: 'the snapshot' } : { a: 'A', b: 'B' };
    const facts = { ...pairing, ...explanation, alignment, tally, isSnapshot, labels };
    const report = { ...figuresOf(facts), random: comparer.draws.report() };
    const findings = findingsOf({ ...facts, report });
    const ok = findings.every(({ severity }) => severity !== 'error');
    return { equal: !findings.some(isDifference), ok, findings, ...report };
  } finally {
    opened.close();
  }
}

function figuresOf(facts: Omit<DiffFacts, 'report'>): Omit<DiffFacts['report'], 'random'> {
  const { catalogs, tally, alignment, suspicion, ranking, logits, relation, cause, notes } = facts;
  const { parting, leftOut } = tally.feeds;
  return {
    compared: tally.compared,
    different: tally.different,
    byStatistics: tally.byStatistics,
    replayed: tally.replayed,
    nanPairs: tally.nanPairs,
    onlyInA: unpairedNames(catalogs.a),
    onlyInB: unpairedNames(catalogs.b),
    firstDivergence: tally.first && { ...describePair(tally.first), relation },
    parting: parting && { input: describePair(parting), leftOut },
    alignment: alignment && { ...alignment.report, cause },
    ...describeSuspicion(suspicion),
    errorSources: ranking.sources,
    errorByModule: ranking.modules,
    logits,
    largestError: tally.largest && describePair(tally.largest),
    ...bothSides((side) => describeSide(catalogs[side], tally.damaged[side])),
    notes,
    pairs: tally.entries,
    pairsPerEntry: tally.perEntry,
  };
}

function describeSuspicion(suspicion: Suspicion | null): Pick<DiffReport, 'errorJump' | 'errorRegion'> {
  if (!suspicion) return { errorJump: null, errorRegion: null };
  const { task, op, module, nodes, inputs, uncomparedInputs, output } = suspicion;
  if (suspicion.isOfOneNode) return { errorJump: { task, op, module, inputs, output }, errorRegion: null };
  return { errorJump: null, errorRegion: { module, nodes, inputs, uncomparedInputs, output } };
}

function unpairedNames({ table }: Catalog): string[] {
  const names = new Set<string>();
  for (const { name } of table.where(isUnpaired)) if (names.add(name).size === MOST_NAMES) break;
  return [...names];
}

function describeSide(catalog: Catalog, unreadable: number): SideReport {
  const { dump, summary, table, selected, damaged, disagreements, backends } = catalog;
  const counts = new Map<Excuse, number>();
  const count = (excuse: Excuse) => counts.get(excuse) ?? 0;
  for (const { excuse } of table.where(({ partner }) => !partner)) counts.set(excuse, count(excuse) + 1);
  return {
    path: dump.path,
    kind: dump.kind,
    status: summary.status,
    processes: dump.streams.map(({ host, pid, thread, rank }) => ({ host, pid, thread, rank })),
    backends,
    tensors: selected,
    unpaired: count(null),
    partnerEvicted: count('evicted'),
    uncertain: count('uncertain'),
    notChosen: count('notChosen'),
    converted: count('converted'),
    dropped: summary.dropped,
    overwritten: summary.overwritten,
    damaged: damaged + unreadable,
    disagreements: disagreements.map(({ stream, rank: _, ...rest }) => ({ ...rest, process: processOf(stream) })),
  };
}
