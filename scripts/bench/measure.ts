import { type SpawnSyncOptions, spawnSync } from 'node:child_process';

/** One comparison. `ours`, `peer` and `limit` are costs in one unit, so less is better. */
export interface Row {
  work: string;
  unit: 'ns' | 'µs' | 'ms' | 's' | 'kB' | 'MiB' | '%';
  ours: number;
  peer?: { name: string; cost: number };
  /** What the machine allows: a memory copy, direct I/O, a bare start of Node. */
  limit?: { name: string; cost: number };
  /** `ahead`: at least this many times better than the peer. `within`: at most this many times the limit. */
  target?: { ahead?: number; within?: number; under?: number };
  remark?: string;
}

/** A group of rows. It gets an empty folder on disk, which is removed afterwards. */
export type Suite = (folder: string) => AsyncIterable<Row> | Iterable<Row>;

/** A Python with NumPy, or empty. */
export const PYTHON = process.env.PYTHON_WITH_NUMPY ?? '';
export const NO_PYTHON = 'NumPy skipped: PYTHON_WITH_NUMPY is not set';

export function percentile(samples: ArrayLike<number>, fraction: number): number {
  const sorted = Float64Array.from(samples).sort();
  return sorted[Math.min(sorted.length - 1, Math.floor(fraction * sorted.length))];
}

export const median = (samples: ArrayLike<number>): number => percentile(samples, 0.5);

/** The milliseconds of one synchronous call. */
export function timed(work: () => void): number {
  const start = performance.now();
  work();
  return performance.now() - start;
}

/** The median milliseconds of each job. They take turns, so that a noisy moment falls on all of them. */
export async function race<Name extends string>(
  jobs: Record<Name, () => unknown>,
  rounds = 5,
): Promise<Record<Name, number>> {
  const entrants = Object.entries<() => unknown>(jobs).map(([name, job]) => ({ name, job, times: [] as number[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { job, times } of entrants) {
      const start = performance.now();
      await job();
      times.push(performance.now() - start);
    }
  }
  return Object.fromEntries(entrants.map(({ name, times }) => [name, median(times)])) as Record<Name, number>;
}

/** Runs a whole process and returns its standard output. Any exit status outside `accepted` is an error. */
export function execute(
  command: string,
  args: string[],
  accepted = [0],
  more: Pick<SpawnSyncOptions, 'cwd' | 'env'> = {},
): string {
  // Extra certificates triple the start of Node, which would flatter every ratio to it. The OpenBLAS ones slow NumPy.
  const { NODE_EXTRA_CA_CERTS, OPENBLAS_CORETYPE, OPENBLAS_L2_SIZE, ...env } = more.env ?? process.env;
  const { status, stdout, stderr, error } = spawnSync(command, args, {
    ...more,
    env,
    encoding: 'utf8',
    maxBuffer: 2 ** 30,
  });
  if (status === null || !accepted.includes(status))
    throw new Error(`${command} ${args.join(' ')}: ${error ?? stderr}`);
  return stdout;
}

/** Freeing the last writer's blocks keeps the device busy, and must not count against the next. */
export const settleDisk = (): void => void execute('sync', []);

/** Runs Node for its peak memory. A process inherits the peak of the one that forked it, so a shell stands between. */
export const executeApart = (args: string[], accepted?: number[]): string =>
  execute('sh', ['-c', '"$@"; exit $?', 'sh', process.execPath, ...args], accepted);

/** Seeded values in (-1, 1), so that no two tensors of a benchmark are alike. */
export function noise(count: number, seed = 1): Float32Array {
  const values = new Float32Array(count);
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  for (let i = 0; i < count; i++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    values[i] = state / 2 ** 31;
  }
  return values;
}
