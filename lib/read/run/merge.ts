import { lastAtMost } from '../../sorted.js';
import type { Batch, DumpEvent, Entry } from '../dump.js';

function* entriesOf(batches: Iterable<Batch>): Generator<Entry> {
  for (const batch of batches) yield* batch.entries();
}

/** The events of some streams, interleaved by time. Each stream keeps its own order, whatever its clock did. */
export function* mergeByTime(streams: readonly Iterable<Batch>[]): Generator<DumpEvent, void> {
  // Latest first, so that the next one is popped.
  const waiting: { rest: Generator<Entry>; entry: Entry }[] = [];
  const advance = (rest: Generator<Entry>): void => {
    const { done, value: entry } = rest.next();
    if (done) return;
    waiting.splice(lastAtMost(waiting.length, (at) => -waiting[at].entry.time, -entry.time) + 1, 0, { rest, entry });
  };

  for (const batches of streams) advance(entriesOf(batches));
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    yield next.entry.event;
    if (waiting.length > 0) advance(next.rest);
    else for (const { event } of next.rest) yield event;
  }
}
