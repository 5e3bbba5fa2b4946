// Where a collector writes, and who it says it is.
import { hostname } from 'node:os';
import { join, resolve } from 'node:path';
import { performance } from 'node:perf_hooks';
import { threadId } from 'node:worker_threads';
import type { Identity } from '../native/format.js';
import { DEFAULTS } from './defaults.js';
import type { CollectorOptions } from './options.js';

// torchrun and its like, Open MPI, MPICH, PMIx, Slurm, a Kubernetes indexed job.
const RANK_VARIABLES = [
  'RANK',
  'OMPI_COMM_WORLD_RANK',
  'PMI_RANK',
  'PMIX_RANK',
  'SLURM_PROCID',
  'JOB_COMPLETION_INDEX',
];

function launcherRank(): number {
  return Number(RANK_VARIABLES.map((name) => process.env[name] ?? '').find((text) => /^\d{1,9}$/.test(text)) ?? 0);
}

/** Milliseconds since 1970. A test's fake timers replace `Date`, `process.hrtime` and the global `performance`, not this. */
const trueTime = (): number => performance.timeOrigin + performance.now();

// Not Math.random, which a program may have seeded, and whose sequence recording must not disturb.
function uniqueSuffix(): string {
  const nanoseconds =
    BigInt(Math.round(performance.timeOrigin * 1e3)) * 1000n + BigInt(Math.round(performance.now() * 1e6));
  return ((BigInt(process.pid * 64 + threadId) * 2654435761n + nanoseconds) % 36n ** 6n).toString(36).padStart(6, '0');
}

/** Such as `20270101-093000-k3f9az`, in local time, so that runs sort by when they began. */
export function newRunId(): string {
  const now = new Date(trueTime());
  const local = new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString();
  return `${local.slice(0, 19).replace(/[-:]/g, '').replace('T', '-')}-${uniqueSuffix()}`;
}

/** Any text as one harmless file name. Different texts give different names. */
function fileName(text: string): string {
  return text.replace(/^\.|[/\\%:*?"<>|]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
}

const host = (): string => hostname().slice(0, 64);

export const newStreamName = (): string => fileName(`${host()}-${process.pid}-${threadId}-${uniqueSuffix()}`);

export const runFolderOf = (dir: string, runId: string): string => join(resolve(dir), fileName(runId));

/** Whether a collector runs under `tensordump run`, the wrapper. */
export interface Supervision {
  /** The stream of the wrapper. */
  readonly supervisor?: string;
  /** This collector is the wrapper's own. */
  readonly isSupervisor?: boolean;
  /** Its dump is a test's, and goes if that passes. */
  readonly isOfTest?: boolean;
}

export interface Placement {
  readonly runFolder: string;
  readonly isOfTest?: boolean;
  readonly streamName: string;
  /** A mapped file is shared only within a machine, so each has its own. */
  readonly budgetName: string;
  /** The wrapper's collector prints nothing: its command's collectors meet the same faults, and say so. */
  readonly quiet: boolean;
  /** Under a wrapper, its collector folds the arenas of the dead. Without one, every collector does. */
  readonly foldsOwnRun: boolean;
  /** A restarted program folds the arena that its killed predecessor left. Only its first collector in a folder looks. */
  readonly foldsEarlierRuns: boolean;
  readonly identity: Omit<Identity, 'level'>;
}

let lastDir: string | undefined;

export function place(options: CollectorOptions, { supervisor, isSupervisor, isOfTest }: Supervision): Placement {
  const { dir = DEFAULTS.dir, runId = newRunId(), rank = launcherRank() } = options;
  const foldsOwnRun = !supervisor || isSupervisor === true;
  const foldsEarlierRuns = foldsOwnRun && dir !== lastDir;
  if (options.level !== 'off') lastDir = dir;
  return {
    runFolder: runFolderOf(dir, runId),
    streamName: isSupervisor && supervisor ? supervisor : newStreamName(),
    budgetName: fileName(`${host()}.budget`),
    quiet: isSupervisor ?? false,
    isOfTest,
    foldsOwnRun,
    foldsEarlierRuns,
    identity: { runId, host: host(), pid: process.pid, thread: threadId, rank, startedAt: trueTime(), supervisor },
  };
}
