import { addBackend, type BackendInfo } from '../backend.js';
import { checkKeys } from '../errors.js';
import { RESULT } from '../layout.js';
import type { View } from '../tensor/view.js';
import type { Locatable } from './call-site.js';
import { DEFAULTS } from './defaults.js';
import { Producers } from './edges.js';
import type { ExitOnNaN } from './exit-on-nan.js';
import { checkName, FILTERED, NameFilter } from './names.js';
import type { CollectorOptions } from './options.js';
import { ReadBackQueue } from './read-back.js';
import type { RecordOptions } from './recorder.js';
import type { Ending, Sink, Site } from './sink.js';
import type { OpenTask } from './task.js';
import { Watcher } from './watch/watcher.js';

/** Tasks that never end must not pile up. Past this many with output buffers, the oldest is forgotten. */
const MOST_AWAITED_TASKS = 1024;
const MOST_REMARKS = 1024;

const RECORD_OPTIONS: readonly (keyof RecordOptions)[] = ['mark'];

/** What the steps and tasks of one collector share. */
export abstract class Recording<Target extends Sink = Sink> {
  isOpen = true;
  readonly queue: ReadBackQueue;
  /** Only with the option `exitOnNan`. */
  exitOnNaN: Pick<ExitOnNaN, keyof ExitOnNaN> | undefined;
  /** Only at level `watch`. */
  readonly watcher: Watcher | undefined;
  readonly producers = new Producers();
  readonly #names: NameFilter;
  readonly #awaited = new Set<OpenTask>();
  readonly #remarks = new Set<string>();
  readonly #backends: BackendInfo[] = [];
  #lastTaskId = 0;
  #hasFiltered = false;

  /** `folder` is the run's, for messages. A test's has none, as it goes if the test passes. */
  constructor(
    options: CollectorOptions,
    readonly stream: Target,
    folder: string | undefined,
  ) {
    const { level, when, bufferBytes, stallTimeoutMs } = { ...DEFAULTS, ...options };
    this.#names = new NameFilter(options);
    this.queue = new ReadBackQueue(this, stallTimeoutMs);
    if (level === 'watch') this.watcher = new Watcher(this, folder, when, bufferBytes);
  }

  /** Ends the recording, and the program if it can, as `exitAfterStep` asks. */
  abstract stopAfterStep(reason: string): void;

  /** Told whenever a task begins or ends. */
  countOpenTasks(_change: 1 | -1): void {}

  wants(name: string, marked?: boolean): boolean {
    return this.flagsOf(name, marked) !== FILTERED;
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
  locate(subject: { task: number } | { tensor: number }, site: Locatable): void {
    const source = site.source();
    if (source) this.stream.remarkInJson('source', JSON.stringify({ ...subject, ...source }));
  }

  /** Gives the tensor's sequence number, or undefined if it was dropped. */
  store(name: string, view: View, step: Site, site: Site, role: number, flags: number): number | undefined {
    const result = this.stream.record(name, view, site, role, flags);
    const sequence = result & RESULT.taken ? this.stream.recorded - 1 : undefined;
    if (result & RESULT.sawNaN) this.exitOnNaN?.add(name, sequence, step);
    return sequence;
  }

  remarkOnce(kind: 'skip' | 'filter' | 'note', text: string): void {
    if (this.#remarks.has(text) || this.#remarks.size >= MOST_REMARKS) return;
    this.#remarks.add(text);
    this.stream.remark(kind, text);
  }

  nameBackend(backend: BackendInfo): void {
    if (addBackend(this.#backends, backend)) this.stream.remarkInJson('backend', JSON.stringify(this.#backends.at(-1)));
  }

  newTaskId(): number {
    return ++this.#lastTaskId;
  }

  awaitOutputs(task: OpenTask): void {
    if (this.#awaited.add(task).size <= MOST_AWAITED_TASKS) return;
    const [oldest] = this.#awaited;
    oldest.detachOutputs();
    const loss = 'those of the oldest that never end have no partial outputs';
    this.remarkOnce('note', `over ${MOST_AWAITED_TASKS} tasks were open, so ${loss}`);
  }

  forgetOutputs(task: OpenTask): void {
    this.#awaited.delete(task);
  }

  /** Records what only JavaScript can, before the dump is finalized. `error` says why the program did not end well. */
  beforeEnd(error: string | undefined): void {
    this.queue.abandon();
    this.watcher?.beforeEnd(error);
    for (const task of this.#awaited) task.recordPartialOutputs();
  }

  async flush(): Promise<void> {
    if (this.queue.isBusy) await this.queue.drained();
    await this.stream.flush();
  }

  /** Begins to finalize. Only the first ending counts. */
  close(ending: Ending): void {
    if (!this.isOpen) return;
    this.beforeEnd(ending.status === 'complete' ? undefined : (ending.reason ?? ending.status));
    this.isOpen = false;
    this.stream.requestFinalize(ending);
  }
}
