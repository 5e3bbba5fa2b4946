// The little of WebGPU that a read-back needs.

export interface GpuBuffer {
  mapAsync(mode: number): Promise<void>;
  getMappedRange(): ArrayBuffer;
  destroy(): void;
}

export interface GpuCommandEncoder {
  copyBufferToBuffer(source: GpuBuffer, from: number, target: GpuBuffer, to: number, bytes: number): void;
  finish(): object;
}

export interface GpuDevice {
  readonly adapterInfo?: Partial<Record<'vendor' | 'architecture' | 'description', string>>;
  readonly queue: {
    submit(commands: object[]): void;
    writeBuffer(buffer: GpuBuffer, at: number, values: ArrayBufferView): void;
  };
  createBuffer(descriptor: { size: number; usage: number }): GpuBuffer;
  createCommandEncoder(): GpuCommandEncoder;
}

// Node has the globals that name these only if the program has set them up.
export const USAGE = { mapRead: 1, copySource: 4, copyTarget: 8, storage: 128 };
const MAP_MODE_READ = 1;

/** Adds a copy of the start of a buffer to an encoder. The function that it gives is for when that has been submitted. */
export function encodeRead(
  device: GpuDevice,
  encoder: GpuCommandEncoder,
  buffer: GpuBuffer,
  bytes: number,
): () => Promise<ArrayBuffer> {
  const size = Math.ceil(bytes / 4) * 4;
  const staging = device.createBuffer({ size, usage: USAGE.mapRead | USAGE.copyTarget });
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, size);
  return () =>
    staging.mapAsync(MAP_MODE_READ).then(() => {
      const values = staging.getMappedRange().slice(0, bytes);
      staging.destroy();
      return values;
    });
}

/** Copies the start of a buffer as the commands submitted so far leave it. The buffer may be reused at once. */
export function readGpuBuffer(device: GpuDevice, buffer: GpuBuffer, bytes: number): Promise<ArrayBuffer> {
  const encoder = device.createCommandEncoder();
  const map = encodeRead(device, encoder, buffer, bytes);
  device.queue.submit([encoder.finish()]);
  return map();
}

/** Null where the implementation does not tell. */
export function describeAdapter(info: GpuDevice['adapterInfo']): string | null {
  return info?.description || [info?.vendor, info?.architecture].filter(Boolean).join(' ') || null;
}
