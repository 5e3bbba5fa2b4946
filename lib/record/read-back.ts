// Keeps calls in their order while some of their tensors are still on their way from a device.

import { messageOf, unexpected } from '../errors.js';
import { denseValues } from '../native/kernels.js';
import { byteLengthOf, bytesOf, isDtype } from '../tensor/dtypes.js';
import { deviceTensorOf } from '../tensor/runtime-tensors.js';
import type { DeviceTensor, TensorData, TensorLike } from '../tensor/tensor.js';
import { viewOf } from '../tensor/view.js';
import { CallSite } from './call-site.js';
import { STALL_CHECKS } from './defaults.js';
import { keyOf, Unread } from './edges.js';
import { currentLabel, underLabel } from './label.js';
import type { NamedTensor } from './recorder.js';
import type { Recording } from './recording.js';
import type { Site } from './sink.js';
import { clearInterval, setInterval } from './timers.js';
import { HeldTask } from './watch/held.js';

/** A device cannot be waited for in the middle of a call. Past either bound, tensors are skipped. */
const MOST_WAITING_BYTES = 2 ** 30;
const MOST_WAITING_CALLS = 2 ** 16;

/** After this many of the `STALL_CHECKS`, the program is taken to have left its work unsubmitted. */
const IDLE_CHECKS = 3;

const TASK = 'reading back from the device';
const LONGEST_NAME = 200;

export const isOnDevice = (tensor: unknown): boolean => deviceTensorOf(tensor) !== undefined;

interface CallOptions {
  readonly mark?: boolean | 'unfiltered';
  /** Of the task that it begins, or of the tensor that it records. */
  readonly name?: string;
}

interface WaitingCall {
  readonly site: Site;
  readonly label: string;
  readonly name: string | undefined;
  /** Only at level `watch`, which stores it if the call turns out to be bad. */
  readonly callSite: CallSite | undefined;
  /** An `Unread` stands for each tensor until its values are there, and for good if they never are. */
  readonly tensors: [string, TensorLike][];
  readonly make: (tensors: NamedTensor[]) => void;
  /** Of the values that it holds, by what stands for them. */
  readonly bytes: Map<object, number>;
  /** How many of its tensors are to be recorded. */
  kept: number;
  /** Those that have not arrived, by their index. */
  readonly missing: Map<number, DeviceTensor>;
}

export class ReadBackQueue {
  /** The stack of the call that is being made, as it was when the program made it. */
  callSite: CallSite | undefined;
  readonly #calls = new Set<WaitingCall>();
  /** How many calls hold each set of values. A weight that many operations read takes its memory once. */
  readonly #holders = new Map<object, number>();
  #bytes = 0;
  #tensors = 0;
  #isMaking = false;
  #idleChecks = 0;
  #timer: ReturnType<typeof setInterval> | undefined;
  #waiters: { last: WaitingCall; resolve(): void }[] = [];
  /** The calls that wait would be lost in a crash. This task stands for them in the dump, and names the newest. */
  #task: HeldTask | undefined;
  #newest: WaitingCall | undefined;

  constructor(
    private readonly recording: Recording,
    private readonly stallTimeoutMs: number,
  ) {}

  /** Whether a new call has to wait behind others. */
  get isBusy(): boolean {
    return this.#calls.size > 0 && !this.#isMaking;
  }

  /** Whether an adapter should begin more operations. The rest of the room is for the ends of those that are open. */
  get hasRoom(): boolean {
    return this.#calls.size < (MOST_WAITING_CALLS * 3) / 4;
  }

  /** Does the work now, or in its turn. */
  inTurn(site: Site, work: () => void): void {
    if (this.isBusy) this.add(site, [], work);
    else work();
  }

