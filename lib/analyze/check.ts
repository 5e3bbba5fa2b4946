import type { Batch, Dump, Hole, OpenOptions, Reader } from '../read/dump.js';
import { type DumpSource, dumpOf } from '../read/open.js';
import { readAdvice } from '../read/run/replay-files.js';
import type { Scanned } from './check/explain.js';
import { findingsOf } from './check/findings.js';
import { describeOperation, openOperation } from './check/operation.js';
import { findOrigins } from './check/origins.js';
import { withReduceCommand } from './check/reducible.js';
import type { CheckFacts, CheckReport, Located, RankReport, Sighting, TaskReport } from './check/report.js';
import { DESCRIBED_TASKS, Scan, type UnendedTask } from './check/scan.js';
import { sourceOfTask } from './check/source.js';
import { findSuspects } from './check/suspects.js';
import { Dataflow } from './dataflow.js';
import { processOf } from './describe.js';
import { groupBy } from './group.js';

export interface CheckOptions extends OpenOptions {
  /** Look only at the tensors and tasks that were recorded inside `withLabel` with this text. */
  label?: string;
  /** Called as the work goes: with the tensors of a run or the bytes of a file, and their total if it is known. */
  onProgress?(done: number, total?: number): void;
}

/**
 * Finds where the NaN that matters was born, the tasks that failed or never ended, and what is missing from a dump.
 * Returns what `tensordump check --json` prints. A dump that is given open is left open.
 */
export function checkDump(source: DumpSource, options: CheckOptions = {}): CheckReport {
  const dump = dumpOf(source, 'checkDump', options);
  try {
    const reader = dump.reader();
    const scan = scanBatches(reader, options);
    if (options.verify && dump.kind === 'run') verifyValues(dump.reader(true), scan, options);
    return reportOn(dump, { scan, graph: new Dataflow(reader) }, options);
  } finally {
    if (dump !== source) dump.close();
  }
}

/** @internal Explains what the scan found, and words it. */
export function reportOn(dump: Dump, scanned: Scanned, options: CheckOptions): CheckReport {
  const facts = factsOf(dump, scanned, options);
  const findings = withReduceCommand(findingsOf(facts), facts, scanned);
  return { ok: findings.every(({ severity }) => severity !== 'error'), ...facts, findings };
}

/** @internal The viewer makes its index in this same pass. */
export function scanBatches(
  reader: Reader,
  { onProgress, label }: CheckOptions,
  onBatch?: (batch: Batch) => void,
): Scan {
  const scan = new Scan(label);
  for (const batch of reader.batches()) {
    scan.add(batch);
    onBatch?.(batch);
    onProgress?.(...reader.progress());
  }
  return scan;
}

/** Adds the damage that only reading all values shows. */
function verifyValues(reader: Reader, scan: Scan, { onProgress }: CheckOptions): void {
  const damage: Hole[] = [];
  for (const { highlights } of reader.batches()) {
    for (const { event } of highlights) if (event.kind === 'hole' && event.cause === 'damaged') damage.push(event);
    onProgress?.(reader.progress()[0], scan.tensors);
  }
  scan.replaceDamage(damage);
}

function describeOpenTask(open: UnendedTask, scanned: Scanned): TaskReport & Located {
  const { begin, near } = open;
  const task = describeOperation(openOperation(open, scanned.graph), scanned.graph);
  return { ...task, source: sourceOfTask(begin, near, scanned), label: begin.label };
}

function factsOf(dump: Dump, scanned: Scanned, options: CheckOptions): CheckFacts {
  const { scan } = scanned;
  const { label = null } = scan;
  const { unfinished: allUnfinished, ...summary } = dump.summary();
  const unfinished = allUnfinished.filter(({ id, stream }) => label === null || scan.of(stream).open.has(id));
  const { firstNaNOfEachRank, ...origins } = findOrigins(scanned);
  const { overflow, vanish, exploding } = scan.magnitudes.result();
  // Level `watch` keeps only bad steps, among which a spike that passed looks like growth that went on.
  const showsTrends = summary.watched === summary.keptSteps;
  return {
    path: dump.path,
    kind: dump.kind,
    runId: dump.runId,
    ...summary,
    label,
    checked: scan.tensors,
    damaged: scan.damaged,
    verified: options.verify ?? false,
    steps: scan.steps,
    tensorsWithNaN: scan.tensorsWithNaN,
    tensorsWithInf: scan.streams.reduce((total, { infs }) => total + infs.length, 0),
    ...origins,
    suspects: findSuspects(scanned, dump.streams).filter(({ tensor }) => label === null || tensor.label === label),
    disagreements: [...scan.disagreements.values()].map(({ kind: _, stream, ...found }) => ({
      ...found,
      rank: stream.rank,
      process: processOf(stream),
    })),
    unfinished: unfinished.map(({ id, name, step, stream }, i) => {
      const task = i >= unfinished.length - DESCRIBED_TASKS && scan.of(stream).open.get(id);
      return task ? describeOpenTask(task, scanned) : { name, step, rank: stream.rank };
    }),
    failed: {
      count: scan.failed.count,
      first: scan.failed.first.map((task) => ({
        ...describeOpenTask(task, scanned),
        error: task.error,
        passedOn: task.passedOn,
      })),
    },
    errors: scan.errors,
    holes: [...scan.holes.values()].map((hole) =>
      hole.cause === 'overwritten' ? { ...hole, count: summary.overwritten } : hole,
    ),
    notes: [...scan.notes],
    backends: scan.backends,
    ranks: ranksOf(dump, scan, firstNaNOfEachRank),
    processes: dump.streams.map((stream) => {
      const { rank, host, pid, thread, format } = stream;
      return { rank, host, pid, thread, format, status: stream.status, lastStep: scan.of(stream).step };
    }),
    float16: { overflow, vanish, ...adviceIn(dump) },
    exploding: showsTrends ? exploding : { count: 0, first: [] },
  };
}

function adviceIn({ kind, path }: Dump): Pick<CheckReport['float16'], 'keep' | 'advice'> {
  const saved = kind === 'run' ? readAdvice(path) : undefined;
  if (!saved) return { keep: null, advice: null };
  const { keep, ...advice } = saved;
  return { keep: [...keep], advice };
}

function ranksOf(dump: Dump, scan: Scan, firstNaNs: readonly Sighting[]): RankReport[] {
  return [...groupBy(dump.streams, ({ rank }) => rank)].map(([rank, streams]) => {
    const steps = streams.flatMap((stream) => scan.of(stream).step ?? []);
    const hosts = [...new Set(streams.map(({ host }) => host))];
    const firstNaN = firstNaNs.find((it) => it.rank === rank) ?? null;
    return { rank, hosts, lastStep: steps.length > 0 ? Math.max(...steps) : null, firstNaN };
  });
}
