// The caller's cost at 0.5 GB/s for a minute, which is long enough for the kernel's writeback. It writes 30 GB twice.
import { rmSync, statfsSync } from 'node:fs';
import { TensorDumpCollector } from '../../../dist/index.js';
import { noise, percentile, type Suite, settleDisk } from '../measure.js';
import { ScriptDump } from '../peers.js';

const BYTES_A_MS = 5e5;
const DURATION_MS = 60_000;
const TENSOR_BYTES = 2 ** 18;

/** Microseconds of each call of each job. Between tensors the thread is busy, as a model would keep it. */
function paced(...jobs: ((data: Float32Array, i: number) => void)[]): Float64Array[] {
  const pool = Array.from({ length: 8 }, (_, seed) => noise(TENSOR_BYTES / 4, seed + 1));
  const count = Math.floor((DURATION_MS * BYTES_A_MS) / TENSOR_BYTES);
  const costs = jobs.map(() => new Float64Array(count));
  settleDisk();
  const start = performance.now();
  for (let i = 0; i < count; i++) {
    const data = pool[i % pool.length];
    data[0] = i;
    while (performance.now() < start + (i * TENSOR_BYTES) / BYTES_A_MS);
    for (const [place, job] of jobs.entries()) {
      const before = performance.now();
      job(data, i);
      costs[place][i] = 1000 * (performance.now() - before);
    }
  }
  return costs;
}

export const suite: Suite = function* (folder) {
  const { bavail, bsize } = statfsSync(folder);
  if (bavail * bsize < 1.2 * DURATION_MS * BYTES_A_MS) return console.error('skipped: it needs 36 GB of free disk');

  const dump = new TensorDumpCollector({ dir: folder });
  // The copy shows the pauses of the machine itself, which no call escapes.
  const ring = new Float32Array(2 ** 24).fill(1);
  const [ours, copy] = paced(
    (data) => dump.record('t', data),
    (data, i) => ring.set(data, (i * data.length) % ring.length),
  );
  const summary = dump.finalizeSync();
  if (summary.status !== 'complete') throw new Error(JSON.stringify(summary));
  rmSync(dump.path, { recursive: true });

  const script = new ScriptDump(folder);
  const [peer] = paced((data) => script.writeValues(data));
  script.remove();

  for (const [name, fraction] of [
    ['p50', 0.5],
    ['p99.9', 0.999],
    ['the slowest', 1],
  ] as const) {
    yield {
      work: `\`record\` of 256 KiB at 0.5 GB/s for a minute, ${name}`,
      unit: 'µs',
      ours: percentile(ours, fraction),
      peer: { name: '`writeSync`', cost: percentile(peer, fraction) },
      limit: { name: 'a copy in the same loop', cost: percentile(copy, fraction) },
      target: name === 'p99.9' ? { ahead: 10 } : undefined,
    };
  }
};
