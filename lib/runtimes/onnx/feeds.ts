// The inputs of one run. A replay needs copies: the program may reuse a tensor as soon as it has made the call, and the
// real run overwrites an input that the program also gave it as an output.
import { isNumeric, toTensor, type Value } from '../../onnx/elements.js';
import { bytesOf } from '../../tensor/dtypes.js';
import { isInMemory } from '../../tensor/onnx.js';
import type { ValueMap } from './backend.js';

export type Feeds = ReadonlyMap<string, Value>;

/** Those that look like tensors. Whatever is wrong with any other feed, the runtime is about to say so. */
export function feedsIn(given: Partial<ValueMap>, names: readonly string[]): Feeds {
  const feeds = new Map<string, Value>();
  for (const name of names) {
    const tensor = given[name];
    if (Array.isArray(tensor?.dims) && tensor.location !== 'none') feeds.set(name, tensor);
  }
  return feeds;
}

export const isReadable = (value: Value): boolean => isNumeric(value) && isInMemory(value);

export const isOnGpu = (tensor: Value): boolean => tensor.location === 'gpu-buffer';

/** A tensor in GPU memory is left as it is. */
export function snapshot(tensor: Value): Value {
  if (!isInMemory(tensor)) return tensor;
  const { type, dims, data } = tensor;
  const copy = Array.isArray(data) ? [...data] : Uint8Array.prototype.slice.call(data);
  return { type, dims: [...dims], data: copy, location: 'cpu' };
}

/** Whether the program wrote to a feed while the run waited for its turn. The run itself writes only to its outputs. */
export function changedAFeed(copies: Feeds, originals: Feeds, outputs: ValueMap): boolean {
  const written = new Set(Object.values(outputs).flatMap((output) => (isInMemory(output) ? [output.data] : [])));
  return [...originals].some(([name, original]) => {
    if (!isReadable(original) || written.has(original.data)) return false;
    const [before, after] = [copies.get(name) as Value, original].map((value) => bytesOf(toTensor(value).data));
    // A buffer that was transferred is empty.
    return after.length > 0 && Buffer.compare(before, after) !== 0;
  });
}
