// Reads a TensorFlow.js tensor from a GPU and leaves its back end as it was. The back end's own `read` would keep the
// values on the CPU, which changes where later kernels run, and would show in `tf.memory()`.
import { sizeOf } from './dtypes.js';
import { describeAdapter, type GpuBuffer, type GpuCommandEncoder, type GpuDevice, readGpuBuffer } from './webgpu.js';

/** What both back ends keep for each `dataId`. */
interface Entry {
  readonly shape: readonly number[];
  readonly dtype: string;
  readonly values?: ArrayLike<number> | null;
  readonly complexTensorInfos?: Record<'real' | 'imag', { readonly dataId: object }> | null;
  /** On WebGL, a view into another tensor's texture. Its `values` are then those of the whole. */
  readonly slice?: object | null;
  readonly texture?: { readonly texture: object } | null;
  readonly texShape?: [rows: number, columns: number];
  readonly resource?: GpuBuffer | null;
  /** On WebGPU, a buffer that the program owns, and may write to. */
  readonly external?: boolean;
}

interface Entries {
  get(dataId: object): Entry;
}

interface WebGpuBackend {
  readonly tensorMap: Entries;
  readonly device: GpuDevice;
  readonly adapterInfo?: GpuDevice['adapterInfo'];
  commandEncoder: GpuCommandEncoder | null;
  endComputePassEncoder(): void;
}

interface WebGlBackend {
  readonly texData: Entries;
  readonly gpgpu: {
    readonly gl: {
      readonly RENDERER: number;
      getExtension(name: string): { UNMASKED_RENDERER_WEBGL: number } | null;
      getParameter(name: number): string | null;
      deleteBuffer(buffer: object): void;
    };
    createBufferFromTexture(texture: object, rows: number, columns: number): object;
    createAndWaitForFence(): Promise<void>;
    downloadFloat32MatrixFromBuffer(buffer: object, size: number): Float32Array;
  };
  textureManager: object;
  /** Draws a tensor's values, in order, into a new tensor's texture. */
  decode(dataId: object): { readonly dataId: object };
  disposeIntermediateTensorInfo(tensor: object): void;
}

type GpuBackend = WebGpuBackend | WebGlBackend;

export interface TfjsFlags {
  get(name: string): unknown;
  getFlags(): Record<string, unknown>;
}

type Values = ArrayLike<number>;

export const isGpuBackend = (backend: object): backend is GpuBackend => 'tensorMap' in backend || 'gpgpu' in backend;

const entryOf = (backend: GpuBackend, dataId: object): Entry =>
  ('tensorMap' in backend ? backend.tensorMap : backend.texData).get(dataId);

/** The values, if the back end has them on the CPU: it uploads a tensor only when a shader needs it. */
export function valuesOnCpu(backend: GpuBackend, dataId: object): Values | undefined {
  const { values, slice, shape } = entryOf(backend, dataId);
  return sizeOf(shape) === 0 ? [] : (!slice && values) || undefined;
}

export const mayChange = (backend: GpuBackend, dataId: object): boolean => entryOf(backend, dataId).external === true;

export function adapterOf(backend: GpuBackend): string | null {
  if ('tensorMap' in backend) return describeAdapter(backend.device.adapterInfo ?? backend.adapterInfo);
  const { gl } = backend.gpgpu;
  return gl.getParameter(gl.getExtension('WEBGL_debug_renderer_info')?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER);
}

function readFromWebGpu(backend: WebGpuBackend, { resource, shape, dtype }: Entry): Promise<Values> {
  const { device, commandEncoder } = backend;
  if (!resource || !('mapAsync' in resource)) throw new Error('they are in a texture');
  if (commandEncoder) {
    // Not its `submitQueue`, which would free buffers sooner than it does unrecorded. It finds an empty encoder later.
    backend.endComputePassEncoder();
    backend.commandEncoder = device.createCommandEncoder();
    device.queue.submit([commandEncoder.finish()]);
  }
  const array = dtype === 'float32' ? Float32Array : Int32Array;
  return readGpuBuffer(device, resource, sizeOf(shape) * 4).then((bytes) => new array(bytes));
}

/** The textures of `decode` come from a pool of their own, as the back end's is counted. */
const texturePools = new WeakMap<WebGlBackend, object>();

function readFromWebGl(backend: WebGlBackend, dataId: object): Promise<Values> {
  const { gpgpu, textureManager, texData } = backend;
  const { shape, dtype } = texData.get(dataId);
  const pool = texturePools.get(backend) ?? Reflect.construct(textureManager.constructor, [gpgpu]);
  texturePools.set(backend, pool);
  let buffer: object;
  backend.textureManager = pool;
  try {
    const decoded = backend.decode(dataId);
    const { texture, texShape = [0, 0] } = texData.get(decoded.dataId);
    // The back end notes twice the extents of a packed texture.
    buffer = gpgpu.createBufferFromTexture(texture?.texture as object, texShape[0] / 2, texShape[1] / 2);
    backend.disposeIntermediateTensorInfo(decoded);
  } finally {
    backend.textureManager = textureManager;
  }
  return gpgpu.createAndWaitForFence().then(() => {
    const values = gpgpu.downloadFloat32MatrixFromBuffer(buffer, sizeOf(shape));
    gpgpu.gl.deleteBuffer(buffer);
    return dtype === 'float32' ? values : values.map(Math.round);
  });
}

const interleave = ([real, imag]: Values[]): Values =>
  Float32Array.from({ length: 2 * real.length }, (_, i) => (i % 2 ? imag : real)[i >> 1]);

/** Queues the copy before it returns. Throws if the values cannot be had without stalling the program. */
export function readFromGpu(backend: GpuBackend, dataId: object, flags: TfjsFlags): Promise<Values> {
  const known = valuesOnCpu(backend, dataId);
  if (known) return Promise.resolve(known);
  const entry = entryOf(backend, dataId);
  const parts = entry.complexTensorInfos;
  if (parts) {
    return Promise.all([parts.real, parts.imag].map((it) => readFromGpu(backend, it.dataId, flags))).then(interleave);
  }
  const isWebGpu = 'tensorMap' in backend;
  if (flags.getFlags()[isWebGpu ? 'WEBGPU_ENGINE_COMPILE_ONLY' : 'ENGINE_COMPILE_ONLY'])
    throw new Error('its shaders were only compiled, and not run');
  if (isWebGpu) return readFromWebGpu(backend, entry);
  if (!flags.get('WEBGL_BUFFER_SUPPORTED')) throw new Error('WebGL 1 cannot read without stalling');
  return readFromWebGl(backend, dataId);
}
