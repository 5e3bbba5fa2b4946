import { onTestFinished } from 'vitest';
import { openDump, TensorDumpCollector } from '../../lib/index.js';
import { scratch } from './scratch.js';

export const f32 = (...values: number[]) => Float32Array.from(values);

/** Records a run with the real collector, and returns its folder. */
export function recordRun(program: (dump: TensorDumpCollector) => void, options = {}): string {
  const dump = new TensorDumpCollector({ dir: scratch(), bufferBytes: 2 ** 22, ...options });
  try {
    program(dump);
  } finally {
    dump.finalizeSync();
  }
  return dump.path;
}

/** One tensor, as the reader gives it back. */
export function readBack(tensor, options = {}) {
  const dump = openDump(recordRun((collector) => collector.record('t', tensor), options));
  onTestFinished(() => dump.close());
  return [...dump.tensors()][0];
}
