// One page's stream. It makes the page's calls on a collector, once it has checked that they fit the calls before.

import type { RecordCall } from '../browser/protocol.js';
import { FLAG, RESULT, ROLES, TASK_TRAIT } from '../layout.js';
import { decodeEdge, edgeTo } from '../native/format.js';
import type { Ending } from '../record/sink.js';
import type { Stream } from '../record/stream.js';
import { lastAtMost } from '../sorted.js';
import { viewOf } from '../tensor/view.js';
import { malformed } from './decode.js';
import { NaNWatch } from './nan-watch.js';

/** The most open tasks, held frames and separate runs of dropped tensors that a page may have, each. */
const MOST_REMEMBERED = 2 ** 16;

type CallOf<Op> = Extract<RecordCall, { op: Op }>;

export class Page {
  /** Whether the page may have recorded more than has come. */
  isBusy = false;
  /** The open tasks, by their ids. The page does not know of the outputs that the collector has dropped. */
  readonly #tasks = new Map<number, { readonly token: number; readonly isReplayed: boolean; hasLostOutput: boolean }>();
  /** The collector's keys of the held frames, by the page's. */
  readonly #held = new Map<number, number | undefined>();
  /** The page numbers every tensor that it sends. These are the runs that the collector dropped, with its total so far. */
  readonly #drops: { first: number; end: number; total: number }[] = [];
  readonly #nans: NaNWatch;
  #sent = 0;
  #waitingTensors = 0;

  /** `onNaN` is called for a NaN that no guard discards, if the stream has the option `exitOnNan`. */
  constructor(
    readonly stream: Stream,
    onNaN = (): void => {},
  ) {
    this.#nans = new NaNWatch(stream, onNaN);
  }

  get hasOpenTasks(): boolean {
    return this.#tasks.size > 0;
  }

  apply(call: RecordCall | { op: 'busy' | 'idle' }, values?: Uint8Array): void {
    const { stream } = this;
    if (call.op === 'tensor') this.#record(call, values as Uint8Array);
    else if (call.op === 'begin') this.#begin(call);
    else if (call.op === 'end') this.#end(call);
    else if (call.op === 'remark') stream.remark(call.kind, call.text, call.kind === 'skip' ? call.count : 0);
    else if (call.op === 'json') this.#remarkInJson(call);
    else if (call.op === 'count') stream.countStep(call.count);
    else if (call.op === 'release') this.#release(call.held);
    else if (call.op === 'stepEnd') this.#nans.endStep(call);
    else if (call.op === 'waiting') {
      this.#waitingTensors = call.tensors;
      stream.setWaiting(call.tensors);
    } else {
      this.isBusy = call.op === 'busy';
      // A guard's values may still be on their way from a GPU.
      if (!this.isBusy && this.#waitingTensors === 0) this.#nans.afterEagerStep();
    }
  }

  async finalize(ending: Ending): Promise<void> {
    if (ending.status === 'complete') this.#nans.atEnd();
    this.stream.requestFinalize(ending);
    await this.stream.drained();
    this.stream.join();
  }

  #record(call: CallOf<'tensor'>, data: Uint8Array): void {
    const { name, dtype, shape, role, flags, held } = call;
    const view = viewOf({ data, dtype, shape }, name);
    if (held !== undefined) {
      this.#hold(held, () => this.stream.record(name, view, call, role, flags | FLAG.held));
      return;
    }
    const result = this.stream.record(name, view, call, role, flags);
    if (result & RESULT.sawNaN)
      this.#nans.add(name, result & RESULT.taken ? this.stream.recorded - 1 : undefined, call);
    this.#nans.afterCall(call.model !== '');
    const number = this.#sent++;
    if (result & RESULT.taken) return;
    const task = this.#tasks.get(call.taskId);
    if (task && ROLES[role] === 'output') task.hasLostOutput = true;
    const last = this.#drops.at(-1);
    // With no room for another run, the last is stretched. The tensors that it takes in only lose their edges.
    if (last && (last.end === number || this.#drops.length === MOST_REMEMBERED))
      Object.assign(last, { end: number + 1, total: last.total + 1 });
    else this.#drops.push({ first: number, end: number + 1, total: (last?.total ?? 0) + 1 });
  }

  /** The sequence number in the stream of the page's nth tensor, or -1 if it has none. */
  #sequenceOf(number: number): number {
    const drop = this.#drops[lastAtMost(this.#drops.length, (at) => this.#drops[at].first, number)];
    if (number >= this.#sent) throw malformed('it refers to a tensor that it has not sent');
    return !drop ? number : number < drop.end ? -1 : number - drop.total;
  }

  #begin(call: CallOf<'begin'>): void {
    const { taskId, details, traits, held } = call;
    if (taskId === 0 || this.#tasks.has(taskId)) throw malformed(`the id ${taskId} is not free for a task`);
    if (this.#tasks.size === MOST_REMEMBERED) throw malformed(`over ${MOST_REMEMBERED} tasks are open`);
    const edges = call.edges.map((edge) => {
      const { kind, source } = decodeEdge(edge);
      return edgeTo(kind, source === null ? undefined : this.#sequenceOf(source));
    });
    const isReplayed = (traits & TASK_TRAIT.replayed) !== 0;
    const begin = (flags: number) =>
      this.#tasks.set(taskId, {
        token: this.stream.beginTask(call, details, flags, edges),
        isReplayed,
        hasLostOutput: false,
      });
    if (held === undefined) begin(traits);
    else this.#hold(held, () => begin(traits | FLAG.held));
  }

  #end({ taskId, error, lacksOutputs }: CallOf<'end'>): void {
    const task = this.#tasks.get(taskId);
    if (!task) throw malformed(`task ${taskId} is not open`);
    this.#tasks.delete(taskId);
    this.stream.endTask(taskId, task.token, error, lacksOutputs || task.hasLostOutput);
    this.#nans.afterCall(task.isReplayed);
  }

  #remarkInJson({ kind, json }: CallOf<'json'>): void {
    const { tensor, ...rest } = JSON.parse(json);
    const sequence = tensor === undefined ? undefined : this.#sequenceOf(tensor);
    if (sequence !== -1)
      this.stream.remarkInJson(kind, tensor === undefined ? json : JSON.stringify({ ...rest, tensor: sequence }));
  }

  #hold(key: number, hold: () => unknown): void {
    if (this.#held.has(key)) throw malformed(`the key ${key} is not free for a held frame`);
    if (this.#held.size === MOST_REMEMBERED) throw malformed(`over ${MOST_REMEMBERED} frames are held`);
    hold();
    this.#held.set(key, this.stream.heldAt);
  }

  #release(key: number): void {
    const offset = this.#held.get(key);
    if (!this.#held.delete(key)) throw malformed(`no frame is held under the key ${key}`);
    if (offset !== undefined) this.stream.release(offset);
  }
}
