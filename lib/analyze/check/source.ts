// The line of the user's code behind a task or a tensor, where the dump has it.
import { isDeepStrictEqual } from 'node:util';
import type { DumpTensor, SourceLine, TaskBegin } from '../../read/dump.js';
import { isOnnxRun } from '../../read/evidence.js';
import type { Scanned } from './explain.js';

/** In a server, the replays of many other requests may lie between a run's start and its own replay. */
const BLOCKS_TO_RUN = 64;

/** `near` is the sequence number of a tensor that came soon after the task's start. */
export function sourceOfTask(begin: TaskBegin, near: number, { scan, graph }: Scanned): SourceLine | null {
  const { stream, model, step, label } = begin;
  const own = scan.of(stream).sources.get(`task ${begin.id}`) ?? begin.details.source;
  if (own || !begin.replayed) return own ?? null;
  // A node of a graph goes by the call that ran the graph. A step of the program's may have several such calls open.
  const ended = new Set<number>();
  const sources: (SourceLine | null)[] = [];
  for (const event of graph.eventsFrom(stream, near, -1, BLOCKS_TO_RUN)) {
    if (event.kind === 'end') ended.add(event.id);
    // A node that failed has no tensor of its own, so `near` may lie past the end of its run.
    if (event.kind === 'begin' && event.id === begin.id) ended.clear();
    const isOfStep = event.kind === 'begin' && event.step === step && event.model === model && event.label === label;
    if (!isOfStep || event.id > begin.id || ended.has(event.id) || !isOnnxRun(event)) continue;
    sources.push(event.details.source ?? null);
    if (begin.hasOwnCount) break;
  }
  return sources.every((source) => isDeepStrictEqual(source, sources[0])) ? (sources[0] ?? null) : null;
}

export function sourceOf(tensor: DumpTensor, scanned: Scanned): SourceLine | null {
  const operation = scanned.graph.operationOf(tensor);
  if (operation) return sourceOfTask(operation.begin, tensor.sequence, scanned);
  return scanned.scan.of(tensor.stream).sources.get(`tensor ${tensor.sequence}`) ?? null;
}
