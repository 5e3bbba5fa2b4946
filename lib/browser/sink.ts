import { FLAG, MOST_EDGES, RESULT, type STEP_COUNT } from '../layout.js';
import { denseValues } from '../native/kernels.js';
import { type Ending, type JsonRemark, LONGEST_REASON, LONGEST_REMARK, type Sink, type Site } from '../record/sink.js';
import { bytesOf } from '../tensor/dtypes.js';
import type { View } from '../tensor/view.js';
import { type Connection, MOST_REUSED_BYTES } from './connection.js';
import { MOST_TENSOR_BYTES } from './protocol.js';

/** A page cannot wait for the listener in the middle of a call. Past this much unsent, it skips tensors. */
const MOST_WAITING_BYTES = 2 ** 29;

/** A step's or a task's site has more fields than these. */
const fieldsOf = ({ step, model, taskId, task, label }: Site): Site => ({ step, model, taskId, task, label });

/** Sends a page's records to the listener, which has the collector. */
export class PageSink implements Sink {
  recorded = 0;
  recordedBytes = 0;
  heldAt: number | undefined;
  /** Whether the ending is also the listener's. */
  stopsListener = false;
  /** The page's own copies of the held tensors, as it cannot read the listener's back. */
  readonly #held = new Map<number, Uint8Array>();
  /** The largest that was released. A model's next input is likely to be of the same size. */
  #spare: Uint8Array | undefined;
  readonly #weak = new Map<number, WeakRef<object>>();
  #lastKey = 0;

  constructor(private readonly connection: Connection) {}

  record(name: string, view: View, site: Site, role: number, flags: number): number {
    const bytes = view.size * view.dtype.bytes;
    const isHeld = (flags & FLAG.held) !== 0;
    const refusal =
      bytes > MOST_TENSOR_BYTES
        ? 'a page cannot send a tensor of over 512 MiB'
        : this.connection.waitingBytes > MOST_WAITING_BYTES && 'the page had 512 MiB waiting to be sent';
    this.heldAt = isHeld && !refusal ? ++this.#lastKey : undefined;
    if (refusal && !isHeld) this.remark('skip', refusal, 1);
    if (refusal) return 0;

    const values = bytesOf(denseValues(view));
    const tensor = { name, dtype: view.dtype.name, shape: view.shape, role, flags: flags & ~FLAG.held };
    this.connection.record({ op: 'tensor', ...tensor, ...fieldsOf(site), held: this.heldAt }, values);
    if (this.heldAt !== undefined) {
      this.#held.set(this.heldAt, this.#copyOf(values));
      return 0;
    }
    this.recorded++;
    this.recordedBytes += bytes;
    return RESULT.taken;
  }

  #copyOf(values: Uint8Array): Uint8Array {
    const copy = this.#spare;
    if (copy?.length !== values.length) return values.slice();
    this.#spare = undefined;
    copy.set(values);
    return copy;
  }

  beginTask(site: Site, details: string, traits: number, edges: readonly number[]): number {
    this.heldAt = traits & FLAG.held ? ++this.#lastKey : undefined;
    const task = { details, traits: traits & ~FLAG.held, edges: edges.slice(0, MOST_EDGES) };
    this.connection.record({ op: 'begin', ...task, ...fieldsOf(site), held: this.heldAt });
    return 0;
  }

  endTask(taskId: number, _token: number, error: string | undefined, lacksOutputs: boolean): void {
    this.connection.record({ op: 'end', taskId, error: error?.slice(0, LONGEST_REMARK), lacksOutputs });
  }

  remark(kind: 'skip' | 'filter' | 'note', text: string, count = 0): void {
    this.connection.record({ op: 'remark', kind, text: text.slice(0, LONGEST_REMARK), count });
  }

  remarkInJson(kind: JsonRemark, json: string): void {
    this.connection.record({ op: 'json', kind, json });
  }

  copyHeld(key: number, out: ArrayBufferView): void {
    bytesOf(out).set(this.#held.get(key) ?? []);
  }

  release(key: number): void {
    const copy = this.#held.get(key);
    if (copy && copy.length >= (this.#spare?.length ?? 0) && copy.length <= MOST_REUSED_BYTES) this.#spare = copy;
    this.#held.delete(key);
    this.connection.record({ op: 'release', held: key });
  }

  countStep(count: keyof typeof STEP_COUNT): void {
    this.connection.record({ op: 'count', count });
  }

  setWaiting(tensors: number): void {
    this.connection.record({ op: 'waiting', tensors });
  }

  holdWeakly(target: object): number {
    this.#weak.set(++this.#lastKey, new WeakRef(target));
    return this.#lastKey;
  }

  takeBack(key: number): object | undefined {
    const target = this.#weak.get(key)?.deref();
    this.#weak.delete(key);
    return target;
  }

  flush(): Promise<void> {
    return this.connection.flush();
  }

  requestFinalize({ status, reason = '' }: Ending): void {
    const ending = {
      status: status === 'complete' ? status : 'aborted',
      reason: reason.slice(0, LONGEST_REASON),
    } as const;
    this.connection.send({ op: 'close', ...ending, stop: this.stopsListener });
    this.connection.sendNow();
  }
}
