import { globMatcher } from '../glob.js';
import type { DumpEvent, DumpTensor, TensorFilter } from './dump.js';

/** The tensors among the events that pass the filter. */
export function* filterTensors(events: Iterable<DumpEvent>, filter: TensorFilter = {}): IterableIterator<DumpTensor> {
  const { step, role, model, rank } = filter;
  const name = filter.name === undefined ? undefined : globMatcher(filter.name);
  const task = filter.task === undefined ? undefined : globMatcher(filter.task);
  for (const event of events) {
    if (event.kind !== 'tensor') continue;
    if (step !== undefined && event.step !== step) continue;
    if (role !== undefined && event.role !== role) continue;
    if (rank !== undefined && event.rank !== rank) continue;
    if (model !== undefined && event.model !== model) continue;
    if (name && !name(event.name)) continue;
    if (task && (event.task === null || !task(event.task))) continue;
    yield event;
  }
}
