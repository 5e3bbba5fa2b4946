// The line of the user's code behind a task or a tensor, where the dump has it.
import { ONNX_RUN } from '../../native/nan-use.js';
import type { DumpTensor, SourceLine, TaskBegin } from '../../read/dump.js';
import type { Scanned } from './explain.js';

/** In a server, the replays of many other requests may lie between a run's start and its own replay. */
const BLOCKS_TO_RUN = 64;

/** `near` is the sequence number of a tensor that came soon after the task's start. */
export function sourceOfTask(begin: TaskBegin, near: number, { scan, graph }: Scanned): SourceLine | null {
  const { stream, model, step, label } = begin;
  const own = scan.of(stream).sources.get(`task ${begin.id}`) ?? begin.details.source;
  if (own || !begin.replayed) return own ?? null;
  // A node of a graph goes by the call that ran the graph.
  for (const event of graph.eventsFrom(stream, near, -1, BLOCKS_TO_RUN)) {
    const isOfStep = event.kind === 'begin' && event.step === step && event.model === model && event.label === label;
    if (isOfStep && event.id < begin.id && event.details.op === ONNX_RUN) return event.details.source ?? null;
  }
  return null;
}

export function sourceOf(tensor: DumpTensor, scanned: Scanned): SourceLine | null {
  const operation = scanned.graph.operationOf(tensor);
  if (operation) return sourceOfTask(operation.begin, tensor.sequence, scanned);
  return scanned.scan.of(tensor.stream).sources.get(`tensor ${tensor.sequence}`) ?? null;
}
