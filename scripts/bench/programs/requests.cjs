// Usage: requests.cjs DIR. Prints the bytes of memory and of disk that each of 24 open dumps of one small tensor takes.
const { readdirSync, statSync } = require('node:fs');
const { join } = require('node:path');
const { TensorDumpCollector } = require('../../..');

const REQUESTS = 24;
const dir = process.argv[2];

async function open() {
  const dump = new TensorDumpCollector({ dir });
  dump.record('t', new Float32Array(16));
  await dump.flush();
  return dump;
}

async function main() {
  // The first one pays for loading the addon.
  (await open()).finalizeSync();
  const before = process.memoryUsage.rss();
  const dumps = await Promise.all(Array.from({ length: REQUESTS }, open));
  const memory = process.memoryUsage.rss() - before;
  const files = readdirSync(dir, { recursive: true, encoding: 'utf8' }).map((name) => statSync(join(dir, name)));
  const disk = files.reduce((total, { size, blocks }) => total + Math.max(size, 512 * blocks), 0);
  console.log(JSON.stringify({ memory: memory / REQUESTS, disk: disk / REQUESTS }));
  for (const dump of dumps) dump.finalizeSync();
}

void main();
