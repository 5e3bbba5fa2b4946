// From the first tensor until all are on the device.
import { rmSync } from 'node:fs';
import { TensorDumpCollector } from '../../../dist/index.js';
import { median, noise, type Suite } from '../measure.js';
import { directWriteMs, ScriptDump } from '../peers.js';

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

function timed(work: () => void): number {
  const start = performance.now();
  work();
  return performance.now() - start;
}

function compare(folder: string, bytes: number, count: number): Record<'ours' | 'script' | 'bare' | 'direct', number> {
  const tensors = feed(bytes, count);
  const ours = (): number => {
    let path = '';
    const elapsed = timed(() => {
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
    const elapsed = timed(() => {
      tensors((data) => write(script, data));
      script.sync();
    });
    script.remove();
    return elapsed;
  };
  const rounds = Array.from({ length: 3 }, () => [
    ours(),
    scripted((script, data) => script.recordChecked('t', data)),
    scripted((script, data) => script.writeValues(data)),
    directWriteMs(folder, bytes * count),
  ]);
  const [a, b, c, d] = [0, 1, 2, 3].map((column) => median(rounds.map((round) => round[column])));
  return { ours: a, script: b, bare: c, direct: d };
}

export const suite: Suite = function* (folder) {
  const cases = [
    { work: '3 GiB in tensors of 256 KiB', bytes: MiB / 4, count: 12_288, hasTargets: true },
    { work: 'one tensor of 1 GiB', bytes: 1024 * MiB, count: 1 },
    { work: 'a million tensors of 256 B', bytes: 256, count: 1e6 },
    { work: 'a thousand tensors of 16 KiB', bytes: 16_384, count: 1000 },
  ];
  for (const { work, bytes, count, hasTargets } of cases) {
    const { ours, script, bare, direct } = compare(folder, bytes, count);
    yield {
      work,
      unit: 'ms',
      ours,
      peer: { name: 'script with statistics and CRC', cost: script },
      limit: { name: 'direct I/O', cost: direct },
      target: hasTargets ? { ahead: 4, within: 1 / 0.85 } : undefined,
    };
    if (hasTargets)
      yield { work, unit: 'ms', ours, peer: { name: 'bare `writeSync` and sync', cost: bare }, target: { ahead: 1.5 } };
  }
};
