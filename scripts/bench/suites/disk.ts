// From the first tensor until all are on the device.
import { rmSync } from 'node:fs';
import { TensorDumpCollector } from '../../../dist/index.js';
import { median, noise, type Suite, settleDisk, timed } from '../measure.js';
import { directWrite, ScriptDump } from '../peers.js';

const MiB = 2 ** 20;

/** Gives out `count` tensors, no two alike. */
function feed(bytes: number, count: number): (take: (data: Float32Array) => void) => void {
  const pool = Array.from({ length: Math.min(count, 8) }, (_, seed) => noise(bytes / 4, seed + 1));
  return (take) => {
    for (let i = 0; i < count; i++) {
      const data = pool[i % pool.length];
      data[0] = i;
      take(data);
    }
  };
}

function timedAlone(work: () => void): number {
  settleDisk();
  return timed(work);
}

const WAYS = ['ours', 'script', 'bare', 'direct', 'flush'] as const;
type Times = Record<(typeof WAYS)[number], number>;

function compare(folder: string, bytes: number, count: number): Times {
  const tensors = feed(bytes, count);
  const ours = (): number => {
    let path = '';
    const elapsed = timedAlone(() => {
      const dump = new TensorDumpCollector({ dir: folder });
      tensors((data) => dump.record('t', data));
      const summary = dump.finalizeSync();
      if (summary.recorded !== count || summary.status !== 'complete') throw new Error(JSON.stringify(summary));
      path = summary.path;
    });
    rmSync(path, { recursive: true });
    return elapsed;
  };
  const scripted = (write: (script: ScriptDump, data: Float32Array) => void): number => {
    const script = new ScriptDump(folder);
    const elapsed = timedAlone(() => {
      tensors((data) => write(script, data));
      script.sync();
    });
    script.remove();
    return elapsed;
  };
  const rounds = Array.from({ length: 3 }, (): Times => {
    settleDisk();
    const { totalMs, flushMs } = directWrite(folder, bytes * count);
    return {
      direct: totalMs,
      flush: flushMs,
      ours: ours(),
      script: scripted((script, data) => script.recordChecked('t', data)),
      bare: scripted((script, data) => script.writeValues(data)),
    };
  });
  return Object.fromEntries(WAYS.map((way) => [way, median(rounds.map((round) => round[way]))])) as Times;
}

export const suite: Suite = function* (folder) {
  const cases = [
    { work: '3 GiB in tensors of 256 KiB', bytes: MiB / 4, count: 12_288, hasTargets: true },
    { work: 'one tensor of 1 GiB', bytes: 1024 * MiB, count: 1 },
    { work: 'a million tensors of 256 B', bytes: 256, count: 1e6 },
    { work: 'a thousand tensors of 16 KiB', bytes: 16_384, count: 1000 },
  ];
  for (const { work, bytes, count, hasTargets } of cases) {
    const { ours, script, bare, direct, flush } = compare(folder, bytes, count);
    yield {
      work,
      unit: 'ms',
      ours,
      peer: { name: 'script with statistics and CRC', cost: script },
      limit: { name: 'direct I/O', cost: direct },
      target: hasTargets ? { ahead: 4, within: 1 / 0.85 } : undefined,
    };
    if (!hasTargets) continue;
    yield {
      work,
      unit: 'ms',
      ours,
      peer: { name: 'bare `writeSync` and sync', cost: bare },
      limit: { name: "the device's flush alone", cost: flush },
      target: { ahead: 1.5 },
    };
  }
};
