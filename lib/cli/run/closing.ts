import { basename } from 'node:path';
import { foldArena, killedStreams } from '../../read/run/repair.js';
import { readState } from '../../read/run/state.js';
import type { TensorDumpCollector } from '../../record/collector.js';
import type { Ending } from '../../record/stream.js';
import { tell } from '../output.js';

/** Folds in the arenas that killed processes left, stores how the command ended, and reports. */
export async function closeRun(own: TensorDumpCollector, ownFolder: string, ending: Ending): Promise<void> {
  // What follows has no deadline, so it is done only on a disk that has just answered a flush, which has one.
  await own.flush();
  if (readState(ownFolder).status === 'running') {
    for (const folder of killedStreams(own.path, basename(ownFolder))) foldArena(folder);
  }
  const { status, path } = await own.finalize(ending);
  if (status !== 'failed') tell(`the dump is in ${path}`);
}
