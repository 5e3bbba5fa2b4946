import { RUNTIME_TENSORS } from '../tensor/runtime-tensors.js';
import type { TensorLike } from '../tensor/tensor.js';
import { type View, viewOf } from '../tensor/view.js';
import type { Stream } from './stream.js';

/** A buffer that a task will fill. Call it once: it gives what the buffer holds by then, unless it has gone. */
export type HeldOutput = () => View | undefined;

/** Holds the memory and not the object around it, which is often made just for the call. */
export function holdOutput(stream: Stream, name: string, tensor: TensorLike, view: View): HeldOutput {
  const isRuntimes = RUNTIME_TENSORS.some((kind) => kind.is(tensor));
  const key = stream.holdWeakly(isRuntimes ? tensor : view.data.buffer);
  const { byteOffset, byteLength } = view.data;
  const { shape, strides, offset } = view;
  const dtype = view.dtype.name;
  return () => {
    const target = stream.takeBack(key);
    try {
      if (!target || isRuntimes) return target && viewOf(target, name);
      const data = new Uint8Array(target as ArrayBufferLike, byteOffset, byteLength);
      return viewOf({ data, dtype, shape, strides, offset }, name);
    } catch {
      // Donated or disposed since the task began.
      return undefined;
    }
  };
}
