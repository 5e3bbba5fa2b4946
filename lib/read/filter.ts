import { globMatcher } from '../names.js';
import type { Batch, DumpEvent, DumpTensor, StreamInfo, TensorFilter, TimedEvent } from './dump.js';

/** A run with more names than this does not repeat them, so remembering them would only take memory. */
const MOST_SERIES = 2 ** 16;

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

/**
 * Picks from a batch the tensors that its columns do not rule out, so that no object is made of the others. All tensors
 * of a series have one name, task and model, and the first answers for them. Undefined if the filter asks for none of that.
 */
export function rowSelector({ name, task, model, step }: TensorFilter): ((batch: Batch) => TimedEvent[]) | undefined {
  if ((name ?? task ?? model ?? step) === undefined) return undefined;
  const passes = tensorTest({ name, task, model });
  const answers = new Map<number, boolean>();
  return (batch) => {
    const { steps, series } = batch.columns;
    const entries: TimedEvent[] = [];
    for (let row = 0; row < batch.count; row++) {
      if (step !== undefined && steps[row] !== step) continue;
      const known = answers.get(series[row]);
      if (known === false) continue;
      const event = batch.tensor(row);
      const isWanted = known ?? passes(event);
      if (known === undefined && answers.size < MOST_SERIES) answers.set(series[row], isWanted);
      if (isWanted) entries.push({ event, row, time: event.time });
    }
    return entries;
  };
}

/** The tensors among the events that pass the filter. */
export function* filterTensors(events: Iterable<DumpEvent>, filter: TensorFilter = {}): IterableIterator<DumpTensor> {
  const passes = tensorTest(filter);
  for (const event of events) if (event.kind === 'tensor' && passes(event)) yield event;
}
