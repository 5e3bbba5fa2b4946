import { TensorDumpCollector } from '../../dist/index.js';
import { scratch } from '../support/scratch.js';

/** The folder of a run that `work` records. */
export function recorded(work: (dump: TensorDumpCollector) => void, options = {}): string {
  const dump = new TensorDumpCollector({ dir: scratch(), bufferBytes: 2 ** 22, ...options });
  work(dump);
  return dump.finalizeSync().path;
}
