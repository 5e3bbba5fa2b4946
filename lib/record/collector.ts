import { messageOf, unexpected } from '../errors.js';
import { LocalRecording } from './local-recording.js';
import { type CollectorOptions, checkedOptions } from './options.js';
import { place, type Supervision } from './placement.js';
import type { Ending } from './sink.js';
import { Steps } from './steps.js';
import type { Summary } from './stream.js';

const COMPLETE: Ending = { status: 'complete' };
const ENDINGS: readonly unknown[] = ['complete', 'aborted', 'killed'];

function checkedEnding(ending: Ending): Ending {
  if (ENDINGS.includes(ending?.status) && ['string', 'undefined'].includes(typeof ending.reason)) return ending;
  throw unexpected('ARGUMENT', 'ending', "{ status: 'complete' or 'aborted', reason?: string }", ending);
}

/** Records tensors into a dump. Whatever `record` has taken survives any death of the process. */
export class TensorDumpCollector extends Steps implements Disposable, AsyncDisposable {
  /** The run's folder. At level `off` it is never made. */
  readonly path: string;
  readonly #signal: AbortSignal | undefined;
  /** Undefined at level `off`. */
  readonly #recording: LocalRecording | undefined;
  #unrecorded: Summary | undefined;
  /** The ending of a `finalize` that is waiting for read-backs. */
  #ending: Ending | undefined;

  constructor(options?: CollectorOptions);
  /** @internal */
  constructor(options: CollectorOptions, supervision: Supervision);
  constructor(given: CollectorOptions = {}, supervision: Supervision = {}) {
    const options = checkedOptions(given);
    const placement = place(options, supervision);
    const recording = options.level === 'off' ? undefined : new LocalRecording(options, placement);
    super(options, recording);
    this.path = placement.runFolder;
    this.#recording = recording;
    this.#signal = options.signal;
    if (this.#signal?.aborted) this.#onAbort();
    else this.#signal?.addEventListener('abort', this.#onAbort);
  }

  /** Syncs all that was recorded to the device, so that it survives a loss of power too. */
  async flush(): Promise<void> {
    await this.#recording?.flush();
  }

  /** Writes what is left and joins the threads. The first call's ending counts, and every call gets one summary. */
  async finalize(ending: Ending = COMPLETE): Promise<Summary> {
    if (this.#recording?.queue.isBusy) {
      this.#ending ??= checkedEnding(ending);
      await this.#recording.queue.drained();
    }
    this.#close(ending);
    await this.#recording?.stream.drained();
    return this.finalizeSync();
  }

  finalizeSync(ending: Ending = COMPLETE): Summary {
    this.#close(ending);
    return this.#recording ? this.#recording.stream.join() : (this.#unrecorded as Summary);
  }

  /** @internal Has the run removed, without waiting for it. The threads are still to be joined by `finalizeSync`. */
  discard(): void {
    this.#close({ status: 'complete', discarded: true });
  }

  [Symbol.dispose](): void {
    this.finalizeSync();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.finalize();
  }

  #close(given: Ending): void {
    const ending = this.#ending ?? checkedEnding(given);
    this.#signal?.removeEventListener('abort', this.#onAbort);
    if (ending.status === 'complete' && this.#recording?.exitOnNaN) {
      // A NaN may still be waiting for a guard, or for its values.
      this.#recording.beforeEnd(undefined);
      this.#recording.exitOnNaN.atEnd();
    }
    this.#recording?.close(ending);
    this.#unrecorded ??= { path: this.path, status: ending.status, recorded: 0, dropped: 0, overwritten: 0 };
  }

  readonly #onAbort = (): void => {
    void this.finalize({ status: 'aborted', reason: `cancelled: ${messageOf(this.#signal?.reason)}` });
  };
}
