// TensorFlow.js gathers its WebGPU kernels into batches, and WebGPU drops a whole batch if one kernel is invalid. Submitting
// sooner would change what the program loses. So a tensor that the open batch uses is copied at the end of that batch, when
// the back end submits it. The back end does not reuse the tensor's buffer until then.
import { encodeRead, type GpuBuffer, type GpuCommandEncoder, type GpuDevice, readGpuBuffer, USAGE } from './webgpu.js';

export interface BatchingBackend {
  readonly device: GpuDevice;
  readonly disposed: boolean;
  /** The `dataId` of each tensor that the open batch reads or writes. */
  readonly commandQueueOwnedIds: WeakSet<object>;
  commandEncoder: GpuCommandEncoder | null;
  endComputePassEncoder(): void;
  submitQueue(): void;
}

interface WaitingRead {
  readonly buffer: GpuBuffer;
  readonly bytes: number;
  resolve(values: ArrayBuffer): void;
  reject(error: unknown): void;
}

const DROPPED = 'WebGPU refused a kernel, and dropped its whole batch';

/** The reads that wait for a back end's open batch. */
const waitingReads = new WeakMap<BatchingBackend, WaitingRead[]>();
const watchedPrototypes = new WeakSet<BatchingBackend>();

/** The copies are in the batch, and are mapped before the program's own, so they are there if it exits after its read. */
function submitAndRead(backend: BatchingBackend, submit: () => void): void {
  const { device, commandEncoder } = backend;
  const reads = waitingReads.get(backend)?.splice(0) ?? [];
  if (reads.length === 0 || !commandEncoder) return void submit();
  waitingReads.delete(backend);
  // Its copy stays zero if the batch is dropped. An error scope would tell that too, but take the error from the program.
  const marker = device.createBuffer({ size: 4, usage: USAGE.copySource | USAGE.copyTarget });
  device.queue.writeBuffer(marker, 0, Uint32Array.of(1));
  const mapMarker = encodeRead(device, commandEncoder, marker, 4);
  const maps = reads.map(({ buffer, bytes }) => encodeRead(device, commandEncoder, buffer, bytes));
  submit();
  marker.destroy();
  const marked = mapMarker();
  for (const [i, { resolve, reject }] of reads.entries()) {
    Promise.all([maps[i](), marked]).then(
      ([values, word]) => (new Uint32Array(word)[0] === 1 ? resolve(values) : reject(new Error(DROPPED))),
      reject,
    );
  }
}

function watchSubmits(prototype: BatchingBackend): void {
  if (watchedPrototypes.has(prototype)) return;
  watchedPrototypes.add(prototype);
  prototype.submitQueue = new Proxy(prototype.submitQueue, {
    apply: (submit, backend) => submitAndRead(backend, () => submit.call(backend)),
  });
}

/** Copies the start of a tensor's buffer as the kernels so far leave it. Rejects if WebGPU drops their batch. */
export function readInBatch<Values>(
  backend: BatchingBackend,
  dataId: object,
  buffer: GpuBuffer,
  bytes: number,
  convert: (bytes: ArrayBuffer) => Values,
): Promise<Values> {
  if (!backend.commandEncoder || !backend.commandQueueOwnedIds.has(dataId))
    return readGpuBuffer(backend.device, buffer, bytes).then(convert);
  watchSubmits(Object.getPrototypeOf(backend));
  const reads = waitingReads.get(backend) ?? [];
  waitingReads.set(backend, reads);
  return new Promise((resolve, reject) => {
    reads.push({ buffer, bytes, resolve: (values) => resolve(convert(values)), reject });
  });
}

/** Gives a function that submits the batch that is open now, if it is still open then and reads wait for it. */
export function submitterOf(backend: BatchingBackend): () => void {
  const reads = waitingReads.get(backend);
  return () => {
    const { device, commandEncoder } = backend;
    if (!reads?.length || !commandEncoder || backend.disposed) return;
    backend.endComputePassEncoder();
    // Not its `submitQueue`, which would free buffers sooner than it does unrecorded. That finds an empty encoder later.
    submitAndRead(backend, () => device.queue.submit([commandEncoder.finish()]));
    backend.commandEncoder = device.createCommandEncoder();
  };
}
