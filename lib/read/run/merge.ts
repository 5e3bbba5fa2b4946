/** Events, and when the one that was last given out happened. */
export interface Timed<Event> {
  readonly events: Iterator<Event, void>;
  time(): number;
}

/** Interleaves streams by time. Each keeps its own order, whatever its clock did. */
export function* mergeByTime<Event>(streams: readonly Timed<Event>[]): Generator<Event, void> {
  // Latest first, so that the next one is popped.
  const waiting: { stream: Timed<Event>; event: Event; time: number }[] = [];
  const advance = (stream: Timed<Event>): void => {
    const next = stream.events.next();
    if (next.done) return;
    const time = stream.time();
    let [low, high] = [0, waiting.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (waiting[middle].time >= time) low = middle + 1;
      else high = middle;
    }
    waiting.splice(low, 0, { stream, event: next.value, time });
  };

  for (const stream of streams) advance(stream);
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    yield next.event;
    advance(next.stream);
  }
}
