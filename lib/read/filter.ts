import { globMatcher } from '../names.js';
import type { DumpEvent, DumpTensor, StreamInfo, TensorFilter } from './dump.js';

export const FILTER_KEYS: readonly (keyof TensorFilter)[] = [
  'name',
  'step',
  'task',
  'role',
  'model',
  'label',
  'rank',
  'pid',
  'thread',
];

/** Whether any tensor of the stream may pass the filter. */
export function streamPasses(stream: StreamInfo, { rank, pid, thread }: TensorFilter): boolean {
  return (
    (rank ?? stream.rank) === stream.rank &&
    (pid ?? stream.pid) === stream.pid &&
    (thread ?? stream.thread) === stream.thread
  );
}

/** A test for the tensors that pass the filter. */
export function tensorTest(filter: TensorFilter): (tensor: DumpTensor) => boolean {
  const { step, role, model, label, rank, pid, thread } = filter;
  const name = filter.name === undefined ? undefined : globMatcher(filter.name);
  const task = filter.task === undefined ? undefined : globMatcher(filter.task);
  return (tensor) =>
    (step === undefined || tensor.step === step) &&
    (role === undefined || tensor.role === role) &&
    (rank === undefined || tensor.rank === rank) &&
    (pid === undefined || tensor.stream?.pid === pid) &&
    (thread === undefined || tensor.stream?.thread === thread) &&
    (model === undefined || tensor.model === model) &&
    (label === undefined || tensor.label === label) &&
    (!name || name(tensor.name)) &&
    (!task || (tensor.task !== null && task(tensor.task)));
}

/** The tensors among the events that pass the filter. */
export function* filterTensors(events: Iterable<DumpEvent>, filter: TensorFilter = {}): IterableIterator<DumpTensor> {
  const passes = tensorTest(filter);
  for (const event of events) if (event.kind === 'tensor' && passes(event)) yield event;
}
