import { type ExitEntry, listForExit, unlist } from './exit.js';
import { ExitOnNaN } from './exit-on-nan.js';
import type { CollectorOptions } from './options.js';
import type { Placement } from './placement.js';
import { Recording } from './recording.js';
import type { Ending, Site } from './sink.js';
import { STOPS, type Stop, stopProgram } from './stop.js';
import { Stream } from './stream.js';
import { setImmediate } from './timers.js';

/** A recording in Node. It has a native collector, is finalized at exit, and can end the program. */
export class LocalRecording extends Recording<Stream> {
  readonly #placement: Placement;
  readonly #listing: ExitEntry;
  #openTasks = 0;

  constructor(options: CollectorOptions, placement: Placement) {
    super(options, new Stream(options, placement), placement.isOfTest ? undefined : placement.runFolder);
    this.#placement = placement;
    const stop = (where: string): void => this.#stop(STOPS.nan, `${STOPS.nan.reason}, in ${where}`);
    const afterTurn = (step: Site, work: () => void) => void setImmediate(() => this.queue.inTurn(step, work));
    if (options.exitOnNan) this.exitOnNaN = new ExitOnNaN(this.stream, stop, afterTurn);
    this.#listing = listForExit(this);
  }

  /** A task that waits for ever on a promise could be garbage-collected. While one is open, this recording is held. */
  override countOpenTasks(change: 1 | -1): void {
    this.#openTasks += change;
    this.#listing.held = this.#openTasks > 0 ? this : undefined;
  }

  stopAfterStep(reason: string): void {
    this.#stop(STOPS.step, reason);
  }

  override close(ending: Ending): void {
    super.close(ending);
    unlist(this.#listing);
  }

  /** Finalizes, and ends the program. */
  #stop(stop: Stop, reason: string): void {
    this.close({ status: stop.status, reason });
    this.stream.join();
    stopProgram(stop, reason, this.#placement);
  }
}
