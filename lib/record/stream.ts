import { END_FLAG, FLAG, KIND, MAX_NDIM, MOST_EDGES, RESULT, SLOT, STATUSES, STEP_COUNT } from '../layout.js';
import { type Handle, type NativeRecorder, nativeCollector } from '../native/collector.js';
import type { Status } from '../native/format.js';
import { donated, type View } from '../tensor/view.js';
import { DEFAULTS } from './defaults.js';
import type { CollectorOptions } from './options.js';
import type { Placement } from './placement.js';
import { type Ending, type JsonRemark, LONGEST_REASON, LONGEST_REMARK, type Sink, type Site } from './sink.js';
import { setTimeout } from './timers.js';

/** How the recording went. Every tensor that passed the filters counts in `recorded` or in `dropped`. */
export interface Summary {
  readonly path: string;
  readonly status: Status;
  readonly recorded: number;
  readonly dropped: number;
  /** The recorded ones that `keepLastBytes` later removed. */
  readonly overwritten: number;
  /** The storage fault, if the status is `failed`. */
  readonly error?: string;
  /** @internal The disk made no progress, so whoever touches it next may wait for ever. */
  readonly stalled?: true;
}

/** Below this many elements, computing the statistics again is quicker than looking them up. */
const LEAST_IDENTIFIED = 1024;

/** Waits by polling, which ties up no thread of Node's pool and needs no call from another thread into JavaScript. */
async function until(isDone: () => boolean): Promise<void> {
  for (let looks = 0; !isDone(); looks++) await new Promise((resolve) => setTimeout(resolve, looks < 100 ? 1 : 5));
}

/** One native collector. */
export class Stream implements Sink {
  recorded = 0;
  recordedBytes = 0;
  readonly #native = nativeCollector();
  readonly #record: NativeRecorder;
  readonly #numbers = new Float64Array(SLOT.extents + Math.max(2 * MAX_NDIM, MOST_EDGES));
  readonly #handle: Handle;
  readonly #path: string;
  readonly #identities = new WeakMap<object, number>();
  #lastIdentity = 0;
  isOpen = true;
  #summary: Summary | undefined;

  constructor(options: CollectorOptions, placement: Placement) {
    const settings = { ...DEFAULTS, maxBytes: 0, keepLastBytes: 0, ...options };
    const config = {
      ...settings,
      ...placement,
      identity: JSON.stringify({ ...placement.identity, level: settings.level }),
      stallTimeoutMs: Math.ceil(settings.stallTimeoutMs),
      hangWarningMs: Math.ceil(settings.hangWarningMs),
      watchForNaN: settings.exitOnNan ?? false,
      holdsSteps: settings.level === 'watch',
    };
    this.#path = placement.runFolder;
    this.#handle = this.#native.open(config, this.#numbers);
    this.#record = this.#native.recorderOf(this.#handle);
  }

  /** The result's `sawNaN`, and the two calls on NaNs below, work only with `exitOnNan`. */
  record(name: string, view: View, site: Site, role: number, flags: number): number {
    if (!this.isOpen) return 0;
    const { shape, strides } = view;
    const numbers = this.#numbers;
    numbers[SLOT.dtype] = view.dtype.code;
    numbers[SLOT.role] = role;
    numbers[SLOT.flags] = strides ? flags | FLAG.strided : flags;
    numbers[SLOT.step] = site.step;
    numbers[SLOT.task] = site.taskId;
    numbers[SLOT.offset] = view.offset;
    numbers[SLOT.ndim] = shape.length;
    numbers[SLOT.identity] = view.identity && view.size >= LEAST_IDENTIFIED ? this.#numberOf(view.identity) : 0;
    for (let axis = 0; axis < shape.length; axis++) numbers[SLOT.extents + axis] = shape[axis];
    if (strides) numbers.set(strides, SLOT.extents + shape.length);

    const { label } = site;
    if (label !== '') this.#record(view.data, name, site.task, site.model, label);
    else if (site.model !== '') this.#record(view.data, name, site.task, site.model);
    else if (site.taskId !== 0) this.#record(view.data, name, site.task);
    else this.#record(view.data, name);
    const result = numbers[SLOT.result];
    if (result === RESULT.bufferGone) throw donated(name);
    if (result & RESULT.taken) {
      this.recorded++;
      this.recordedBytes += view.size * view.dtype.bytes;
    }
    return result;
  }

