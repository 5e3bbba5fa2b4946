// Memory, growth, idling, starting and ending.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { TensorDumpCollector } from '../../../dist/index.js';
import { CLI } from '../../paths.js';
import { execute, executeApart, median, type Row, race, type Suite } from '../measure.js';
import { directWrite } from '../peers.js';

const MiB = 2 ** 20;
const ARENA_MIB = 64;
const PROGRAMS = join(__dirname, '..', 'programs');

interface Footprint {
  ms: number;
  peakMiB: number;
  /** From the program's last line until the process was gone. */
  exitMs: number;
}

function footprint(folder: string, rounds: number, ...args: (string | number)[]): Footprint {
  const dir = join(folder, 'dumps');
  const runs = Array.from({ length: rounds }, (): Footprint => {
    const program = join(PROGRAMS, 'footprint.cjs');
    const { ms, peakMiB, at } = JSON.parse(executeApart([program, dir, ...args.map(String)], [0, 1]));
    const exitMs = Date.now() - at;
    rmSync(dir, { recursive: true, force: true });
    return { ms, peakMiB, exitMs };
  });
  const middle = (key: keyof Footprint): number => median(runs.map((run) => run[key]));
  return { ms: middle('ms'), peakMiB: middle('peakMiB'), exitMs: middle('exitMs') };
}

function* growth(folder: string, what: string, bytes: number, count: number): Generator<Row> {
  const [once, tenfold] = [count, 10 * count].map((records) => footprint(folder, 3, 'full', bytes, records));
  const off = footprint(folder, 1, 'off', bytes, count);
  yield {
    work: `time for ${what}`,
    unit: 'ms',
    ours: tenfold.ms,
    limit: { name: 'a tenth of it', cost: once.ms },
    target: { within: 11 },
  };
  yield {
    work: `memory beyond the arena for ${what}`,
    unit: 'MiB',
    ours: tenfold.peakMiB - off.peakMiB - ARENA_MIB,
    remark: `${(once.peakMiB - off.peakMiB - ARENA_MIB).toFixed(1)} for a tenth of it`,
    target: { under: 32 },
  };
}

export const suite: Suite = async function* (folder) {
  // In a process of its own, as the loader of this one is busier than the collector.
  const idle = Number(execute(process.execPath, [join(PROGRAMS, 'idle.cjs'), folder]));
  yield { work: 'an idle collector, of one core', unit: '%', ours: idle, target: { under: 0.1 } };

  const { empty } = await race({ empty: () => new TensorDumpCollector({ dir: folder }).finalizeSync() }, 9);
  yield { work: 'starting and finalizing a collector', unit: 'ms', ours: empty };

  const { wrapped, bare } = await race(
    {
      wrapped: () => execute(process.execPath, [CLI, 'run', '--dir', folder, '--', process.execPath, '-e', '0']),
      bare: () => execute(process.execPath, ['-e', '0']),
    },
    15,
  );
  yield {
    work: '`run` around an empty program',
    unit: 'ms',
    ours: wrapped,
    limit: { name: 'two starts of Node', cost: 2 * bare },
  };

  const [aborted, unrecorded] = ['full', 'off'].map((level) =>
    footprint(folder, 7, level, MiB, ARENA_MIB - 1, 'throw'),
  );
  const diskMs = median(Array.from({ length: 7 }, () => directWrite(folder, ARENA_MIB * MiB).totalMs));
  yield {
    work: 'exit after an uncaught error with a full arena',
    unit: 'ms',
    ours: aborted.exitMs,
    limit: { name: 'no recording, plus the disk', cost: unrecorded.exitMs + diskMs },
    target: { under: Math.round(unrecorded.exitMs + diskMs + 100) },
  };

  yield* growth(folder, '5 million records of 256 B', 256, 5e5);
  yield* growth(folder, '5 GiB in records of 1 MiB', MiB, 512);
};
