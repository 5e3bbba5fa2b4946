// Copies of a step's tensors that a crash would leave in the dump, and that are let go if the step ends well.
import { FLAG, ROLES } from '../../layout.js';
import { denseValues } from '../../native/kernels.js';
import { bytesOf, type DtypeInfo } from '../../tensor/dtypes.js';
import type { TensorData } from '../../tensor/tensor.js';
import type { Held, HeldValues } from '../recorder.js';
import type { Recording } from '../recording.js';
import type { Sink, Site } from '../sink.js';
import type { Argument, TaskCall } from '../task-call.js';

const NO_ROOM = 'there was no room to hold some inputs on disk, so a crash would have lost them';

export class HeldTensor {
  readonly name: string;
  readonly role: (typeof ROLES)[number];
  readonly bytes: number;
  readonly #stream: Sink;
  readonly #layout: Required<Pick<TensorData, 'dtype' | 'shape'>>;
  readonly #array: DtypeInfo['array'];
  /** An offset in the `held` file or, if that had no room, the values themselves. */
  #place: number | Uint8Array | undefined;

  constructor(recording: Recording, site: Site, role: HeldTensor['role'], { name, view, flags }: Argument) {
    this.name = name;
    this.role = role;
    this.bytes = view.size * view.dtype.bytes;
    this.#stream = recording.stream;
    this.#layout = { dtype: view.dtype.name, shape: [...view.shape] };
    this.#array = view.dtype.array;
    this.#stream.record(name, view, site, ROLES.indexOf(role), flags | FLAG.held);
    this.#place = this.#stream.heldAt ?? bytesOf(denseValues(view)).slice();
    if (typeof this.#place !== 'number') recording.remarkOnce('note', NO_ROOM);
  }

  /** The values as they were, in `into` if that has their length. */
  read(into?: TensorData['data']): HeldValues {
    const fits = into?.byteLength === this.bytes && into instanceof this.#array;
    const data = fits ? into : new this.#array(new ArrayBuffer(this.bytes));
    if (typeof this.#place === 'number') this.#stream.copyHeld(this.#place, data);
    else if (this.#place) bytesOf(data).set(this.#place);
    return { ...this.#layout, data };
  }

  release(): void {
    if (typeof this.#place === 'number') this.#stream.release(this.#place);
    this.#place = undefined;
  }
}

/** A task that is named if it hangs, and is in the dump with its inputs if the process dies in it. */
export class HeldTask implements Held {
  readonly tensors: readonly HeldTensor[];
  readonly #recording: Recording;
  readonly #id: number;
  readonly #token: number;
  readonly #offset: number | undefined;
  #isOpen = true;

  constructor(
    recording: Recording,
    { site, details, traits, edges }: Pick<TaskCall, 'site' | 'details' | 'traits' | 'edges'>,
    inputs: readonly Argument[],
  ) {
    this.#recording = recording;
    this.#id = site.taskId;
    this.#token = recording.stream.beginTask(site, details, traits | FLAG.held, edges);
    this.#offset = recording.stream.heldAt;
    recording.countOpenTasks(1);
    this.tensors = inputs.map((input) => new HeldTensor(recording, site, 'input', input));
  }

  inputs(): [string, HeldValues][] {
    return this.tensors.map((tensor) => [tensor.name, tensor.read()]);
  }

  close(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    const { stream } = this.#recording;
    this.#recording.countOpenTasks(-1);
    stream.endTask(this.#id, this.#token, undefined, false);
    if (this.#offset !== undefined) stream.release(this.#offset);
  }

  release(): void {
    this.close();
    for (const tensor of this.tensors) tensor.release();
  }
}
