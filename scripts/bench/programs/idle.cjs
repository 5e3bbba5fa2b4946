// Usage: idle.cjs DIR. Prints the percentage of one core that a process with an idle collector takes.
const { setTimeout: sleep } = require('node:timers/promises');
const { TensorDumpCollector } = require('../../..');

const SECONDS = 5;

async function main() {
  const dump = new TensorDumpCollector({ dir: process.argv[2] });
  dump.record('t', new Float32Array(1));
  await sleep(1000);
  const before = process.cpuUsage();
  await sleep(1000 * SECONDS);
  const { user, system } = process.cpuUsage(before);
  console.log((user + system) / 1e4 / SECONDS);
  dump.finalizeSync();
}

void main();
