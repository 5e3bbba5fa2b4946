import { lastAtMost } from '../sorted.js';
import type { Batch, BatchInfo, DumpEvent, Reader, StreamInfo, TimedEvent } from './dump.js';

/** A reader over the batches of each stream. `totalBytes` is that of a file's values. */
export function readerOf(streams: readonly Iterable<Batch>[], totalBytes?: number): Reader {
  const indexes = new Map<StreamInfo | null, BatchInfo[]>();
  let done = 0;
  function* read(): Generator<Batch> {
    for (const batches of streams) {
      for (const batch of batches) {
        const { stream, count, firstSequence, reload } = batch;
        if (!indexes.has(stream)) indexes.set(stream, []);
        indexes.get(stream)?.push({ count, firstSequence, reload });
        done += batch.valueBytes ?? count;
        yield batch;
      }
    }
  }
  const pass = read();
  function index(stream: StreamInfo | null): BatchInfo[] {
    for (const _batch of pass);
    return indexes.get(stream) ?? [];
  }
  return {
    batches: () => pass,
    progress: () => [done, totalBytes],
    index,
    seek: (stream, position) => index(stream)[position].reload(),
  };
}

/**
 * The events of the streams, interleaved by time. Each stream keeps its own order, whatever its clock did. `select` gives
 * those of a batch that are wanted.
 */
export function* eventsOf(
  streams: readonly Iterable<Batch>[],
  select = (batch: Batch): TimedEvent[] => batch.entries(),
): Generator<DumpEvent, void> {
  function* entriesOf(batches: Iterable<Batch>): Generator<TimedEvent> {
    for (const batch of batches) yield* select(batch);
  }
  // Latest first, so that the next one is popped.
  const waiting: { rest: Generator<TimedEvent>; entry: TimedEvent }[] = [];
  const advance = (rest: Generator<TimedEvent>): void => {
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
