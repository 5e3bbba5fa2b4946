// Copies of tensors that are in WebGPU buffers. A tensor's own `getData` would move it to the CPU, and take it from the program.
import type { Value } from '../../onnx/elements.js';
import { DTYPES, type Dtype, packedBytes, sizeOf } from '../../tensor/dtypes.js';
import { type GpuBuffer, type GpuCommandEncoder, type GpuDevice, readGpuBuffer, USAGE } from '../../tensor/webgpu.js';

type SizedBuffer = GpuBuffer & { readonly size: number; readonly usage: number };

export type GpuValue = Value & { readonly gpuBuffer: SizedBuffer };

interface Encoder extends GpuCommandEncoder {
  beginComputePass(): {
    setPipeline(pipeline: object): void;
    setBindGroup(index: number, group: object): void;
    dispatchWorkgroups(count: number): void;
    end(): void;
  };
}

export interface Device extends GpuDevice {
  createCommandEncoder(): Encoder;
  createShaderModule(options: { code: string }): object;
  createComputePipeline(options: object): { getBindGroupLayout(index: number): object };
  createBindGroup(options: object): object;
  pushErrorScope(filter: string): void;
  popErrorScope(): Promise<{ message: string } | null>;
}

const WORKGROUPS = 64;
const COPY_SHADER = `
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> copy: array<u32>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
  for (var i = id.x; i < arrayLength(&copy); i += ${WORKGROUPS * 64}) { copy[i] = source[i]; }
}`;

/** A program need not allow copies from a buffer that it feeds, but it has to allow shaders to read it. */
function copyByShader(device: Device, encoder: Encoder, buffers: GpuBuffer[]): void {
  const module = device.createShaderModule({ code: COPY_SHADER });
  const pipeline = device.createComputePipeline({ layout: 'auto', compute: { module, entryPoint: 'main' } });
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(WORKGROUPS);
  pass.end();
}

/**
 * A copy that can be fed in the buffer's place, for the caller to destroy. The device makes it before any work that is
 * submitted later. `made` rejects if the device refuses, which leaves zeros.
 */
export function duplicate(device: Device, source: SizedBuffer): { copy: GpuBuffer; made: Promise<void> } {
  device.pushErrorScope('out-of-memory');
  device.pushErrorScope('validation');
  const size = source.size - (source.size % 4);
  const copy = device.createBuffer({ size, usage: USAGE.storage | USAGE.copySource | USAGE.copyTarget });
  const encoder = device.createCommandEncoder();
  if (source.usage & USAGE.copySource) encoder.copyBufferToBuffer(source, 0, copy, 0, size);
  else copyByShader(device, encoder, [source, copy]);
  device.queue.submit([encoder.finish()]);
  const made = Promise.all([device.popErrorScope(), device.popErrorScope()]).then(([invalid, full]) => {
    if (invalid || full) throw new Error((invalid ?? full)?.message);
  });
  return { copy, made };
}

/** The values that the tensor has at the call. */
export async function readBack(device: Device, { type, dims, gpuBuffer }: GpuValue): Promise<Value> {
  const dtype = DTYPES[type as Dtype];
  const { copy, made } = duplicate(device, gpuBuffer);
  const reading = readGpuBuffer(device, copy, packedBytes(dtype, sizeOf(dims)));
  const [bytes] = await Promise.all([reading, made]).finally(() => copy.destroy());
  return { type, dims: [...dims], data: new dtype.array(bytes), location: 'cpu' };
}
