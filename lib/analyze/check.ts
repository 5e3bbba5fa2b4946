import { hasKind } from '../errors.js';
import type { Dump, DumpTensor, OpenOptions } from '../read/dump.js';
import { type DumpSource, dumpOf, openDump } from '../read/open.js';
import { describeOperation } from './check/excerpt.js';
import { tensorLabel } from './check/findings.js';
import { gatherOperation, gatherSurroundings } from './check/gather.js';
import { fingerprint, Lineage } from './check/lineage.js';
import { explain, indexOf } from './check/origin.js';
import type { CheckReport, RankReport, Sighting } from './check/report.js';
import { DESCRIBED_TASKS, type Fault, type First, type OpenTask, Scan } from './check/scan.js';
import { storedBytes } from './describe.js';

export interface CheckOptions extends OpenOptions {
  /** Called as the work goes: with the tensors of a run or the bytes of a file, and their total if it is known. */
  onProgress?(done: number, total?: number): void;
}

/**
 * Finds where the first NaN was born, the tasks that failed or never ended, and what is missing from a dump.
 * Returns what `tensordump check --json` prints. A dump that is given open is left open.
 */
export function checkDump(source: DumpSource, options: CheckOptions = {}): CheckReport {
  const dump = dumpOf(source, 'checkDump', options);
  try {
    const scan = scanAll(dump, options);
    if (options.verify && dump.kind === 'run') verifyAll(dump, scan, options);
    return report(dump, scan, options);
  } finally {
    if (dump !== source) dump.close();
  }
}

/** Reports progress through the values of the tensors that it is given. */
function byteCounter(dump: Dump, { onProgress }: CheckOptions): (tensor: DumpTensor) => void {
  if (!onProgress) return () => {};
  let [done, total] = [0, 0];
  for (const tensor of dump.tensors()) total += storedBytes(tensor);
  return (tensor) => {
    done += storedBytes(tensor);
    onProgress(done, total);
  };
}

function scanAll(dump: Dump, options: CheckOptions): Scan {
  // A file has no index, so its statistics come from its values, and no tasks, so there is nothing to read again.
  const scan = new Scan(dump.skim?.() ?? { events: dump.events(), place: () => 0, reread: () => [] });
  const count = dump.skim ? undefined : byteCounter(dump, options);
  for (const event of scan.skim.events) {
    try {
      scan.add(event);
    } catch (error) {
      if (!hasKind(error, 'DAMAGED')) throw error;
      scan.addDamage({ cause: 'damaged', count: 1, reason: error.message });
    }
    if (!count) options.onProgress?.(scan.tensors);
    else if (event.kind === 'tensor') count(event);
  }
  return scan;
}

/** Adds the damage that only reading everything shows. */
function verifyAll(dump: Dump, scan: Scan, options: CheckOptions): void {
  let done = 0;
  const verified = openDump(dump.path, { dtype: options.dtype, verify: true });
  try {
    for (const event of verified.skim?.().events ?? []) {
      if (event.kind === 'hole' && event.cause === 'damaged') scan.addDamage(event);
      done += event.kind === 'stretch' ? event.count : Number(event.kind === 'tensor');
      options.onProgress?.(done, scan.tensors);
    }
  } finally {
    verified.close();
  }
}

function report(dump: Dump, scan: Scan, options: CheckOptions): CheckReport {
  const { status, reason, recorded, dropped, overwritten, unfinished } = dump.summary();
  const [nan, inf] = [scan.earliest('NaN'), scan.earliest('Inf')];
  const describe = (task: OpenTask) => describeOperation(gatherOperation(scan.skim, task));
  return {
    ok: status === 'complete' && !nan && dropped === 0 && scan.damaged === 0,
    path: dump.path,
    kind: dump.kind,
    runId: dump.runId,
    status,
    reason,
    recorded,
    dropped,
    overwritten,
    checked: scan.tensors,
    damaged: scan.damaged,
    verified: options.verify ?? false,
    steps: scan.steps,
    firstNaN: sighting('NaN', nan?.tensor),
    firstInf: sighting('Inf', inf?.tensor),
    tensorsWithNaN: scan.tensorsWith.NaN,
    tensorsWithInf: scan.tensorsWith.Inf,
    ...origins(nan, inf, scan),
    unfinished: unfinished.map(({ id, name, step, stream }, i) => {
      const task = i >= unfinished.length - DESCRIBED_TASKS && scan.openTask(stream, id);
      return task ? describe(task) : { name, step, rank: stream.rank };
    }),
    failed: {
      count: scan.failed.count,
      first: scan.failed.first.map((task) => ({ ...describe(task), error: task.error })),
    },
    holes: [...scan.holes.values()].map((hole) =>
      hole.cause === 'overwritten' ? { ...hole, count: overwritten } : hole,
    ),
    notes: [...scan.notes],
    ranks: ranksOf(dump, scan),
    ...scan.magnitudes.result(),
  };
}

function sighting(fault: Fault, tensor: DumpTensor | undefined): Sighting | null {
  if (!tensor) return null;
  return { name: tensor.name, step: tensor.step, task: tensor.task, rank: tensor.rank, index: indexOf(fault, tensor) };
}

type Origins = Pick<CheckReport, 'nanOrigin' | 'bornLater' | 'infOrigin' | 'infLedToNaN'>;

function origins(nan: First | null, inf: First | null, scan: Scan): Origins {
  const missingBefore = nan ? scan.missingBefore(nan.tensor) : [];
  const whole = nan ? missingBefore.length === 0 : scan.holes.size === 0;
  const aroundInf = inf && gatherSurroundings(scan.skim, inf);
  const infOrigin = aroundInf && explain('Inf', aroundInf, whole).origin;
  if (!nan) return { nanOrigin: null, bornLater: null, infOrigin, infLedToNaN: inf && false };

  const aroundNaN = aroundInf && inf.tensor === nan.tensor ? aroundInf : gatherSurroundings(scan.skim, nan);
  const { excerpt } = aroundNaN;
  const { origin, infInput } = explain('NaN', aroundNaN, whole);
  const path = infInput ? new Lineage(excerpt).traceInf(infInput) : [];
  const via = path
    .slice(1)
    .filter(({ role }) => role === 'output')
    .map(tensorLabel);
  const fromInf = infInput && { ...explain('Inf', { tensor: path[0], excerpt }, whole).origin, via };
  // With holes, an input that seems to have no NaN may only be missing.
  const later = origin.kind === 'born' || scan.holes.size > 0 ? undefined : new Lineage(excerpt).firstBorn();
  const led = inf && path.some((step) => fingerprint(step) === fingerprint(inf.tensor));
  return {
    nanOrigin: { ...origin, fromInf, missingBefore },
    bornLater: later ? explain('NaN', { tensor: later, excerpt }, whole).origin : null,
    infOrigin,
    infLedToNaN: origin.kind === 'born' ? led : null,
  };
}

function ranksOf(dump: Dump, scan: Scan): RankReport[] {
  const hosts = new Map<number, Set<string>>();
  for (const { rank, host } of dump.streams) hosts.set(rank, (hosts.get(rank) ?? new Set<string>()).add(host));
  return [...hosts]
    .sort(([a], [b]) => a - b)
    .map(([rank, names]) => ({
      rank,
      hosts: [...names],
      lastStep: scan.ranks.get(rank)?.step ?? null,
      firstNaN: sighting('NaN', scan.ranks.get(rank)?.first.NaN?.tensor),
    }));
}
