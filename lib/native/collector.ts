import { addon } from './addon.js';

declare const brand: unique symbol;
export type Handle = { readonly [brand]: true };

/** native/collector/config.h says what each means. */
interface NativeConfig {
  runFolder: string;
  streamName: string;
  identity: string;
  budgetName: string;
  bufferBytes: number;
  onFull: 'block' | 'drop';
  maxBytes: number;
  keepLastBytes: number;
  stallTimeoutMs: number;
  hangWarningMs: number;
  quiet: boolean;
  watchForNaN: boolean;
  holdsSteps: boolean;
  foldsOwnRun: boolean;
  foldsEarlierRuns: boolean;
}

interface NativeSummary {
  status: number;
  recorded: number;
  dropped: number;
  overwritten: number;
  error: string;
  stalled: boolean;
}

/** Records a tensor, as the array of numbers describes it. Whoever holds it must hold its handle too. */
export type NativeRecorder = (
  data: ArrayBufferView,
  name: string,
  task?: string,
  model?: string,
  label?: string,
) => void;

/** A handle must not be used after `finalize`. A status is an index into `STATUSES`. */
interface NativeCollector {
  open(config: NativeConfig, numbers: Float64Array): Handle;
  recorderOf(handle: Handle): NativeRecorder;
  /** Returns the token that `endTask` needs. */
  beginTask(handle: Handle, name: string, model: string, details: string, label: string): number;
  endTask(handle: Handle, id: number, token: number, error?: string): void;
  remark(handle: Handle, kind: number, count: number, text: string): void;
  copyHeld(handle: Handle, offset: number, out: ArrayBufferView): void;
  release(handle: Handle, offset: number): void;
  countStep(handle: Handle, count: number): void;
  setWaiting(handle: Handle, tensors: number): void;
  nanMatters(handle: Handle): boolean;
  isNaNUnread(handle: Handle, sequence: number): boolean;
  holdWeakly(handle: Handle, target: object): number;
  takeBack(handle: Handle, key: number): object | undefined;

  requestFlush(handle: Handle): number;
  isFlushed(handle: Handle, request: number): boolean;
  requestFinalize(handle: Handle, status: number, reason: string, unsynced: boolean): void;
  requestDiscard(handle: Handle): void;
  canFinalizeAtOnce(handle: Handle): boolean;
  finalize(handle: Handle): NativeSummary;

  /** What this thread's collectors will be finalized as, when the thread ends or by `finalizeAll`. */
  expectEnding(status: number, reason: string, ofAllThreads: boolean): void;
  finalizeAll(): void;
  /** Folds the arenas of a run's dead streams on another thread, which the process waits for when it exits. */
  beginFold(runFolder: string, stallTimeoutMs: number): void;
  exitProcess(status: number, reason: string, code: number): never;
}

export const nativeCollector = (): NativeCollector => addon<NativeCollector>();