  /** Checks and copies the tensors, and starts to read back those on a device. `make` gets them once all before it is made. */
  add(site: Site, tensors: readonly NamedTensor[], make: WaitingCall['make'], { mark, name }: CallOptions = {}): void {
    const passes = (name: string) => mark === 'unfiltered' || this.recording.wants(name, mark);
    const isWanted = tensors.map(([name, tensor]) => passes(name) && !(tensor instanceof Unread));
    const onDevice = tensors.map(([, tensor]) => deviceTensorOf(tensor));
    const sizes = tensors.map(([name, tensor], i) => (isWanted[i] ? bytesToWaitFor(name, tensor, onDevice[i]) : 0));
    const callSite = mark === 'unfiltered' ? undefined : this.recording.watcher && new CallSite();
    const call: WaitingCall = {
      site,
      label: currentLabel(),
      name,
      callSite,
      tensors: [],
      make,
      bytes: new Map(),
      kept: 0,
      missing: new Map(),
    };
    for (const [i, [name, tensor]] of tensors.entries()) {
      call.tensors[i] = [name, isWanted[i] || onDevice[i] ? unread(tensor) : tensor];
      if (!isWanted[i]) continue;
      const device = onDevice[i];
      if (!this.#reserve(call, device?.identity ?? {}, sizes[i])) {
        this.#skip('1 GiB was already waiting for the device');
        continue;
      }
      call.kept++;
      if (device) this.#readBack(call, i, device, tensor);
      else call.tensors[i][1] = copyOf(name, tensor, tensor);
    }
    this.#calls.add(call);
    this.#countTensors(call.kept);
    if (name !== undefined) this.#newest = call;
    if (name !== undefined && this.#task) this.#renewTask(call);
    if (this.#calls.size === MOST_WAITING_CALLS / 2) this.hurry(1);
    if (this.#calls.size > MOST_WAITING_CALLS) this.#giveUp(1, 'too many calls were waiting for the device');
    else this.#advance();
  }

  /** Resolves when the calls so far have been made, which takes at most the stall timeout for each that is late. */
  async drained(): Promise<void> {
    const last = [...this.#calls].at(-1);
    if (!last) return;
    this.hurry();
    this.#timer?.ref?.();
    await new Promise<void>((resolve) => this.#waiters.push({ last, resolve }));
  }

  /** Has the oldest calls read back, if they wait for work that the program has not submitted to the device. */
  hurry(count = Infinity): void {
    for (const call of this.#calls) {
      if (count-- <= 0) break;
      for (const tensor of call.missing.values()) tensor.hurry?.();
    }
  }

  /** Makes all calls now, without the values that have not arrived. */
  abandon(): void {
    if (this.#isMaking) {
      // The call that is being made ends the recording, as `exitOnNan` does. With no device, no later one would have come.
      this.#calls.clear();
      this.#countTensors(-this.#tensors);
      this.#stopWaiting();
    }
    this.#giveUp(Infinity, 'the recording ended before the device gave their values');
  }

  #countTensors(change: number): void {
    if (change === 0) return;
    this.#tensors += change;
    this.recording.stream.setWaiting(this.#tensors);
  }

  #reserve(call: WaitingCall, values: object, bytes: number): boolean {
    if (call.bytes.has(values)) return true;
    const holders = this.#holders.get(values) ?? 0;
    if (holders === 0 && this.#bytes + bytes > MOST_WAITING_BYTES) return false;
    if (holders === 0) this.#bytes += bytes;
    this.#holders.set(values, holders + 1);
    call.bytes.set(values, bytes);
    return true;
  }

  #free(call: WaitingCall): void {
    for (const [values, bytes] of call.bytes) {
      const holders = (this.#holders.get(values) ?? 1) - 1;
      if (holders > 0) this.#holders.set(values, holders);
      else if (this.#holders.delete(values)) this.#bytes -= bytes;
    }
  }

  #readBack(call: WaitingCall, index: number, tensor: DeviceTensor, original: TensorLike): void {
    const [name] = call.tensors[index];
    const { dtype, identity } = tensor;
    const shape = [...tensor.shape];
    const arrive = (get: () => TensorLike): void => {
      if (!this.#calls.has(call) || !call.missing.delete(index)) return;
      try {
        call.tensors[index][1] = get();
      } catch (error) {
        this.#lose(call, 1, `the device could not give their values: ${messageOf(error)}`);
      }
      // Later calls may go on arriving for ever, and must not keep the first one waiting.
      const [first] = this.#calls;
      if (call === first) this.#idleChecks = 0;
      this.#advance();
    };
    call.missing.set(index, tensor);
    startReading(tensor).then(
      (data) => arrive(() => copyOf(name, { data, shape, dtype }, original, identity)),
      (error) =>
        arrive(() => {
          throw error;
        }),
    );
  }

  #giveUp(count: number, reason: string): void {
    for (const call of this.#calls) {
      if (count-- <= 0) break;
      this.#lose(call, call.missing.size, reason);
      call.missing.clear();
    }
    this.#advance();
  }

  #lose(call: WaitingCall, count: number, reason: string): void {
    this.#skip(reason, count);
    this.#countTensors(-count);
    call.kept -= count;
  }

  #advance(): void {
    if (this.#isMaking) return;
    const before = this.#calls.size;
    for (const call of this.#calls) {
      if (call.missing.size > 0) break;
      this.#calls.delete(call);
      this.#free(call);
      this.#countTensors(-call.kept);
      this.#idleChecks = 0;
      this.#make(call);
    }
    const waiters = this.#waiters;
    this.#waiters = waiters.filter(({ last }) => this.#calls.has(last));
    for (const { last, resolve } of waiters) if (!this.#calls.has(last)) resolve();
    const [first] = this.#calls;
    if (!first) this.#stopWaiting();
    else if (!this.#task) this.#startWaiting(first);
    else if (this.#calls.size < before) this.#renewTask(first);
  }

  #make({ label, callSite, tensors, make }: WaitingCall): void {
    this.#isMaking = true;
    this.callSite = callSite;
    try {
      underLabel(label, () => make(tensors));
    } catch (error) {
      // The call has long returned, so there is nobody to throw to.
      this.#skip(`they could not be recorded: ${messageOf(error)}`, tensors.length);
    } finally {
      this.#isMaking = false;
      this.callSite = undefined;
    }
  }

  /** It stays the newest open task, which is the one that `check` names, and a device that goes on giving is no hang. */
  #renewTask(call: WaitingCall): void {
    const {
      site: { step, model },
      label,
      name,
    } = this.#newest ?? call;
    const task = name === undefined ? TASK : `${TASK}, up to ${name.slice(0, LONGEST_NAME)}`;
    const site = { step, model, label, taskId: this.recording.newTaskId(), task };
    const earlier = this.#task;
    this.#task = new HeldTask(this.recording, { site, details: '', traits: 0, edges: [] }, []);
    earlier?.release();
  }

  #startWaiting(first: WaitingCall): void {
    this.#renewTask(first);
    this.#idleChecks = 0;
    this.#timer = setInterval(() => this.#check(), this.stallTimeoutMs / STALL_CHECKS);
    if (this.#waiters.length === 0) this.#timer.unref?.();
  }

  #check(): void {
    if (++this.#idleChecks === IDLE_CHECKS) this.hurry(1);
    else if (this.#idleChecks >= STALL_CHECKS) this.#giveUp(Infinity, 'the device did not give their values in time');
  }

  #stopWaiting(): void {
    clearInterval(this.#timer);
    this.#task?.release();
    [this.#task, this.#newest] = [undefined, undefined];
  }

  #skip(reason: string, count = 1): void {
    if (count > 0) this.recording.stream.remark('skip', reason, count);
  }
}

/** It takes no more microtasks than it must: a program may exit as soon as its own, later read has resolved. */
function startReading(tensor: DeviceTensor): Promise<ArrayBufferView> {
  try {
    return Promise.resolve(tensor.readBack());
  } catch (error) {
    return Promise.reject(error);
  }
}

/** Checks a tensor, without reading it. */
function bytesToWaitFor(name: string, tensor: TensorLike, onDevice: DeviceTensor | undefined): number {
  if (!onDevice) {
    const { size, dtype } = viewOf(tensor, name);
    return size * dtype.bytes;
  }
  const { dtype, shape } = onDevice;
  const subject = `tensor ${JSON.stringify(name)}, which is read back`;
  if (!isDtype(dtype)) throw unexpected('DTYPE', `dtype of ${subject}`, 'the name of one', dtype);
  if (!Array.isArray(shape) || !shape.every((extent) => Number.isSafeInteger(extent) && extent >= 0)) {
    throw unexpected('SHAPE', `shape of ${subject}`, 'an array of whole numbers', shape);
  }
  return byteLengthOf(dtype, shape);
}

const unread = (tensor: TensorLike): Unread => new Unread(keyOf(tensor), (tensor as TensorData).storage);

/** A copy that is linked to other tasks as `original` would be. Values with an identity never change, and need none. */
function copyOf(name: string, tensor: TensorLike, original: TensorLike, identity?: object): TensorData {
  const view = viewOf(tensor, name);
  const data = identity ? view.data : new view.dtype.array(bytesOf(denseValues(view)).slice().buffer);
  const values = { data, shape: [...view.shape], dtype: view.dtype.name, identity };
  const { handle, storage } = original as TensorData;
  return handle ? { ...values, handle, storage } : { ...values, key: keyOf(original) };
}
