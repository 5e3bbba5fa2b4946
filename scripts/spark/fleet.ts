// A simulated job with known faults, and the SQL of docs/fleet.md that has to find them, on any engine.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkDump, TensorDumpCollector } from '../../dist/index.js';

const STEPS = 6;
const LAYERS = 4;
const NAN_STEP = 4;
const NAN_INDEX = 37;
const DRIFTING = 'layer2';

/** The statements of the SQL block under each heading of the page. */
export function documentedSql(root: string) {
  const page = readFileSync(join(root, 'docs', 'fleet.md'), 'utf8');
  const under = (heading: string): string[] => {
    const block = page.split(`# ${heading}\n`)[1]?.match(/```sql\n(.*?)```/s)?.[1];
    assert(block, `docs/fleet.md has no SQL under "${heading}"`);
    return block.split(';');
  };
  return {
    duckdbView: under('The view in DuckDB'),
    sparkView: under('The view in Spark'),
    firstNaN: under('Which rank went NaN first')[0],
    drift: under('Which layer drifts across runs')[0],
  };
}

function recordRank(dir: string, runId: string, rank: number, culprit: number | null): string {
  const dump = new TensorDumpCollector({ dir, runId, rank, level: 'stats', bufferBytes: 2 ** 20 });
  for (let step = 0; step < STEPS; step++, dump.nextStep()) {
    for (let layer = 0; layer < LAYERS; layer++) {
      const name = `layer${layer}`;
      const gain = culprit !== null && name === DRIFTING ? 1 + step / 20 : 1;
      const out = Float32Array.from({ length: 64 }, (_, i) => gain * Math.sin(i + rank + step + layer));
      // The culprit's NaN reaches the other ranks later in the same step.
      const infected = step * LAYERS + layer >= NAN_STEP * LAYERS + (rank === culprit ? 1 : 3);
      if (culprit !== null && infected) out[NAN_INDEX] = Number.NaN;
      dump.beginTask(name).end({ out });
    }
  }
  return dump.finalizeSync().path;
}

export interface Fleet {
  /** The folder of each run. */
  healthy: string;
  faulty: string;
  ranks: number;
  culprit: number;
}

/** Ranks are recorded one after another, so by the clock the first NaN is rank 0's. The ids look like numbers. */
export function simulate(dir: string, ranks: number): Fleet {
  const culprit = Math.floor(0.7 * ranks);
  const run = (id: string, faultyRank: number | null) =>
    Array.from({ length: ranks }, (_, rank) => recordRank(dir, id, rank, faultyRank))[0];
  return { healthy: run('007', null), faulty: run('008', culprit), ranks, culprit };
}

export type Rows = Record<string, unknown>[];

/** Throws unless the queries' rows agree both with `check` and with the faults that were planted. */
export function assertAnswers(fleet: Fleet, firstNaN: Rows, drift: Rows): void {
  const sightings = firstNaN.map(({ name, step, task, rank, firstNaN: index }) => ({ name, step, task, rank, index }));
  const report = checkDump(fleet.faulty);
  assert.deepEqual(sightings[0], {
    name: 'out',
    step: NAN_STEP,
    task: 'layer1',
    rank: fleet.culprit,
    index: NAN_INDEX,
  });
  assert.deepEqual({ ...report.firstNaN, ...sightings[0] }, report.firstNaN);
  assert.equal(sightings.length, fleet.ranks);
  for (const { rank, firstNaN: checked } of report.ranks)
    assert.deepEqual({ ...checked, ...sightings.find((row) => row.rank === rank) }, checked);
  assert.equal(checkDump(fleet.healthy).firstNaN, null);
  assert.deepEqual([...new Set(firstNaN.map(({ run }) => run))], ['008']);

  const [{ task, step, lowest, highest, drift: most }, { drift: next }] = drift;
  assert.deepEqual([task, step, lowest, highest], [DRIFTING, STEPS - 1, '007', '008']);
  assert(Math.abs(Number(most) - 0.2) < 0.01 && Number(next) < 0.01, `the drifts are ${most} and ${next}`);
}
