// The calls of `record` and `beginTask` in a watched step. They are held, and made again in earnest if it goes wrong.
import type { TensorData } from '../../tensor/tensor.js';
import { keyOf } from '../edges.js';
import { underLabel } from '../label.js';
import type { NamedTensor } from '../recorder.js';
import type { Argument } from '../task-call.js';
import type { HeldTensor } from './held.js';

/** What a call costs in memory besides its values. */
const CALL_BYTES = 4096;

export interface HeldCall {
  readonly label: string;
  readonly tensors: readonly HeldTensor[];
  readonly repeat: (tensors: NamedTensor[]) => void;
  /** For the beginning of a task that has ended. */
  end?: HeldCall;
}

/** Stands for one of the program's buffers without keeping it alive. Its copies share an array, which links their tasks. */
interface StandIn {
  data?: TensorData['data'];
}

export const costOf = (call: HeldCall): number => call.tensors.reduce((sum, { bytes }) => sum + bytes, CALL_BYTES);

export class Backlog {
  readonly calls = new Set<HeldCall>();
  /** Whether calls were let go for want of room. */
  hasOverflowed = false;
  readonly #standIns = new WeakMap<object, StandIn>();
  /** The beginnings of the tasks that are still open, and all other calls. Only those make room for newer ones. */
  readonly #open = new Set<HeldCall>();
  readonly #finished = new Set<HeldCall>();
  #bytes = 0;

  constructor(private readonly mostBytes: number) {}

  get hasOpenTask(): boolean {
    return this.#open.size > 0;
  }

  /** `given` are the tensors of which the call has copies. */
  add(call: HeldCall, given: readonly Argument[], isOpen = false): HeldCall {
    for (const [i, { tensor }] of given.entries()) {
      const standIn = this.#standIns.get(keyOf(tensor)) ?? {};
      this.#standIns.set(keyOf(tensor), standIn).set(call.tensors[i], standIn);
    }
    this.#bytes += costOf(call);
    for (const oldest of this.#finished) {
      if (this.#bytes <= this.mostBytes) break;
      this.hasOverflowed = true;
      this.drop(oldest);
    }
    this.calls.add(call);
    (isOpen ? this.#open : this.#finished).add(call);
    return call;
  }

  /** The task that this call began has ended. */
  close(call: HeldCall): void {
    if (this.#open.delete(call)) this.#finished.add(call);
  }

  dropFinished(): void {
    for (const call of this.#finished) this.drop(call);
  }

  drop(call: HeldCall): void {
    if (!this.calls.delete(call)) return;
    this.#open.delete(call);
    this.#finished.delete(call);
    this.#bytes -= costOf(call);
    for (const tensor of call.tensors) {
      tensor.release();
      delete this.#standIns.get(tensor)?.data;
    }
    if (call.end) this.drop(call.end);
  }

  /** Makes the calls again and empties the backlog. Given a label, it leaves out those of other requests. */
  repeat(label: string | undefined): void {
    const calls = [...this.calls];
    for (const call of calls) {
      if (label !== undefined && call.label !== label && !this.#open.has(call)) continue;
      const tensors = call.tensors.map((tensor): NamedTensor => {
        const standIn = this.#standIns.get(tensor) ?? {};
        const copy = tensor.read(standIn.data);
        standIn.data = copy.data;
        return [tensor.name, copy];
      });
      underLabel(call.label, () => call.repeat(tensors));
    }
    for (const call of calls) this.drop(call);
  }
}
