import * as timers from 'node:timers';

/** A load that takes longer, or never ends, is left to itself, so that the program can still end. */
const LONGEST_MS = 10_000;

// Taken now, before a test can fake them.
const { setTimeout, clearTimeout } = timers;

/**
 * Keeps the event loop turning while WebAssembly is compiled. With nothing else to wait for, Node blocks until V8's
 * threads are done, and hangs for good if one of them is waiting for a garbage collection (nodejs/node#54918). Our
 * copy of a model is large enough to call for one.
 */
export function keepLoopTurning(until: Promise<unknown>): void {
  const timer = setTimeout(() => {}, LONGEST_MS);
  const stop = () => clearTimeout(timer);
  until.then(stop, stop);
}
