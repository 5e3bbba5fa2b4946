import { withEvidenceApart } from '../read/evidence.js';
import type { DumpSource } from '../read/open.js';
import { processOf } from './describe.js';
import { type Alignment, align } from './diff/align/align.js';
import { Comparer } from './diff/compare/comparer.js';
import { describePair } from './diff/compare/pair.js';
import type { PairTally } from './diff/compare/tally.js';
import type { Suspicion } from './diff/explain/blame.js';
import { type Difference, describeDifference } from './diff/explain/difference.js';
import { type Explanation, explain } from './diff/explain/explain.js';
import { findingsOf, isDifference } from './diff/findings/verdict.js';
import { openSides } from './diff/open.js';
import { type DiffOptions, validateOptions } from './diff/options.js';
import type { Catalog } from './diff/pair/catalog.js';
import { readNames } from './diff/pair/names.js';
import { type Pairing, pairDumps } from './diff/pair/pairing.js';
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
    const explanation = { ...explain(tally, comparer, options), ...describeDifference(tally.first, comparer, options) };
    options.onDetails?.({
      unpaired: bothSides((side) => Array.from(pairing.catalogs[side].table.where(isUnpaired), (row) => row.position)),
      shares: explanation.ranking.shares,
    });
    return reportOf({ ...pairing, alignment }, tally, explanation, options);
  } finally {
    opened.close();
  }
}

function reportOf(
  pairing: Pairing & { alignment: Alignment | null },
  tally: PairTally,
  explanation: Explanation & Difference,
  options: DiffOptions,
): DiffReport {
  const { a, b } = pairing.catalogs;
  const { suspicion, ranking, logits, relation, cause } = explanation;
  const { parting, leftOut } = tally.feeds;
  const report = {
    compared: tally.compared,
    different: tally.different,
    byStatistics: tally.byStatistics,
    replayed: tally.replayed,
    nanPairs: tally.nanPairs,
    onlyInA: unpairedNames(a),
    onlyInB: unpairedNames(b),
    firstDivergence: tally.first && { ...describePair(tally.first), relation },
    parting: parting && { input: describePair(parting), leftOut },
    alignment: pairing.alignment && { ...pairing.alignment.report, cause },
    ...describeSuspicion(suspicion),
    errorSources: ranking.sources,
    errorByModule: ranking.modules,
    logits,
    largestError: tally.largest && describePair(tally.largest),
    a: describeSide(a, tally.damaged.a),
    b: describeSide(b, tally.damaged.b),
    notes: pairing.notes,
    pairs: tally.entries,
    pairsPerEntry: tally.perEntry,
  };
  const findings = findingsOf({ ...pairing, ...explanation, report, tally, isSnapshot: options.snapshot ?? false });
  const ok = findings.every(({ severity }) => severity !== 'error');
  return { equal: !findings.some(isDifference), ok, findings, ...report };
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
