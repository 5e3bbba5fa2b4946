// The part of teardown that needs JavaScript: partial outputs, and the exit code. The addon finalizes what is left on
// the exits that run none, such as worker.terminate().
import { messageOf } from '../errors.js';
import { nativeCollector } from '../native/collector.js';
import { STATUSES } from '../native/format.js';

interface Open {
  recordPartialOutputs(): void;
}

const open = new Set<WeakRef<Open>>();
let isListening = false;
let uncaught: string | undefined;

function onUncaught(error: unknown): void {
  const isFatal = process.listenerCount('uncaughtException') === 0;
  uncaught = isFatal ? messageOf(error) : undefined;
}

function onExit(code: number): void {
  for (const reference of open) reference.deref()?.recordPartialOutputs();
  const exitCode = Number(process.exitCode ?? code);
  const reason = uncaught === undefined ? `exit code ${exitCode}` : `uncaught error: ${uncaught}`.slice(0, 250);
  const native = nativeCollector();
  if (exitCode === 0 && uncaught === undefined) native.expectEnding(STATUSES.indexOf('complete'), '');
  else native.expectEnding(STATUSES.indexOf('aborted'), reason);
  // A later listener may still record. Then the addon finalizes after it, as the thread or the process ends.
  if (process.listeners('exit').at(-1) === onExit) native.finalizeAll();
}

/** Holds the recording weakly. Returns the way to take it off the list. */
export function finalizeAtExit(recording: Open): () => void {
  if (!isListening) process.on('exit', onExit).on('uncaughtExceptionMonitor', onUncaught);
  isListening = true;
  for (const reference of open) if (!reference.deref()) open.delete(reference);
  const reference = new WeakRef(recording);
  open.add(reference);
  return () => open.delete(reference);
}
