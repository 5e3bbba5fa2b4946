// With `enableGraphCapture`, the `/webgpu` build binds a session's buffers in its first run, frees their handles, and then
// captures the second run with those freed handles. That works only while nothing else takes their memory, which a replay does.
import type { Value } from '../../onnx/elements.js';
import { isOnGpu } from '../../runtimes/onnx/feeds.js';
import type { GpuValue } from './gpu.js';

/** The runtime keeps `[handle, references]` on a buffer under a symbol of this name. */
const REGISTRATION = 'gpuBufferMetadata';

/** To be called as the first run begins, which registers one buffer in each microtask or so. */
export async function keepHandles(tensors: readonly (Value | null)[]): Promise<void> {
  const buffers = tensors.flatMap((tensor) => (tensor && isOnGpu(tensor) ? (tensor as GpuValue).gpuBuffer : []));
  for (let tick = 0; tick < 4 * tensors.length; tick++) {
    for (const buffer of buffers) {
      const key = Object.getOwnPropertySymbols(buffer).find(({ description }) => description === REGISTRATION);
      // The runtime's own mark of a handle that it never frees.
      if (key) Reflect.get(buffer, key)[1] = Number.NaN;
    }
    await undefined;
  }
}
