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
  createBuffer(descriptor: { size: number; usage: number }): SizedBuffer;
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

const wholeWordsOf = ({ size }: SizedBuffer): number => size - (size % 4);

/** The device makes the copy before any work that is submitted later. One buffer is a `duplicate` of the other. */
function copyInto(device: Device, source: SizedBuffer, target: SizedBuffer): void {
  const encoder = device.createCommandEncoder();
  if (source.usage & USAGE.copySource && target.usage & USAGE.copyTarget)
    encoder.copyBufferToBuffer(source, 0, target, 0, wholeWordsOf(source));
  else copyByShader(device, encoder, [source, target]);
  device.queue.submit([encoder.finish()]);
}

/**
 * A copy that can be fed in the buffer's place, for the caller to destroy. `made` rejects if the device refuses, which leaves
 * zeros.
 */
export function duplicate(device: Device, source: SizedBuffer): { copy: SizedBuffer; made: Promise<void> } {
  device.pushErrorScope('out-of-memory');
  device.pushErrorScope('validation');
  const copy = device.createBuffer({
    size: wholeWordsOf(source),
    usage: USAGE.storage | USAGE.copySource | USAGE.copyTarget,
  });
  copyInto(device, source, copy);
  const made = Promise.all([device.popErrorScope(), device.popErrorScope()]).then(([invalid, full]) => {
    if (invalid || full) throw new Error((invalid ?? full)?.message);
  });
  return { copy, made };
}

/** Puts earlier values back into a buffer, until the returned function is called. */
export function rewind(device: Device, buffer: SizedBuffer, earlier: SizedBuffer): () => void {
  const { copy: current, made } = duplicate(device, buffer);
  // Waiting for the device's word would let the program write in between.
  made.catch(() => {});
  copyInto(device, earlier, buffer);
  return () => {
    copyInto(device, current, buffer);
    current.destroy();
  };
}

/** The values that the tensor has at the call. */
export async function readBack(device: Device, { type, dims, gpuBuffer }: GpuValue): Promise<Value> {
  const dtype = DTYPES[type as Dtype];
  const { copy, made } = duplicate(device, gpuBuffer);
  const reading = readGpuBuffer(device, copy, packedBytes(dtype, sizeOf(dims)));
  const [bytes] = await Promise.all([reading, made]).finally(() => copy.destroy());
  return { type, dims: [...dims], data: new dtype.array(bytes), location: 'cpu' };
}
