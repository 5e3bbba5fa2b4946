// The part of teardown that needs JavaScript: partial outputs, and the exit code. The addon finalizes what is left on
// the exits that run none, such as worker.terminate().

import { isMainThread } from 'node:worker_threads';
import { messageOf } from '../errors.js';
import { STATUSES } from '../layout.js';
import { nativeCollector } from '../native/collector.js';
import type { Recording } from './recording.js';
import { LONGEST_REASON } from './sink.js';

/** A place on the list of what is finalized at exit. It holds its recording weakly, unless `held` is set. */
export interface ExitEntry {
  readonly weak: WeakRef<Recording>;
  held?: Recording;
}

/** Collectors that were dropped with a task open must not pile up. */
const MOST_HELD = 16;

const listings = new Set<ExitEntry>();
let isListening = false;
let uncaught: string | undefined;

function onUncaught(error: unknown): void {
  const isHandled = process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback?.();
  uncaught = isHandled ? undefined : messageOf(error);
}

/** Undefined if the thread is ending well. */
function errorOf(code: number): string | undefined {
  const exitCode = Number(process.exitCode ?? code);
  if (uncaught !== undefined) return `uncaught error: ${uncaught}`.slice(0, LONGEST_REASON);
  return exitCode === 0 ? undefined : `exit code ${exitCode}`;
}

/** Tells the addon how this thread is ending. The main thread's ending is also that of the workers it leaves running. */
export function announceExit(code: number): void {
  const error = errorOf(code);
  nativeCollector().expectEnding(STATUSES.indexOf(error ? 'aborted' : 'complete'), error ?? '', isMainThread);
}

function onExit(code: number): void {
  for (const { weak } of listings) weak.deref()?.beforeEnd(errorOf(code));
  if (code === 0) for (const { weak } of listings) weak.deref()?.exitOnNaN?.atEnd();
  announceExit(code);
  // A later listener may still record. Then the addon finalizes after it, as the thread or the process ends.
  if (process.listeners('exit').at(-1) === onExit) nativeCollector().finalizeAll();
}

/** The program will submit no more work to a GPU, so what it has left unsubmitted can be read back. */
function onBeforeExit(): void {
  for (const { weak } of listings) weak.deref()?.queue.hurry();
}

// Two copies of this package would otherwise move behind each other for ever.
const IS_OURS = Symbol.for('tensordump.exit');
Object.defineProperty(onExit, IS_OURS, { value: true });

function onNewListener(event: string, listener: object): void {
  if (event === 'unhandledRejection') process.off(event, onRejectionInBun);
  if (event !== 'exit' || IS_OURS in listener) return;
  // The program's own listeners may record or set the exit code, so this one moves behind them.
  void Promise.resolve().then(() => process.off('exit', onExit).on('exit', onExit));
}

/**
 * Bun ends the process with code 1 at an unhandled rejection, but tells no monitor of it, and gives `exit` listeners the
 * code 0. So this listens until the program does, and rejects again with nobody listening.
 */
function onRejectionInBun(reason: unknown): void {
  uncaught = messageOf(reason);
  process.off('unhandledRejection', onRejectionInBun);
  void Promise.reject(reason);
}

function listen(): void {
  isListening = true;
  // With that flag, Bun follows Node.
  const isFlagged = process.execArgv.some((flag) => flag.startsWith('--unhandled-rejections'));
  if (process.versions.bun && !isFlagged && process.listenerCount('unhandledRejection') === 0)
    process.on('unhandledRejection', onRejectionInBun);
  process.on('exit', onExit).on('beforeExit', onBeforeExit);
  process.on('uncaughtExceptionMonitor', onUncaught).on('newListener', onNewListener);
}

export function listForExit(recording: Recording): ExitEntry {
  if (!isListening) listen();
  for (const listing of listings) if (!listing.weak.deref()) listings.delete(listing);
  for (const oldest of [...listings].filter(({ held }) => held).slice(0, -MOST_HELD)) oldest.held = undefined;
  const listing = { weak: new WeakRef(recording) };
  listings.add(listing);
  return listing;
}

export function unlist(listing: ExitEntry): void {
  listings.delete(listing);
}
