// The caller's cost at 0.5 GB/s for a minute, which is long enough for the kernel's writeback. It writes 30 GB twice.
import { rmSync, statfsSync } from 'node:fs';
import { TensorDumpCollector } from '../../../dist/index.js';
import { noise, percentile, type Suite } from '../measure.js';
import { ScriptDump } from '../peers.js';

const BYTES_A_MS = 5e5;
const DURATION_MS = 60_000;
const TENSOR_BYTES = 2 ** 18;

/** Microseconds of each call. Between calls the thread is busy, as a model would keep it. */
function paced(write: (data: Float32Array) => void): Float64Array {
  const pool = Array.from({ length: 8 }, (_, seed) => noise(TENSOR_BYTES / 4, seed + 1));
  const costs = new Float64Array(Math.floor((DURATION_MS * BYTES_A_MS) / TENSOR_BYTES));
  const start = performance.now();
  for (let i = 0; i < costs.length; i++) {
    const data = pool[i % pool.length];
    data[0] = i;
    let before = performance.now();
    while (before < start + (i * TENSOR_BYTES) / BYTES_A_MS) before = performance.now();
    write(data);
    costs[i] = 1000 * (performance.now() - before);
  }
  return costs;
}

export const suite: Suite = function* (folder) {
  const { bavail, bsize } = statfsSync(folder);
  if (bavail * bsize < 1.2 * DURATION_MS * BYTES_A_MS) return console.error('skipped: it needs 36 GB of free disk');

  const dump = new TensorDumpCollector({ dir: folder });
  const ours = paced((data) => dump.record('t', data));
  const summary = dump.finalizeSync();
  if (summary.status !== 'complete') throw new Error(JSON.stringify(summary));
  rmSync(dump.path, { recursive: true });

  const script = new ScriptDump(folder);
  const peer = paced((data) => script.writeValues(data));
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
      target: name === 'p99.9' ? { ahead: 10 } : undefined,
    };
  }
};
