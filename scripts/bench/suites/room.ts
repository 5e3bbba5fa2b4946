// What a new collector costs while its arena grows, and what a small one takes.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { TensorDumpCollector } from '../../../dist/index.js';
import { execute, median, noise, type Row, type Suite, settleDisk, timed } from '../measure.js';
import { ScriptDump } from '../peers.js';

const KiB = 2 ** 10;
const MiB = 2 ** 20;
const ROUNDS = 15;

function burst(folder: string, work: string, bytes: number, count: number): Row {
  const data = noise(bytes / 4);
  const timedBurst = (take: () => unknown): number =>
    timed(() => {
      for (let i = 0; i < count; i++) take();
    });
  const rounds = Array.from({ length: ROUNDS }, () => {
    settleDisk();
    const dump = new TensorDumpCollector({ dir: folder });
    const ours = timedBurst(() => dump.record('t', data));
    rmSync(dump.finalizeSync().path, { recursive: true });
    settleDisk();
    const script = new ScriptDump(folder);
    const peer = timedBurst(() => script.writeValues(data));
    script.remove();
    return { ours, peer };
  });
  return {
    work: `a burst of ${work} into a new collector`,
    unit: 'ms',
    ours: median(rounds.map(({ ours }) => ours)),
    peer: { name: 'bare `writeSync`', cost: median(rounds.map(({ peer }) => peer)) },
    target: { ahead: 1 },
  };
}

export const suite: Suite = function* (folder) {
  yield burst(folder, '20,000 × 256 B', 256, 20_000);
  yield burst(folder, '64 × 16 KiB', 16 * KiB, 64);
  yield burst(folder, '1,000 × 16 KiB', 16 * KiB, 1000);
  yield burst(folder, '128 × 256 KiB', 256 * KiB, 128);
  yield burst(folder, '48 × 1 MiB', MiB, 48);
  yield burst(folder, 'one tensor of 24 MiB', 24 * MiB, 1);

  const program = join(__dirname, '..', 'programs', 'requests.cjs');
  const taken: Record<string, number> = JSON.parse(execute(process.execPath, [program, join(folder, 'requests')]));
  for (const [what, bytes] of Object.entries(taken)) {
    yield { work: `${what} for each of 24 open dumps of 64 B`, unit: 'MiB', ours: bytes / MiB, target: { under: 2 } };
  }
};
