// Usage: footprint.cjs DIR LEVEL BYTES COUNT [throw]. Records, and prints its time, its peak memory and the time of day.
const { writeSync } = require('node:fs');
const { TensorDumpCollector } = require('../../..');

const [dir, level, bytes, count, ending] = process.argv.slice(2);
const data = new Float32Array(Number(bytes) / 4).map((_, i) => Math.sin(i));
const start = performance.now();
const dump = new TensorDumpCollector({ dir, level: /** @type {'off' | 'full'} */ (level) });
for (let i = 0; i < Number(count); i++) {
  data[0] = i;
  dump.record('t', data);
}
if (ending !== 'throw') dump.finalizeSync();
writeSync(
  1,
  JSON.stringify({ ms: performance.now() - start, peakMiB: process.resourceUsage().maxRSS / 1024, at: Date.now() }),
);
if (ending === 'throw') throw new Error('aborted on purpose');