  /** Whether a NaN has reached a result, or has been swallowed. */
  nanMatters(): boolean {
    return this.isOpen && this.#native.nanMatters(this.#handle);
  }

  isNaNUnread(sequence: number): boolean {
    return this.isOpen && this.#native.isNaNUnread(this.#handle, sequence);
  }

  #numberOf(identity: object): number {
    const known = this.#identities.get(identity);
    if (known !== undefined) return known;
    this.#identities.set(identity, ++this.#lastIdentity);
    return this.#lastIdentity;
  }

  beginTask(site: Site, details: string, traits: number, edges: readonly number[]): number {
    if (!this.isOpen) return 0;
    const numbers = this.#numbers;
    numbers[SLOT.step] = site.step;
    numbers[SLOT.task] = site.taskId;
    numbers[SLOT.flags] = traits;
    numbers[SLOT.ndim] = Math.min(edges.length, MOST_EDGES);
    for (let i = 0; i < numbers[SLOT.ndim]; i++) numbers[SLOT.extents + i] = edges[i];
    return this.#native.beginTask(this.#handle, site.task, site.model, details, site.label);
  }

  endTask(id: number, token: number, error: string | undefined, lacksOutputs: boolean): void {
    if (!this.isOpen) return;
    this.#numbers[SLOT.flags] =
      (error === undefined ? 0 : END_FLAG.failed) | (lacksOutputs ? END_FLAG.lacksOutputs : 0);
    if (error === undefined) this.#native.endTask(this.#handle, id, token);
    else this.#native.endTask(this.#handle, id, token, error.slice(0, LONGEST_REMARK));
  }

  remark(kind: 'skip' | 'filter' | 'note', text: string, count = 0): void {
    if (this.isOpen) this.#native.remark(this.#handle, KIND[kind], count, text.slice(0, LONGEST_REMARK));
  }

  remarkInJson(kind: JsonRemark, json: string): void {
    if (this.isOpen) this.#native.remark(this.#handle, KIND[kind], 0, json);
  }

  get heldAt(): number | undefined {
    return this.isOpen && this.#numbers[SLOT.heldAt] >= 0 ? this.#numbers[SLOT.heldAt] : undefined;
  }

  copyHeld(offset: number, out: ArrayBufferView): void {
    if (this.isOpen) this.#native.copyHeld(this.#handle, offset, out);
  }

  release(offset: number): void {
    if (this.isOpen) this.#native.release(this.#handle, offset);
  }

  countStep(count: keyof typeof STEP_COUNT): void {
    if (this.isOpen) this.#native.countStep(this.#handle, STEP_COUNT[count]);
  }

  setWaiting(tensors: number): void {
    if (this.isOpen) this.#native.setWaiting(this.#handle, tensors);
  }

  holdWeakly(target: object): number {
    return this.isOpen ? this.#native.holdWeakly(this.#handle, target) : 0;
  }

  takeBack(key: number): object | undefined {
    return this.isOpen ? this.#native.takeBack(this.#handle, key) : undefined;
  }

  async flush(): Promise<void> {
    if (this.#summary) return;
    const request = this.#native.requestFlush(this.#handle);
    await until(() => this.#summary !== undefined || this.#native.isFlushed(this.#handle, request));
  }

  requestFinalize(ending: Ending): void {
    const { status, reason = '', unsynced = false } = ending;
    if (this.isOpen && ending.discarded) this.#native.requestDiscard(this.#handle);
    else if (this.isOpen)
      this.#native.requestFinalize(this.#handle, STATUSES.indexOf(status), reason.slice(0, LONGEST_REASON), unsynced);
    this.isOpen = false;
  }

  /** After `requestFinalize`: resolves when `join` will not block. */
  drained(): Promise<void> {
    return until(() => this.#summary !== undefined || this.#native.canFinalizeAtOnce(this.#handle));
  }

  /** After `requestFinalize`. */
  join(): Summary {
    if (!this.#summary) {
      const { status, error, stalled, ...counts } = this.#native.finalize(this.#handle);
      this.#summary = {
        path: this.#path,
        status: STATUSES[status],
        ...counts,
        ...(error && { error }),
        ...(stalled && { stalled }),
      };
    }
    return this.#summary;
  }
}
