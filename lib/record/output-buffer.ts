import { runtimeKindOf } from '../tensor/runtime-tensors.js';
import type { TensorData } from '../tensor/tensor.js';
import { type View, viewOf } from '../tensor/view.js';
import { keyOf } from './edges.js';
import type { NamedTensor } from './recorder.js';
import type { Sink } from './sink.js';
import type { Argument } from './task-call.js';

/** Ends the holds, and gives the buffers that still exist. */
export function takeAll(buffers: readonly OutputBuffer[]): NamedTensor[] {
  return buffers.flatMap((buffer): NamedTensor[] => {
    const { view, key } = buffer.take();
    return view ? [[buffer.name, { ...view, dtype: view.dtype.name, offset: view.offset || undefined, key }]] : [];
  });
}

/**
 * A number is a hold of the stream's, which lasts until it is taken back. A WeakRef needs no taking back, but keeps its
 * target alive until the event loop turns.
 */
type WeakHold = number | WeakRef<object> | undefined;

/** A buffer that a task will fill, held weakly. */
export class OutputBuffer {
  readonly name: string;
  readonly flags: number;
  readonly #stream: Sink;
  #values: WeakHold;
  /** On the object by which a later task's input finds its edge. */
  #key: WeakHold;
  /** Where the tensor lies in its buffer. Undefined for a runtime's tensor, which knows that itself. */
  readonly #layout: (Omit<TensorData, 'data'> & { byteOffset: number; byteLength: number }) | undefined;

  constructor(stream: Sink, { name, tensor, view, flags }: Argument) {
    this.name = name;
    this.flags = flags;
    this.#stream = stream;
    const isRuntimes = runtimeKindOf(tensor) !== undefined;
    const { packed, dtype, shape, strides } = view;
    const [data, offset] = packed ? [packed, undefined] : [view.data, view.offset];
    // The memory, and not the object around it, which is often made just for the call.
    this.#values = stream.holdWeakly(isRuntimes ? tensor : data.buffer);
    this.#key = stream.holdWeakly(keyOf(tensor));
    const { byteOffset, byteLength } = data;
    if (!isRuntimes) this.#layout = { dtype: dtype.name, shape: [...shape], strides, offset, byteOffset, byteLength };
  }

  release(): void {
    this.#end(this.#values);
    this.#end(this.#key);
  }

  /** Leaves nothing with the stream, so that the buffer of a task that never ends is collected with that task. */
  detach(): void {
    const targets = [this.#end(this.#values), this.#end(this.#key)];
    [this.#values, this.#key] = targets.map((target) => target && new WeakRef(target));
  }

  /** Ends the hold, and gives what the buffer holds now. It has no view if it has been collected, donated or disposed. */
  take(): { view: View | undefined; key: object | undefined } {
    return { view: this.#viewOf(this.#end(this.#values)), key: this.#end(this.#key) };
  }

  #end(hold: WeakHold): object | undefined {
    return typeof hold === 'number' ? this.#stream.takeBack(hold) : hold?.deref();
  }

  #viewOf(target: object | undefined): View | undefined {
    const layout = this.#layout;
    try {
      if (!target || !layout) return target && viewOf(target, this.name);
      const data = new Uint8Array(target as ArrayBufferLike, layout.byteOffset, layout.byteLength);
      return viewOf({ ...layout, data }, this.name);
    } catch {
      return undefined;
    }
  }
}
