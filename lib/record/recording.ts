import { checkKeys } from '../errors.js';
import { RESULT } from '../layout.js';
import type { View } from '../tensor/view.js';
import type { CallSite } from './call-site.js';
import { Producers } from './edges.js';
import { type Listing, listForExit, unlist } from './exit.js';
import { ExitOnNaN } from './exit-on-nan.js';
import { checkName, FILTERED, NameFilter } from './names.js';
import { type CollectorOptions, DEFAULTS } from './options.js';
import type { Placement } from './placement.js';
import type { RecordOptions } from './recorder.js';
import { STOPS, type Stop, stopProgram } from './stop.js';
import { type Ending, type Site, Stream } from './stream.js';
import type { OpenTask } from './task.js';
import { Watcher } from './watch/watcher.js';

/** Tasks that never end must not pile up. Past this many with output buffers, the oldest lets go of its own. */
const MOST_AWAITED_TASKS = 1024;
const MOST_REMARKS = 1024;

const RECORD_OPTIONS: readonly (keyof RecordOptions)[] = ['mark'];

/** What the steps and tasks of one collector share. */
export class Recording {
  isOpen = true;
  readonly stream: Stream;
  readonly exitOnNaN: ExitOnNaN;
  /** Only at level `watch`. */
  readonly watcher: Watcher | undefined;
  readonly producers = new Producers();
  readonly #placement: Placement;
  readonly #names: NameFilter;
  readonly #awaited = new Set<OpenTask>();
  readonly #remarks = new Set<string>();
  readonly #listing: Listing;
  #openTasks = 0;
  #lastTaskId = 0;
  #hasFiltered = false;

  constructor(options: CollectorOptions, placement: Placement) {
    const { level, maxBytes = 0, keepLastBytes = 0, exitOnNan = false, ...rest } = { ...DEFAULTS, ...options };
    this.#placement = placement;
    this.#names = new NameFilter(options);
    this.stream = new Stream({
      ...placement,
      identity: JSON.stringify({ ...placement.identity, level }),
      bufferBytes: rest.bufferBytes,
      onFull: rest.onFull,
      stallTimeoutMs: Math.ceil(rest.stallTimeoutMs),
      hangWarningMs: Math.ceil(rest.hangWarningMs),
      maxBytes,
      keepLastBytes,
      watchForNaN: exitOnNan,
      holdsSteps: level === 'watch',
    });
    if (level === 'watch') this.watcher = new Watcher(this, placement.runFolder, options.when, rest.bufferBytes);
    this.exitOnNaN = new ExitOnNaN(this.stream, (where) => this.stop(STOPS.nan, `${STOPS.nan.reason}, in ${where}`));
    this.#listing = listForExit(this);
  }

  /** Checks a tensor's name, and gives its flags or `FILTERED`. */
  flagsOf(name: string, marked: boolean | undefined): number {
    checkName(name, 'name of a tensor');
    const flags = this.#names.flagsOf(name, marked);
    if (flags === FILTERED && !this.#hasFiltered) {
      this.#hasFiltered = true;
      this.stream.remark('filter', this.#names.description);
    }
    return flags;
  }

  flagsOfRecord(name: string, options: RecordOptions | undefined): number {
    if (options) checkKeys('ARGUMENT', 'option of record', options, RECORD_OPTIONS);
    return this.flagsOf(name, options?.mark);
  }

  /** Stores the line of the user's code that made a task, or a tensor outside any task. */
  locate(subject: { task: number } | { tensor: number }, site: CallSite): void {
    const source = site.source();
    if (source) this.stream.remarkInJson('source', JSON.stringify({ ...subject, ...source }));
  }

  /** Gives the tensor's sequence number, or undefined if it was dropped. */
  store(name: string, view: View, step: Site, site: Site, role: number, flags: number): number | undefined {
    const result = this.stream.record(name, view, site, role, flags);
    const sequence = result & RESULT.taken ? this.stream.recorded - 1 : undefined;
    if (result & RESULT.sawNaN) this.exitOnNaN.add(name, sequence, step);
    return sequence;
  }

  remarkOnce(kind: 'filter' | 'note', text: string): void {
    if (this.#remarks.has(text) || this.#remarks.size >= MOST_REMARKS) return;
    this.#remarks.add(text);
    this.stream.remark(kind, text);
  }

  newTaskId(): number {
    return ++this.#lastTaskId;
  }

  /** A task that waits for ever on a promise could be garbage-collected. While one is open, this recording is held. */
  countOpenTasks(change: 1 | -1): void {
    this.#openTasks += change;
    this.#listing.held = this.#openTasks > 0 ? this : undefined;
  }

  awaitOutputs(task: OpenTask): void {
    if (this.#awaited.add(task).size <= MOST_AWAITED_TASKS) return;
    const [oldest] = this.#awaited;
    oldest.releaseOutputs();
    this.remarkOnce('note', `over ${MOST_AWAITED_TASKS} tasks were open, so the oldest have no partial outputs`);
  }

  forgetOutputs(task: OpenTask): void {
    this.#awaited.delete(task);
  }

  /** Records what only JavaScript can, before the dump is finalized. `error` says why the program did not end well. */
  beforeEnd(error: string | undefined): void {
    for (const step of this.watcher?.backlogged ?? []) step.settle({ error });
    for (const task of this.#awaited) task.recordPartialOutputs();
  }

  /** Finalizes, and ends the program. */
  stop(stop: Stop, reason: string): void {
    this.close({ status: stop.status, reason });
    this.stream.join();
    stopProgram(stop, reason, this.#placement);
  }

  /** Begins to finalize. Only the first ending counts. */
  close(ending: Ending): void {
    if (!this.isOpen) return;
    this.beforeEnd(ending.status === 'complete' ? undefined : (ending.reason ?? ending.status));
    this.isOpen = false;
    this.stream.requestFinalize(ending);
    unlist(this.#listing);
  }
}
