import { unexpected } from '../errors.js';
import type { Dump, DumpTensor, OpenOptions } from '../read/dump.js';
import { openDump } from '../read/open.js';
import { describeOperation } from './check/excerpt.js';
import { type Gathered, gather } from './check/gather.js';
import { fingerprint, Lineage } from './check/lineage.js';
import { explain, indexOf } from './check/origin.js';
import type { CheckReport, RankReport, Sighting } from './check/report.js';
import { DESCRIBED_TASKS, type Fault, Scan } from './check/scan.js';

export interface CheckOptions extends OpenOptions {
  /** Called as the work goes: with bytes and their total where values are read, and otherwise with a count of records. */
  onProgress?(done: number, total?: number): void;
}

const EVENTS_PER_PROGRESS = 2 ** 14;

/**
 * Finds where the first NaN was born, the tasks that failed or never ended, and what is missing from a dump.
 * Returns what `tensordump check --json` prints. A dump that is given open is left open.
 */
export function checkDump(source: string | URL | Dump, options: CheckOptions = {}): CheckReport {
  const isPath = typeof source === 'string' || source instanceof URL;
  if (!isPath && typeof source?.events !== 'function') {
    throw unexpected('ARGUMENT', 'checkDump', 'a path, or a dump from openDump', source);
  }
  const { dtype, verify } = options;
  const dump = isPath ? openDump(source, { dtype }) : source;
  let scanned = dump;
  try {
    // Only the first pass verifies, so that the values are read once.
    if (verify) scanned = openDump(dump.path, { dtype, verify });
    return report(dump, scanned, options);
  } finally {
    if (scanned !== dump) scanned.close();
    if (dump !== source) dump.close();
  }
}

function scanAll(dump: Dump, scanned: Dump, { verify, onProgress }: CheckOptions): Scan {
  const scan = new Scan();
  let total = 0;
  if (onProgress && (verify || dump.kind === 'file')) {
    for (const tensor of dump.tensors()) total += tensor.stored ? tensor.byteLength : 0;
  }
  let done = 0;
  for (const event of scanned.events()) {
    scan.add(event);
    if (total === 0) {
      if (++done % EVENTS_PER_PROGRESS === 0) onProgress?.(done);
    } else if (event.kind === 'tensor' && event.stored) {
      done += event.byteLength;
      onProgress?.(done, total);
    }
  }
  return scan;
}

function report(dump: Dump, scanned: Dump, options: CheckOptions): CheckReport {
  const scan = scanAll(dump, scanned, options);
  const { status, reason, recorded, dropped, overwritten, unfinished } = scanned.summary();
  const [nan, inf] = [scan.earliest('NaN'), scan.earliest('Inf')];
  const tensors = [nan ?? [], inf === nan ? [] : (inf ?? [])].flat();
  const gathered = gather(dump, tensors, [...unfinished.slice(-DESCRIBED_TASKS), ...scan.failed.first]);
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
    damaged: scan.damaged,
    verified: options.verify ?? false,
    steps: scan.steps,
    firstNaN: sighting('NaN', nan),
    firstInf: sighting('Inf', inf),
    tensorsWithNaN: scan.tensorsWith.NaN,
    tensorsWithInf: scan.tensorsWith.Inf,
    ...origins(nan, inf, scan, gathered),
    unfinished: unfinished.map((task) => {
      const operation = gathered.operations.get(task);
      return operation ? describeOperation(operation) : { name: task.name, step: task.step, rank: task.stream.rank };
    }),
    failed: {
      count: scan.failed.count,
      first: scan.failed.first.flatMap((end) => {
        const operation = gathered.operations.get(end);
        return operation ? { ...describeOperation(operation), error: end.error ?? '' } : [];
      }),
    },
    holes: [...scan.holes.values()].map((hole) =>
      hole.cause === 'overwritten' ? { ...hole, count: overwritten } : hole,
    ),
    notes: [...scan.notes],
    ranks: ranksOf(scanned, scan),
    ...scan.magnitudes.result(),
  };
}

function sighting(fault: Fault, tensor: DumpTensor | null | undefined): Sighting | null {
  if (!tensor) return null;
  return { name: tensor.name, step: tensor.step, task: tensor.task, rank: tensor.rank, index: indexOf(fault, tensor) };
}

type Origins = Pick<CheckReport, 'nanOrigin' | 'bornLater' | 'infOrigin' | 'infLedToNaN'>;

function origins(nan: DumpTensor | null, inf: DumpTensor | null, scan: Scan, { surroundings }: Gathered): Origins {
  const around = (tensor: DumpTensor) => surroundings.get(tensor) ?? { tensor, excerpt: [] };
  const missingBefore = nan ? scan.missingBefore(nan) : [];
  const whole = nan ? missingBefore.length === 0 : scan.holes.size === 0;
  const infOrigin = inf && explain('Inf', around(inf), whole).origin;
  if (!nan) return { nanOrigin: null, bornLater: null, infOrigin, infLedToNaN: inf && false };

  const { excerpt } = around(nan);
  const { origin, infInput } = explain('NaN', around(nan), whole);
  const path = infInput ? new Lineage(excerpt).traceInf(infInput) : [];
  const via = path.slice(1).flatMap(({ role, task }) => (role === 'output' && task !== null ? task : []));
  const fromInf = infInput && { ...explain('Inf', { tensor: path[0], excerpt }, whole).origin, via };
  // With holes, an input that seems to have no NaN may only be missing.
  const later = origin.kind === 'born' || scan.holes.size > 0 ? undefined : new Lineage(excerpt).firstBorn();
  const led = inf && path.some((step) => fingerprint(step) === fingerprint(inf));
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
