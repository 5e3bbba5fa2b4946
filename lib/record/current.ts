import { AsyncLocalStorage } from 'node:async_hooks';
import { messageOf, unexpected } from '../errors.js';
import { threadState } from '../thread-state.js';
import { TensorDumpCollector } from './collector.js';
import type { CollectorOptions } from './options.js';

/** Gives a collector, and may start it on the first call. */
export type CollectorSource = () => TensorDumpCollector;

interface ThreadState {
  readonly scoped: AsyncLocalStorage<CollectorSource>;
  /** For code outside any scope. */
  fallback?: CollectorSource;
}

const state = threadState<ThreadState>('tensordump.current', () => ({ scoped: new AsyncLocalStorage() }));

let inert: TensorDumpCollector | undefined;

/** A collector that records nothing. */
export function inertCollector(): TensorDumpCollector {
  inert ??= new TensorDumpCollector({ level: 'off' });
  return inert;
}

/** The collector of `withTensorDump`, the running test or `tensordump run`; otherwise one that does nothing. */
export function currentCollector(): TensorDumpCollector {
  return (state.scoped.getStore() ?? state.fallback ?? inertCollector)();
}

/** Sets where `currentCollector` looks outside any scope, and returns where it looked before. */
export function setFallbackSource(source: CollectorSource | undefined): CollectorSource | undefined {
  const before = state.fallback;
  state.fallback = source;
  return before;
}

/** Holds the collectors in use. A body that waits for ever could be garbage-collected, and its dump must stay open. */
const running = new Set<TensorDumpCollector>();

/** Runs `body` with a new collector as the current one, and finalizes it on every way out. */
export async function withTensorDump<Result>(
  options: CollectorOptions,
  body: (dump: TensorDumpCollector) => Result,
): Promise<Awaited<Result>> {
  if (typeof body !== 'function') throw unexpected('ARGUMENT', 'body of withTensorDump', 'a function', body);
  const dump = new TensorDumpCollector(options);
  running.add(dump);
  try {
    return await state.scoped.run(
      () => dump,
      () => body(dump),
    );
  } catch (error) {
    await dump.finalize({ status: 'aborted', reason: messageOf(error) });
    throw error;
  } finally {
    running.delete(dump);
    await dump.finalize();
  }
}
